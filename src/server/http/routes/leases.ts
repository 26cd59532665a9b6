import { z } from 'zod'
import { leaseLost, PetrelError } from '../../../wire/errors.js'
import { DRIFT_MARGIN, LIMITS } from '../../../wire/limits.js'
import { duration } from '../input.js'
import { type AnswerOf, ok, route } from '../route.js'
import { type LeaseClaim, randomText, type Visit } from '../visit.js'
import { requestIdOf } from './requests.js'

const SECRET_LENGTH = 32

/** Call only after a renewal. The state may be later than that renewal, which can only add recalls. */
function describe(visit: Visit, lease: LeaseClaim): AnswerOf<'Lease'> {
  const standing = visit.node.replica.machine.deputy.leaseStanding(lease.client, lease.number)
  if (!standing) throw leaseLost()
  const { ttl, recalls, participants } = standing
  return {
    id: lease.id,
    ttlMs: ttl,
    validForMs: Math.floor(ttl * (1 - DRIFT_MARGIN)),
    recalls: recalls.map((recall) => ({ ...recall, request: requestIdOf(lease, recall.request) })),
    participants,
  }
}

/** The lease has been opened, so UNAVAILABLE would be untrue. */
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
    }),
    answer: 'Lease',
    async handle({ body: { ttl }, visit }) {
      const secretFrom = (salt: string): string => visit.secretFrom(salt).slice(0, SECRET_LENGTH)
      const memo = randomText()
      const opened = await visit.call({ type: 'open', ttl }, { client: visit.clientWith(secretFrom(memo)), memo })
      const lease = visit.claim(`${opened.number}-${secretFrom(opened.memo)}`)
      // The caller counts `validForMs` from this call, and not from the first.
      if (opened.replayed) await visit.courier.renew(lease.client, lease.number).catch(despiteOpening)
      return describe(visit, lease)
    },
  }),
  route({
    name: 'renewLease',
    method: 'POST',
    path: '/v1/leases/{lease}/renew',
    summary: 'Renews a lease, and tells of its revoked grants.',
    access: 'vital',
    alwaysFresh: true,
    answer: 'Lease',
    async handle({ params, visit }) {
      const lease = visit.claim(params.lease)
      // A renewal does not wait in the intake, so one that is bound to fail must not reach the log.
      const isKnown = (): boolean => visit.node.replica.machine.hasLease(lease.client, lease.number)
      if (!isKnown()) await visit.catchUp()
      if (!isKnown()) throw leaseLost()
      await visit.courier.renew(lease.client, lease.number)
      return describe(visit, lease)
    },
  }),
  route({
    name: 'closeLease',
    method: 'DELETE',
    path: '/v1/leases/{lease}',
    summary: 'Ends a lease now, and so aborts its grants.',
    access: 'vital',
    answer: 'Ok',
    handle: ({ params, visit }) => visit.call({ type: 'close' }, { lease: visit.claim(params.lease) }).then(ok),
  }),
]
