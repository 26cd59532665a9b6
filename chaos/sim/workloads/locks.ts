import type { SessionView } from '../../../src/api/views/sessions.js'
import { check } from '../violation.js'
import type { Workload } from './workload.js'

/** Clients contend for two locks in every way that the library offers. */
export function locks(): Workload {
  const queues = new Map<string, string[]>()
  return {
    protocols: {},
    mayRunTogether: (actions) => actions.length <= 1,

    checkSession({ name, holders, waiters, marking }: SessionView) {
      check(
        marking.free === 1 - holders.length,
        'tokens are neither made nor lost',
        () => `${name} has ${holders.length} holders and ${marking.free} free`,
      )
      // A label alone does not identify a request, because a restarted run asks again under its old label.
      const queue = [...holders, ...waiters].map(({ label, lease }) => `${label} of lease ${lease}`)
      const remaining = (queues.get(name) ?? []).filter((request) => queue.includes(request))
      const inOrder = remaining.every((request, at) => queue[at] === request)
      check(inOrder, 'places kept', () => `the queue of ${name} went from ${remaining.join()} to ${queue.join()}`)
      queues.set(name, queue)
    },

    checkSettled({ name, holders, waiters }) {
      check(
        holders.length > 0,
        'a free lock has no waiters and no session',
        () => `${name} has no holder and ${waiters.length} waiters`,
      )
    },

    step(user) {
      const name = user.prng.pick(['a', 'a', 'b'])
      return user.hold(`lock/${name}`, 'lock', user.client.lock(name), { mayWaitForEver: true })
    },
  }
}
