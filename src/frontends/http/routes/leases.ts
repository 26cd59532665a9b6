// The routes that open, renew, inspect and close leases.
import { z } from 'zod'
import type { LeaseStatus } from '../../../api/calls.js'
import { leaseLost, PetrelError } from '../../../api/errors.js'
import { clientNameSchema } from '../../../api/lease-operations.js'
import { DRIFT_MARGIN, LIMITS } from '../../../api/limits.js'
import { decodeCursor, encodeCursor, type PageBounds, pageBounds, readPage } from '../../../service/reading/pages.js'
import { duration } from '../input.js'
import { operationRoute } from '../operation-route.js'
import { cursorOf, itemsOfPage, listsFlag, pagingSchema } from '../paging.js'
import { type PresentedLease, randomText, type RequestContext } from '../request-context.js'
import { type ResponseOf, type Exchange, route } from '../route.js'
import { requestIdOf } from './requests.js'

const SECRET_LENGTH = 32

/** A renewal lists this many recalls and participants at once. Longer lists wait their turn among the node's reads. */
const SHORT_LIST = { items: 64, scanned: 64, length: Infinity }
/** Long lists are still read in one step, because a missed recall would leave a revoked grant in use. */
const LONG_LIST = { items: Infinity, scanned: Infinity, length: 4 * 1024 * 1024 }

function listsOf(context: RequestContext, lease: PresentedLease) {
  const lists = context.node.replica.machine.httpRequests.leaseLists(lease.client, lease.number)
  if (!lists) throw leaseLost()
  return lists
}

const showRecall = (lease: PresentedLease, recall: LeaseStatus['recalls'][number]) => ({
  ...recall,
  request: requestIdOf(lease, recall.request),
})

/**
 * Describes a lease that has just been opened or renewed. The state that is read may be later than that renewal, which
 * is safe: the response then has any later recalls as well.
 */
async function describe(
  context: RequestContext,
  lease: PresentedLease,
  withLists = true,
): Promise<ResponseOf<'Lease'>> {
  const read = (bounds: PageBounds) => {
    const lists = listsOf(context, lease)
    const [recalls, participants] = [readPage(lists.recalls, [], bounds), readPage(lists.participants, [], bounds)]
    const isWhole = !recalls.rest && !participants.rest
    return { ttl: lists.ttl, recalls, participants, isWhole, work: recalls.work + participants.work }
  }
  const start = read(SHORT_LIST)
  const about = { id: lease.id, ttlMs: start.ttl, validForMs: Math.floor(start.ttl * (1 - DRIFT_MARGIN)) }
  if (!withLists) return { ...about, hasRecalls: start.recalls.items.length > 0 }
  const { recalls, participants, isWhole } = start.isWhole ? start : await context.readInTurn(() => read(LONG_LIST))
  if (!isWhole) {
    const remedy = 'renew with ?lists=false, and read /recalls and /participants of the lease in pages'
    throw new PetrelError('LIMIT', `the lease was renewed, but its lists are too long for one answer; ${remedy}`)
  }
  return {
    ...about,
    recalls: recalls.items.map((recall) => showRecall(lease, recall)),
    participants: participants.items,
  }
}

async function readLeaseList<List extends 'recalls' | 'participants'>(
  call: Exchange<{ lease: string }, z.infer<typeof pagingSchema>>,
  list: List,
): Promise<LeaseStatus[List]> {
  const { context, params, query } = call
  const [lease, after] = [context.parseLease(params.lease), decodeCursor(list, cursorOf(query))]
  await context.readBarrier()
  const bounds = pageBounds(context.node.replica.readScheduler.clock, query.limit)
  const { items, rest } = await context.readInTurn(() =>
    readPage<unknown>(listsOf(context, lease)[list], after, bounds),
  )
  return itemsOfPage(call, { items, next: rest ? encodeCursor(list, rest) : null }) as LeaseStatus[List]
}

/**
 * Turns UNAVAILABLE into OUTCOME_UNKNOWN. UNAVAILABLE means that nothing was applied, but the lease has been opened.
 */
function despiteOpening(error: unknown): never {
  if (!(error instanceof PetrelError) || error.code !== 'UNAVAILABLE') throw error
  throw new PetrelError('OUTCOME_UNKNOWN', 'the lease was opened, but no majority confirms that it still lasts')
}

export const LEASE_ROUTES = [
  route({
    name: 'openLease',
    method: 'POST',
    path: '/v1/leases',
    summary: 'Opens a lease. Its waits, grants and enrolments end with it.',
    body: z.strictObject({
      ttl: duration(LIMITS.minTtlMs, LIMITS.maxTtlMs, 'milliseconds or text like 30s, from 1s to 24h')
        .prefault('10s')
        .describe('How long it lasts without a renewal, from 1s to 24h.'),
      name: clientNameSchema
        .optional()
        .describe(
          "The name under which operators see the lease's waits and grants. The default is the caller's address.",
        ),
    }),
    answer: 'Lease',
    async handle({ body: { ttl, name }, context }) {
      const secretFrom = (salt: string): string => context.secretFrom(salt).slice(0, SECRET_LENGTH)
      const memo = randomText()
      const opened = await context.call(
        { type: 'open', ttl, name: context.node.service.commands.nameToPropose(name) },
        { client: context.clientWith(secretFrom(memo)), memo },
      )
      const lease = context.parseLease(`${opened.number}-${secretFrom(opened.memo)}`)
      // The caller counts `validForMs` from this request and not from the first, so a replay must renew the lease.
      if (opened.replayed) await context.submitter.renew(lease.client, lease.number).catch(despiteOpening)
      return describe(context, lease)
    },
  }),
  route({
    name: 'renewLease',
    method: 'POST',
    path: '/v1/leases/{lease}/renew',
    summary: 'Renews a lease, and tells of its revoked grants.',
    access: 'vital',
    noIdempotencyKey: true,
    query: z.strictObject({ lists: listsFlag('the recalls and participants') }),
    answer: 'Lease',
    async handle({ params, query, context }) {
      const lease = context.parseLease(params.lease)
      // A renewal bypasses the admission queue, so a renewal of an unknown lease must not reach the log.
      const isKnown = (): boolean => context.node.replica.machine.hasLease(lease.client, lease.number)
      if (!isKnown()) await context.readBarrier()
      if (!isKnown()) throw leaseLost()
      await context.submitter.renew(lease.client, lease.number)
      return describe(context, lease, query.lists !== 'false')
    },
  }),
  route({
    name: 'listRecalls',
    method: 'GET',
    path: '/v1/leases/{lease}/recalls',
    summary: "One page of a lease's revoked grants.",
    access: 'vital',
    query: pagingSchema,
    answer: 'Recalls',
    async handle(call) {
      const lease = call.context.parseLease(call.params.lease)
      return (await readLeaseList(call, 'recalls')).map((recall) => showRecall(lease, recall))
    },
  }),
  route({
    name: 'listEnrolments',
    method: 'GET',
    path: '/v1/leases/{lease}/participants',
    summary: 'One page of the participants that a lease has enrolled, oldest first.',
    query: pagingSchema,
    answer: 'Enrolments',
    handle: (call) => readLeaseList(call, 'participants'),
  }),
  operationRoute('close', {
    name: 'closeLease',
    method: 'DELETE',
    path: '/v1/leases/{lease}',
    summary: 'Ends a lease now, and so aborts its grants.',
    access: 'vital',
    request: () => ({}),
    lease: ({ params }) => params.lease,
  }),
]
