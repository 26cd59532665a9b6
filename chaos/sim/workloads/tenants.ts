import type { FairShare } from '../../../src/api/fair-shares.js'
import type { SessionView } from '../../../src/api/views/sessions.js'
import { check } from '../violation.js'
import type { Workload, WorkloadContext } from './workload.js'

const SESSION = 'tenants'
const SHARES: FairShare[] = [
  { key: 'paid', weight: 2 },
  { key: 'free', weight: 1 },
]

/** A waiter that is the oldest of its key, and the fences of the other key's grants since it became the oldest. */
interface Oldest {
  label: string | null
  passedBy: Set<number>
}

/** Clients ask for one token under two fair keys, and sometimes without a key. */
export function tenants({ reference }: WorkloadContext): Workload {
  const queues = new Map<string, (string | null)[]>()
  const oldest = new Map<string, Oldest>()
  let lastFence = 0

  function checkOwnOrder(key: string, { holders, waiters }: SessionView): void {
    const queue = [...holders, ...waiters].filter(({ fair }) => fair?.key === key).map(({ label }) => label)
    const remaining = (queues.get(key) ?? []).filter((label) => queue.includes(label))
    const inOrder = remaining.every((label, at) => queue[at] === label)
    check(inOrder, 'a key keeps its own order', () => `${key} went from ${remaining.join()} to ${queue.join()}`)
    queues.set(key, queue)
  }

  function checkServedWithinRound(key: string, { holders: [holder], waiters }: SessionView): void {
    const first = waiters.find(({ fair }) => fair?.key === key)
    if (!first) return
    const { label } = first
    const known = oldest.get(key)
    if (known?.label !== label) return void oldest.set(key, { label, passedBy: new Set() })
    if (!holder?.fair || holder.fence <= lastFence) return
    const { key: other, weight } = holder.fair
    const { size } = known.passedBy.add(holder.fence)
    check(size <= weight, 'a key is served within one round', () => `${other} had ${size} grants before ${label}`)
  }

  return {
    protocols: { [SESSION]: { protocol: SESSION, places: { slot: 1 }, actions: { work: { hold: 'slot' } } } },
    mayRunTogether: (actions) => actions.length <= 1,

    checkSession(view) {
      for (const { key } of SHARES) {
        checkOwnOrder(key, view)
        checkServedWithinRound(key, view)
      }
      lastFence = view.holders[0]?.fence ?? lastFence
    },

    checkSettled({ holders, waiters }) {
      check(holders.length > 0 || waiters.length === 0, 'nothing idles', () => `${waiters.length} wait for a free slot`)
    },

    async step(user) {
      const { client, prng } = user
      const fair = reference.settings.version >= 2 && prng.chance(0.9) ? prng.pick(SHARES) : undefined
      const options = { ...user.waitOptions(true), fair }
      const acquire = () => client.action(SESSION, 'work').acquire(options)
      // A node that has yet to apply the upgrade refuses the key.
      const outcome = await user.grantOf(`ask ${SESSION} as ${fair?.key}`, acquire, fair ? ['INVALID'] : [])
      if (!outcome.ok) return false
      await user.keep(SESSION, 'work', outcome.value)
      await user.end(SESSION, outcome.value, 'release')
      return true
    },
  }
}
