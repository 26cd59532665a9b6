import { type Route, route } from '../route.js'
import { withHeaderForms } from '../secret-header.js'
import { ADMIN_ROUTES } from './admin.js'
import { CHANNEL_ROUTES } from './channels.js'
import { DASHBOARD_ROUTES } from './dashboard.js'
import { ELECTION_ROUTES } from './elections.js'
import { GROUP_ROUTES } from './groups.js'
import { HISTORY_ROUTES } from './history.js'
import { INSTANCE_ROUTES } from './instances.js'
import { LEASE_ROUTES } from './leases.js'
import { NODE_ROUTES } from './node.js'
import { OPERATING_ROUTES } from './operating.js'
import { PEOPLE_ROUTES } from './people.js'
import { RATE_ROUTES } from './rates.js'
import { QUOTA_ROUTES } from './quotas.js'
import { REQUEST_ROUTES } from './requests.js'
import { SCHEDULE_ROUTES } from './schedules.js'
import { SESSION_ROUTES } from './sessions.js'
import { WORKER_ROUTES } from './workers.js'
import { WORKFLOW_ROUTES } from './workflows.js'

let description: Promise<Buffer> | undefined

/** Both the routing and /openapi.json come from this table. */
export const ROUTES: Route[] = withHeaderForms([
  ...LEASE_ROUTES,
  ...REQUEST_ROUTES,
  ...RATE_ROUTES,
  ...ELECTION_ROUTES,
  ...SESSION_ROUTES,
  ...QUOTA_ROUTES,
  ...HISTORY_ROUTES,
  ...CHANNEL_ROUTES,
  ...GROUP_ROUTES,
  ...INSTANCE_ROUTES,
  ...WORKFLOW_ROUTES,
  ...SCHEDULE_ROUTES,
  ...PEOPLE_ROUTES,
  ...OPERATING_ROUTES,
  ...WORKER_ROUTES,
  ...ADMIN_ROUTES,
  ...NODE_ROUTES,
  ...DASHBOARD_ROUTES,
  route({
    name: 'describeApi',
    method: 'GET',
    path: '/openapi.json',
    summary: 'This description.',
    access: 'public',
    answer: { writes: 'application/json' },
    async handle({ response }) {
      // The description is built once and shared by all responses, because this route needs no token.
      description ??= import('../openapi.js').then(({ describeApi }) =>
        Buffer.from(JSON.stringify(describeApi(ROUTES))),
      )
      response.setHeader('content-type', 'application/json').end(await description)
    },
  }),
])
