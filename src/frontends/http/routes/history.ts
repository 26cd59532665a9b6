// The route that reads the cluster's history.
import { z } from 'zod'
import { HISTORY_PAGE, historyIdSchema, historyQuery } from '../../../api/history.js'
import { toHistoryPeriod } from '../../../api/history-times.js'
import { route } from '../route.js'

const { session, client, label, token, recordType } = historyQuery.request()
const time = z.string().max(64).optional().describe('An age such as 2h, or an ISO 8601 time with its zone.')

export const HISTORY_ROUTES = [
  route({
    name: 'searchHistory',
    method: 'GET',
    path: '/v1/history',
    summary: 'Grants, ended waits, lost leases and administrative acts that the token covers, newest first.',
    query: z.strictObject({
      session,
      client,
      label,
      tokenName: token.describe('The name of the access token under which something was done.'),
      type: recordType,
      since: time,
      until: time,
      before: historyIdSchema.optional().describe('The `next` of the previous page.'),
      limit: z.coerce.number().int().min(1).max(HISTORY_PAGE.most).optional().describe('The default is 100.'),
    }),
    answer: 'HistoryPage',
    handle({ query: { type, tokenName, since, until, ...filters }, context }) {
      const period = toHistoryPeriod({ since, until }, Date.now())
      return context.query({ ...filters, ...period, type: 'history', recordType: type, token: tokenName })
    },
  }),
]
