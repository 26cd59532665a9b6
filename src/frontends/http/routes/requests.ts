// The routes that ask for grants, wait for them, and end them.
import { z } from 'zod'
import type { RequestStatus } from '../../../api/calls.js'
import { encodeLeaderValue } from '../../../api/elections.js'
import { outcomeUnknown, PetrelError } from '../../../api/errors.js'
import { fairOptionSchema, toFairShare } from '../../../api/fair-shares.js'
import { LIMITS } from '../../../api/limits.js'
import { fieldsOf, type ReplyOf } from '../../../api/operations.js'
import { duration, pollSchema } from '../input.js'
import { operationRoute } from '../operation-route.js'
import type { PresentedLease, RequestContext } from '../request-context.js'
import { type Exchange, type ResponseOf, leaseIdSchema, route } from '../route.js'
import { targetSchema, toTargets } from './targets.js'

/** A node refreshes a late grant at most this often for one call, and then reports it as `late`. */
const MAX_REFRESHES = 3

const STATUSES = { 200: 'It is granted, or done.', 202: 'It waits, and keeps its place.' }

const { fire, label, owner, priority, supersede, adopt } = fieldsOf('request')

const waitQuery = z.strictObject({
  wait: pollSchema
    .optional()
    .describe('How long the node may hold the answer back while the request waits, such as 30s.'),
})

interface PresentedRequest {
  lease: PresentedLease
  seq: number
}

export const requestIdOf = (lease: PresentedLease, seq: number): string => `${lease.id}-${seq}`

/** Parses the id of a request. An instance or a worker has the id of the call that created it, in the same form. */
export function parseRequestId(context: RequestContext, id: string, kind = 'a request'): PresentedRequest {
  const [, lease, seq] = /^(\d+-\w+)-(\d{1,15})$/.exec(id) ?? []
  if (lease === undefined) throw new PetrelError('NOT_FOUND', `that is not the id of ${kind}`)
  return { lease: context.parseLease(lease), seq: Number(seq) }
}

const standingOf = ({ node }: RequestContext, { lease, seq }: PresentedRequest): RequestStatus =>
  node.replica.machine.httpRequests.statusOf(lease.client, lease.number, seq)

/**
 * Waits up to `waitMs` while a request is queued, and returns its status. Every check follows a read barrier, which
 * prevents this sequence:
 *
 * 1. The request is granted, and this node applies that entry.
 * 2. This node is cut off, the lease expires, and the lock goes to another client.
 * 3. The caller polls this node, and is told that it holds the lock.
 */
async function poll(context: RequestContext, request: PresentedRequest, waitMs: number): Promise<RequestStatus> {
  const until = performance.now() + waitMs
  for (;;) {
    await context.readBarrier()
    const standing = standingOf(context, request)
    const leftMs = until - performance.now()
    if (standing.status !== 'queued' || leftMs <= 0) return standing
    await context.wait(leftMs, (done) => context.frontend.eventListeners.add(request.lease.client, request.seq, done))
  }
}

function report(
  { lease, seq }: PresentedRequest,
  standing: RequestStatus,
  { context, response }: Pick<Exchange, 'context' | 'response'>,
): ResponseOf<'Request'> {
  const id = requestIdOf(lease, seq)
  if (standing.status === 'failed') throw PetrelError.from(standing.error)
  if (standing.status === 'granted') {
    const { done, fence, spending, waitedMs = 0 } = standing
    return {
      id,
      status: done ? 'done' : 'granted',
      fence,
      waitedMs: context.node.replica.machine.settings.version < 2 ? null : waitedMs,
      late: spending && context.frontend.grantAges.isLate(spending),
    }
  }
  response.statusCode = 202
  return { id, status: 'waiting', fence: null, waitedMs: null }
}

/** How a caller has asked to wait. Both `wait` and `timeoutMs` count from `beganAt`. */
interface Asked {
  beganAt: number
  wait: number | undefined
  trying: boolean | undefined
  timeoutMs: number | undefined
}

const leftOf = (ms: number, { beganAt }: Asked): number => Math.max(0, Math.round(beganAt + ms - performance.now()))

async function refresh(context: RequestContext, { lease, seq }: PresentedRequest, fence: number, asked: Asked) {
  const mode = asked.trying ? 'try' : 'wait'
  const timeoutMs = asked.timeoutMs === undefined ? undefined : leftOf(asked.timeoutMs, asked)
  const operation = { type: 'refresh', request: seq, fence, mode, timeoutMs } as const
  return (await context.call(operation, { lease, step: `refresh ${fence}` })).reply
}

/** Returns the status of a request that has just been made or refreshed, after waiting as long as the caller asked. */
async function standingAfter(
  context: RequestContext,
  request: PresentedRequest,
  reply: ReplyOf<'request'>,
  asked: Asked,
): Promise<RequestStatus> {
  if (reply.status === 'blocked') throw new PetrelError('TIMEOUT', `not granted at once: ${reply.reason}`)
  // A replayed reply may name a grant that has ended since, so the request's present status is reported instead.
  if (reply.status === 'granted') return reply.done ? reply : standingOf(context, request)
  return asked.wait ? poll(context, request, leftOf(asked.wait, asked)).catch(stillQueued) : { status: 'queued' }
}

/**
 * Returns the status of a new request, and refreshes a late grant if no other answer can have shown it to the caller.
 * That is not certain for a call with an idempotency key:
 *
 * 1. This node freezes while it has the call, and the caller repeats the call on another node.
 * 2. The other node reports the grant, and the caller begins its work.
 * 3. This node wakes, finds the grant late, and rolls it back under the caller.
 */
async function settle(
  context: RequestContext,
  request: PresentedRequest,
  reply: ReplyOf<'request'>,
  asked: Asked,
): Promise<RequestStatus> {
  let standing = await standingAfter(context, request, reply, asked)
  for (let tries = 0; tries < MAX_REFRESHES && !context.isKeyed; tries++) {
    if (standing.status !== 'granted' || standing.done) break
    if (!standing.spending || !context.frontend.grantAges.isLate(standing.spending)) break
    // The request has been made, so an error that says that nothing was applied would be untrue.
    const next = await refresh(context, request, standing.fence, asked).catch((error: unknown) => {
      const isUnapplied = error instanceof PetrelError && (error.code === 'UNAVAILABLE' || error.code === 'LIMIT')
      throw isUnapplied ? outcomeUnknown(error.message) : error
    })
    standing = await standingAfter(context, request, next, asked)
  }
  return standing
}

const ending = (as: 'finish' | 'abort', summary: string) =>
  operationRoute('end', {
    name: `${as}Grant`,
    method: 'POST',
    path: `/v1/grants/{fence}/${as}`,
    summary,
    access: 'vital',
    // Anyone can guess a fence, so the caller proves that it holds the grant by giving the lease.
    body: ({ charges }) =>
      z.strictObject({
        lease: leaseIdSchema,
        charges: charges.describe("What the work has really cost the grant's rates, in place of each `cost`."),
      }),
    request: ({ params: { fence }, body: { charges } }) => ({ fence, as, charges }),
    lease: ({ body }) => body.lease,
  })

export const REQUEST_ROUTES = [
  route({
    name: 'request',
    method: 'POST',
    path: '/v1/requests',
    summary: 'Asks for a recipe, an action, or several at once.',
    query: waitQuery,
    body: z.strictObject({
      lease: leaseIdSchema,
      ...targetSchema.shape,
      all: z
        .array(targetSchema)
        .min(1)
        .max(LIMITS.targets)
        .optional()
        .describe('All are granted in one step, or none.'),
      try: z.boolean().optional().describe('Fails with TIMEOUT unless it can be granted now.'),
      timeout: duration().optional().describe('How long it may wait. Without one, as long as its lease lasts.'),
      fire: fire.describe('Starts and finishes in one step.'),
      label: label.describe('Shown to whoever looks at the session or is blocked by the request.'),
      owner: owner.describe('The grant outlives the lease, and goes to the next request under this name.'),
      adopt: adopt.describe('Takes over the parked grant with this fence.'),
      fair: fairOptionSchema
        .optional()
        .describe('A key, or a key and a weight. Keys that wait for the same thing share it by weight.'),
      priority: priority.describe("Is added to the action's priority. Higher goes first among waiters."),
      supersede: supersede.describe('An earlier waiter for the same things with this key fails with SUPERSEDED.'),
      value: z.unknown().optional().describe('What an election reports while this request leads it. At most 4 KiB.'),
    }),
    statuses: STATUSES,
    answer: 'Request',
    async handle({ body, query: { wait }, context, response }) {
      const { fair, priority, supersede, value: given, ...rest } = body
      const value = encodeLeaderValue(given)
      const order = { fair: fair === undefined ? undefined : toFairShare(fair), priority, supersede }
      const { lease: id, all, try: trying, timeout: timeoutMs, fire, label, owner, adopt, ...single } = rest
      const targets = toTargets(single, all, adopt !== undefined)
      const lease = context.parseLease(id)
      const asked = { beganAt: performance.now(), wait, trying, timeoutMs }
      const { reply, number: seq } = await context.call(
        {
          type: 'request',
          targets,
          mode: trying ? 'try' : 'wait',
          timeoutMs,
          fire,
          label,
          owner,
          adopt,
          value,
          ...order,
        },
        { lease },
      )
      const request = { lease, seq }
      return report(request, await settle(context, request, reply, asked), { context, response })
    },
  }),
  route({
    name: 'getRequest',
    method: 'GET',
    path: '/v1/requests/{request}',
    summary: 'Where a request stands. A poll that is dropped changes nothing.',
    query: waitQuery,
    statuses: STATUSES,
    answer: 'Request',
    async handle({ params, query: { wait = 0 }, context, response }) {
      const request = parseRequestId(context, params.request)
      return report(request, await poll(context, request, wait), { context, response })
    },
  }),
  route({
    name: 'refreshRequest',
    method: 'POST',
    path: '/v1/requests/{request}/refresh',
    summary: 'Replaces a late grant, under which no work has begun. The request may have to wait again.',
    access: 'vital',
    body: z.strictObject({
      fence: z.int().min(1).describe('The fence of the late grant, which must not be used after this call.'),
      try: z.boolean().optional().describe('Fails with TIMEOUT unless it can be granted again now.'),
      timeout: duration().optional().describe('How long it may wait again. Without one, as long as its lease lasts.'),
    }),
    statuses: STATUSES,
    answer: 'Request',
    async handle({ params, body, context, response }) {
      const request = parseRequestId(context, params.request)
      const asked = { beganAt: performance.now(), wait: undefined, trying: body.try, timeoutMs: body.timeout }
      const reply = await refresh(context, request, body.fence, asked)
      return report(request, await standingAfter(context, request, reply, asked), { context, response })
    },
  }),
  route({
    name: 'cancelRequest',
    method: 'DELETE',
    path: '/v1/requests/{request}',
    summary: 'Withdraws a request. If it has been granted meanwhile, the grant is rolled back.',
    access: 'vital',
    answer: 'Cancellation',
    async handle({ params: { request: id }, context }): Promise<ResponseOf<'Cancellation'>> {
      const { lease, seq } = parseRequestId(context, id)
      const { reply } = await context.call({ type: 'cancel', request: seq }, { lease })
      return reply.status === 'granted'
        ? { id, status: 'done', fence: reply.fence }
        : { id, status: 'cancelled', fence: null }
    },
  }),
  ending('finish', 'Finishes a granted action.'),
  ending('abort', 'Ends a granted action as its onAbort says. This also confirms a recall.'),
]

/**
 * Reports a request as queued if the poll finds no majority. UNAVAILABLE would be untrue, since the request has been
 * made, and the caller needs its id.
 */
function stillQueued(error: unknown): RequestStatus {
  if (error instanceof PetrelError && error.code === 'UNAVAILABLE') return { status: 'queued' }
  throw error
}
