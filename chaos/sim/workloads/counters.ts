import type { Protocol } from '../../../src/api/protocol.js'
import { assertDefined } from '../../../src/base/assert.js'
import { CounterBounds } from '../checks/counter-bounds.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import type { WorkloadContext, Workload } from './workload.js'

/** An `add` waits while the gate is shut, so its grant can race with its timeout. */
const COUNTER: Protocol = {
  protocol: 'counter',
  places: { total: 0, gate: 1 },
  actions: { add: { need: 'gate', give: 'total' }, shut: { hold: 'gate' } },
}
const MAX_COUNTERS = 3

/** Each `add` leaves a token, so a total shows whether calls took effect as their callers were told. */
export function counters({ reference, users }: WorkloadContext): Workload {
  const all = Array.from({ length: Math.min(users, MAX_COUNTERS) }, (_, at) => new CounterBounds(`counter/${at}`))
  const totals = new Map<string, number>()
  const totalOf = ({ name }: CounterBounds): number => totals.get(name) ?? 0

  async function add(user: SimUser, counter: CounterBounds): Promise<boolean> {
    counter.possible++
    const action = user.client.action(counter.name, 'add')
    const outcome = await user.grantOf(`add to ${counter.name}`, () => action.fire(user.waitOptions()))
    if (outcome.ok) counter.acknowledged++
    else if (outcome.code !== 'OUTCOME_UNKNOWN') counter.possible--
    counter.check(assertDefined(reference.views.describe(counter.name).marking.total, 'the total'))
    return outcome.ok
  }

  async function read(user: SimUser, counter: CounterBounds): Promise<boolean> {
    const before = totalOf(counter)
    const outcome = await user.call(`read ${counter.name}`, user.client.getSession(counter.name))
    if (!outcome.ok) return false
    const total = assertDefined(outcome.value.marking.total, 'the total')
    const figures = (): string =>
      `${user.name} read ${total} from ${counter.name}, which meanwhile went from ${before} to ${totalOf(counter)}`
    check(total >= before && total <= totalOf(counter), 'linearizable', figures)
    return true
  }

  return {
    protocols: Object.fromEntries(all.map(({ name }) => [name, COUNTER])),
    mayRunTogether: (actions) => actions.length <= 1,

    checkSession({ name, marking }) {
      totals.set(name, assertDefined(marking.total, 'the total'))
      for (const counter of all) if (counter.name === name) counter.check(totalOf(counter))
    },

    async step(user) {
      const { prng } = user
      if (prng.chance(0.4)) return read(user, prng.pick(all))
      // Few clients share a counter, so that one's calls in doubt hide little of another's.
      const counter = assertDefined(all[user.clientSlot % all.length], 'a counter')
      if (prng.chance(0.1)) return user.hold(counter.name, 'shut', user.client.action(counter.name, 'shut'))
      const burst = Array.from({ length: prng.pick([1, 1, 1, 2, 5]) }, () => add(user, counter))
      return (await Promise.all(burst)).includes(true)
    },
  }
}
