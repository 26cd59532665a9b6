import type { SessionView } from '../../../src/api/views/sessions.js'
import type { ErrorCode } from '../../../src/client/index.js'
import { allOf } from '../../../src/machine/core/listing.js'
import type { Machine } from '../../../src/machine/machine.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'

const TENANTS = ['tenant-a', 'tenant-b']
const PATTERNS = ['semaphore/tenant-*', 'semaphore/tenant-a']
/** INVALID is for a request without permits when no quota gives them, and for a node that has yet to see the upgrade. */
const REFUSALS: ErrorCode[] = ['INVALID', 'LIMIT', 'SUPERSEDED', 'REVOKED']

/**
 * A part of the semaphores' workload. Clients supersede each other's waits, while an operator changes quotas and cancels
 * waiters. No semaphore ever has more than `permits`.
 */
export function queuePolicies(reference: Machine, permits: number) {
  /** The `supersede` key of each request, by its label. */
  const keys = new Map<string | null, string>()

  async function operate(user: SimUser, session: string): Promise<void> {
    const { client, prng } = user
    const pattern = prng.pick(PATTERNS)
    const waiter = reference.views.waits().find(({ asks }) => asks[0]?.session === session)
    if (waiter && prng.chance(0.5)) {
      await user.call(`cancel ${waiter.id}`, client.cancelWaiter(session, waiter.id), ['NOT_FOUND', 'INVALID'])
    } else if (prng.chance(0.3)) {
      await user.call(`unset ${pattern}`, client.unsetQuota(pattern), ['NOT_FOUND', 'INVALID'])
    } else {
      // The patterns get different numbers, so that it matters which of them wins.
      const numbers = prng.shuffled([1, permits])
      const setting = (prng.chance(0.5) ? PATTERNS : [pattern]).map((one, at) => {
        const quota = { permits: numbers[at], maxWaiters: prng.pick([undefined, 1, 3]) }
        return user.call(`set ${one}`, client.setQuota(one, quota), ['INVALID'])
      })
      await Promise.all(setting)
    }
  }

  function checkQuota({ name, definition }: SessionView): void {
    if (!name.startsWith('semaphore/tenant-')) return
    const quotas = allOf(reference.views.listQuotas(() => true))
    const permitsOf = (pattern: string) => quotas.find((quota) => quota.pattern === pattern)?.permits
    const given = permitsOf(name) ?? permitsOf('semaphore/tenant-*')
    if (given === undefined || reference.nextDue === 0) return
    const actual = definition.params?.permits
    check(actual === given, 'a quota applies', () => `${name} has ${actual} permits, and its quota has ${given}`)
  }

  return {
    checkSession(view: SessionView): void {
      const { name, waiters } = view
      const waiting = waiters.flatMap(({ label }) => keys.get(label) ?? [])
      check(new Set(waiting).size === waiting.length, 'a key has one waiter', () => `${name} has ${waiting.join()}`)
      checkQuota(view)
    },

    async step(user: SimUser): Promise<boolean> {
      const { client, prng } = user
      const tenant = prng.pick(TENANTS)
      const session = `semaphore/${tenant}`
      if (prng.chance(0.3)) await operate(user, session)
      const options = { ...user.waitOptions(), supersede: prng.pick([undefined, 'x', 'x', 'y']) }
      if (options.supersede) keys.set(options.label ?? '', options.supersede)
      const semaphore = client.semaphore(tenant, prng.chance(0.5) ? { permits } : {})
      const outcome = await user.grantOf(`ask ${session}`, () => semaphore.acquire(options), REFUSALS)
      if (!outcome.ok) return false
      if (prng.chance(0.5)) {
        await operate(user, session)
        // The session is checked here too, because a quota that fails to reach it leaves it unchanged.
        if (reference.views.list().some(({ name }) => name === session)) checkQuota(reference.views.describe(session))
      }
      await user.keep(session, 'acquire', outcome.value)
      await user.end(session, outcome.value, 'release')
      return true
    },
  }
}
