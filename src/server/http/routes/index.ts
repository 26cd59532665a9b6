import { type Route, route } from '../route.js'
import { ADMIN_ROUTES } from './admin.js'
import { LEASE_ROUTES } from './leases.js'
import { NODE_ROUTES } from './node.js'
import { REQUEST_ROUTES } from './requests.js'
import { SESSION_ROUTES } from './sessions.js'

let description: Promise<{ openapi: string }> | undefined

/** Both the routing and /openapi.json come from this table. */
export const ROUTES: Route[] = [
  ...LEASE_ROUTES,
  ...REQUEST_ROUTES,
  ...SESSION_ROUTES,
  ...ADMIN_ROUTES,
  ...NODE_ROUTES,
  route({
    name: 'describeApi',
    method: 'GET',
    path: '/openapi.json',
    summary: 'This description.',
    access: 'public',
    answer: 'OpenApi',
    handle: () => (description ??= import('../openapi.js').then(({ describeApi }) => describeApi(ROUTES))),
  }),
]
