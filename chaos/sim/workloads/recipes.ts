import { assertDefined } from '../../../src/base/assert.js'
import type { Grant } from '../../../src/client/index.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import { queuePolicies } from './policies.js'
import type { WorkloadContext, Workload } from './workload.js'

const PERMITS = 3
const POOL = 'semaphore/pool'
const SHELF = 'rwLock/shelf'

/**
 * Clients ask for one or several permits, alone or with a readers-writer lock, while an operator changes the number of
 * permits.
 */
export function semaphores({ reference }: WorkloadContext): Workload {
  /** The labels of the requests that name both the semaphore and the lock. */
  const compound = new Set<string | null>()
  const policies = queuePolicies(reference, PERMITS)

  async function holdBoth(user: SimUser, count: number): Promise<boolean> {
    const { client, prng } = user
    const side = prng.pick(['read', 'write'] as const)
    const both = client.all(
      prng.shuffled([client.semaphore('pool', { permits: PERMITS, count }), client.rwLock('shelf')[side]]),
    )
    const options = user.waitOptions()
    compound.add(options.label ?? '')
    const outcome = await user.grantOf(`ask ${POOL} and ${SHELF} ${side}`, () => both.acquire(options))
    if (!outcome.ok) return false
    await Promise.all([user.keep(POOL, 'acquire', outcome.value), user.keep(SHELF, side, outcome.value)])
    await user.end(POOL, outcome.value, 'release')
    return true
  }

  return {
    protocols: {},
    mayRunTogether: (actions) => actions.length <= PERMITS,

    checkSession(view) {
      const { marking, holders, waiters, definition } = view
      policies.checkSession(view)
      const held = holders.reduce((sum, { count }) => sum + count, 0)
      const conserved =
        assertDefined(marking.free, 'the free permits') + held === definition.params?.permits && held <= PERMITS
      check(conserved, 'tokens are neither made nor lost', () =>
        JSON.stringify({ marking, held, ...definition.params }),
      )
      for (const [side, requests] of [['holders', holders] as const, ['waiters', waiters] as const]) {
        for (const { label } of requests.filter((request) => compound.has(request.label))) {
          const alike = reference.views.describe(SHELF)[side].some((other) => other.label === label)
          check(alike, 'all or nothing', () => `${label} is among the ${side} of ${POOL} and not of ${SHELF}`)
        }
      }
    },

    async step(user) {
      const { client, prng } = user
      if (reference.settings.version >= 2 && prng.chance(0.3)) return policies.step(user)
      if (prng.chance(0.15)) {
        // The permits are never reset, because a session that an operator's setting created has no original value to go
        // back to.
        await user.call('set permits', client.setParams(POOL, { permits: prng.pick([1, 2, PERMITS, PERMITS]) }))
      }
      const count = prng.pick([1, 1, 2, PERMITS])
      if (prng.chance(0.5)) return holdBoth(user, count)
      return user.hold(POOL, 'acquire', client.semaphore('pool', { permits: PERMITS, count }))
    },
  }
}

export function rwLocks(): Workload {
  return {
    protocols: {},
    mayRunTogether: (actions) => actions.length <= 1 || !actions.includes('write'),

    checkSession({ marking, holders }) {
      const writers = holders.filter(({ action }) => action === 'write').length
      check(marking.free === 1 - writers, 'tokens are neither made nor lost', () =>
        JSON.stringify({ marking, holders }),
      )
    },

    step(user) {
      const side = user.prng.pick(['read', 'read', 'write'] as const)
      return user.hold(SHELF, side, user.client.rwLock('shelf')[side])
    },
  }
}

/**
 * Calls pass the barrier in pairs. If an odd number have been told that they passed, another call must be in doubt or
 * still unanswered.
 */
export function barriers(): Workload {
  let crossed = 0
  let possible = 0

  async function arrive(user: SimUser): Promise<boolean> {
    possible++
    const barrier = user.client.barrier('pair', { parties: 2 })
    const outcome = await user.grantOf('cross', () => barrier.wait(user.waitOptions()))
    if (outcome.ok) crossed++
    else if (outcome.code !== 'OUTCOME_UNKNOWN') possible--
    const figures = (): string => `${crossed} calls crossed, and only ${possible} can have`
    check(crossed + (crossed % 2) <= possible, 'a barrier opens for whole rounds', figures)
    return outcome.ok
  }

  return {
    protocols: {},
    mayRunTogether: (actions) => actions.length === 0,
    checkSettled({ waiters }) {
      check(waiters.length === 1, 'a barrier opens for whole rounds', () => `${waiters.length} of 2 are left waiting`)
    },
    async step(user) {
      const arrivals = Array.from({ length: user.prng.pick([1, 2]) }, () => arrive(user))
      return (await Promise.all(arrivals)).includes(true)
    },
  }
}

/** Clients campaign with their names as values, and ask who leads. */
export function elections({ reference }: WorkloadContext): Workload {
  /** The value of each term that has begun, by its fence. */
  const leaders = new Map<number, unknown>()
  let newestFence = 0

  async function readLeader(user: SimUser): Promise<void> {
    const known = newestFence
    const outcome = await user.call('ask who leads', user.client.election('chair').leader())
    if (!outcome.ok || !outcome.value) return
    const { fence, value } = outcome.value
    check(fence >= known, 'no older leader is reported', () => `fence ${fence} was reported after ${known}`)
    const isOwn = !leaders.has(fence) || leaders.get(fence) === value
    check(isOwn, 'a leader is reported with its value', () => `fence ${fence} had ${JSON.stringify(value)}`)
    newestFence = Math.max(newestFence, fence)
  }

  return {
    protocols: {},
    mayRunTogether: (actions) => actions.length <= 1,
    checkSettled({ holders, waiters }) {
      check(holders.length === 1, 'an election with candidates has a leader', () => `${waiters.length} stand in vain`)
    },
    async step(user) {
      const election = user.client.election('chair')
      const term = async (grant: Grant): Promise<boolean> => {
        newestFence = Math.max(newestFence, grant.fence)
        leaders.set(grant.fence, value ?? null)
        await user.keep('election/chair', 'lead', grant)
        return true
      }
      const value = reference.settings.version >= 2 ? user.name : undefined
      const outcome = await user.call('lead', election.lead(term, { ...user.waitOptions(), value }))
      if (value !== undefined) await readLeader(user)
      return outcome.ok && outcome.value === true
    },
  }
}
