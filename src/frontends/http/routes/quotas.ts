// The routes for quotas.
import { period } from '../input.js'
import { operationRoute } from '../operation-route.js'
import { pagingSchema, readList } from '../paging.js'
import { route } from '../route.js'

export const QUOTA_ROUTES = [
  route({
    name: 'listQuotas',
    method: 'GET',
    path: '/v1/quotas',
    summary: 'The quotas that the token covers, by pattern.',
    query: pagingSchema,
    answer: 'Quotas',
    handle: (call) => readList(call, { type: 'quotas' }),
  }),
  operationRoute('set-quota', {
    name: 'setQuota',
    method: 'PUT',
    path: '/v1/quotas/{pattern}',
    summary: 'Creates or replaces a quota, which also applies to the sessions that are in use.',
    body: ({ quota }) => quota.extend({ per: period.optional().describe("A rate's window, such as 1s.") }),
    request: ({ params: { pattern }, body }) => ({ pattern, quota: body }),
  }),
  operationRoute('unset-quota', {
    name: 'unsetQuota',
    method: 'DELETE',
    path: '/v1/quotas/{pattern}',
    summary: 'Removes a quota.',
    request: ({ params: { pattern } }) => ({ pattern }),
  }),
]
