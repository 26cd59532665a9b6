import { present } from '../../../src/base/assert.js'
import type { Protocol } from '../../../src/wire/protocol.js'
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

interface Counter {
  name: string
  acknowledged: number
  /** Calls that are acknowledged, under way, or in doubt. */
  possible: number
}

/** Each `add` leaves a token, so a total shows whether calls took effect as their callers were told. */
export function counters({ reference, users }: Setting): Workload {
  const all = Array.from({ length: Math.min(users, MOST_COUNTERS) }, (_, at): Counter => {
    return { name: `counter/${at}`, acknowledged: 0, possible: 0 }
  })
  const totals = new Map<string, number>()
  const totalOf = ({ name }: Counter): number => totals.get(name) ?? 0

  function checkTotal(counter: Counter, total = totalOf(counter)): void {
    const figures = (): string => `${JSON.stringify(counter)} has ${total}`
    check(total >= counter.acknowledged, 'no acknowledged call is lost', figures)
    check(total <= counter.possible, 'no call is applied twice, or after it was refused', figures)
  }

  async function add(user: User, counter: Counter): Promise<boolean> {
    counter.possible++
    const action = user.client.action(counter.name, 'add')
    const outcome = await user.grantOf(`add to ${counter.name}`, () => action.fire(user.waitOptions()))
    if (outcome.ok) counter.acknowledged++
    else if (outcome.code !== 'OUTCOME_UNKNOWN') counter.possible--
    checkTotal(counter, reference.getSession(counter.name).marking.total)
    return outcome.ok
  }

  async function read(user: User, counter: Counter): Promise<boolean> {
    const before = totalOf(counter)
    const outcome = await user.call(`read ${counter.name}`, user.client.getSession(counter.name))
    if (!outcome.ok) return false
    const total = present(outcome.value.marking.total, 'the total')
    const figures = (): string => `${counter.name} read ${total}, and went from ${before} to ${totalOf(counter)}`
    check(total >= before && total <= totalOf(counter), 'a read sees every earlier write', figures)
    return true
  }

  return {
    protocols: Object.fromEntries(all.map(({ name }) => [name, COUNTER])),
    mayRunTogether: (actions) => actions.length <= 1,

    checkSession({ name, marking }) {
      totals.set(name, present(marking.total, 'the total'))
      for (const counter of all) if (counter.name === name) checkTotal(counter)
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
