import { present } from '../../../src/base/assert.js'
import type { Protocol } from '../../../src/wire/protocol.js'
import { Total } from '../checks/total.js'
import type { User } from '../user.js'
import { check } from '../violation.js'
import type { Setting, Workload } from './workload.js'

/** While the gate is shut an `add` waits, so its grant can race with its timeout. */
const COUNTER: Protocol = {
  protocol: 'counter',
  places: { total: 0, gate: 1 },
  actions: { add: { need: 'gate', give: 'total' }, shut: { hold: 'gate' } },
}
const MOST_COUNTERS = 3

/** Each `add` leaves a token, so a total shows whether calls took effect as their callers were told. */
export function counters({ reference, users }: Setting): Workload {
  const all = Array.from({ length: Math.min(users, MOST_COUNTERS) }, (_, at) => new Total(`counter/${at}`))
  const totals = new Map<string, number>()
  const totalOf = ({ name }: Total): number => totals.get(name) ?? 0

  async function add(user: User, counter: Total): Promise<boolean> {
    counter.possible++
    const action = user.client.action(counter.name, 'add')
    const outcome = await user.grantOf(`add to ${counter.name}`, () => action.fire(user.waitOptions()))
    if (outcome.ok) counter.acknowledged++
    else if (outcome.code !== 'OUTCOME_UNKNOWN') counter.possible--
    counter.check(present(reference.views.describe(counter.name).marking.total, 'the total'))
    return outcome.ok
  }

  async function read(user: User, counter: Total): Promise<boolean> {
    const before = totalOf(counter)
    const outcome = await user.call(`read ${counter.name}`, user.client.getSession(counter.name))
    if (!outcome.ok) return false
    const total = present(outcome.value.marking.total, 'the total')
    const figures = (): string =>
      `${user.name} read ${total} from ${counter.name}, which meanwhile went from ${before} to ${totalOf(counter)}`
    check(total >= before && total <= totalOf(counter), 'linearizable', figures)
    return true
  }

  return {
    protocols: Object.fromEntries(all.map(({ name }) => [name, COUNTER])),
    mayRunTogether: (actions) => actions.length <= 1,

    checkSession({ name, marking }) {
      totals.set(name, present(marking.total, 'the total'))
      for (const counter of all) if (counter.name === name) counter.check(totalOf(counter))
    },

    async step(user) {
      const { dice } = user
      if (dice.chance(0.4)) return read(user, dice.pick(all))
      // Few clients share a counter, so that one's calls in doubt hide little of another's.
      const counter = present(all[user.seat % all.length], 'a counter')
      if (dice.chance(0.1)) return user.hold(counter.name, 'shut', user.client.action(counter.name, 'shut'))
      const burst = Array.from({ length: dice.pick([1, 1, 1, 2, 5]) }, () => add(user, counter))
      return (await Promise.all(burst)).includes(true)
    },
  }
}
