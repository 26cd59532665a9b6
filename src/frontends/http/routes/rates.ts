// The routes that pause and resume a rate. A request spends from a rate through routes/requests.ts.
import { z } from 'zod'
import { period } from '../input.js'
import { operationRoute } from '../operation-route.js'

export const RATE_ROUTES = [
  operationRoute('pause-rate', {
    name: 'pauseRate',
    method: 'POST',
    path: '/v1/rates/{rate}/pause',
    summary: 'Grants nothing from a rate for a time. A pause that already lasts longer stays as it is.',
    body: () => z.strictObject({ duration: period.describe('How long the pause lasts, such as 30s.') }),
    request: ({ params, body }) => ({ name: params.rate, ms: body.duration }),
  }),
  operationRoute('resume-rate', {
    name: 'resumeRate',
    method: 'POST',
    path: '/v1/rates/{rate}/resume',
    summary: "Ends a rate's pause, if it has one. Spent tokens stay spent.",
    request: ({ params }) => ({ name: params.rate }),
  }),
]
