// Compares the present machine at cluster version 1 with the released one, entry by entry.
import assert from 'node:assert/strict'
import { Dice } from '#chaos/random.js'
import { SimCluster } from '#chaos/sim/cluster.js'
import { Crowd } from '#chaos/sim/crowd.js'
import { Operator } from '#chaos/sim/operator.js'
import { planOf } from '#chaos/sim/plan.js'
import { Storm } from '#chaos/sim/storm.js'
import { Trace } from '#chaos/sim/trace.js'
import { Machine } from '#src/machine/machine.js'
import { LIMITS } from '#src/wire/limits.js'
import { definitionOf, lock, semaphore } from './machine-driver.js'

/** A release may reword what it tells a client. Wording that is stored is covered by the state hash. */
const WORDING = ['message', 'reason', 'cause']
const withoutWording = (notices) =>
  JSON.parse(JSON.stringify(notices, (key, value) => (WORDING.includes(key) ? undefined : value)))

/** Applies each entry to both machines, and throws at the first difference. */
export class ReleasedTwin {
  machine = new Machine()
  entries = 0

  constructor(ReleasedMachine) {
    this.released = new ReleasedMachine()
  }

  apply(stamp, commands) {
    const text = JSON.stringify(commands)
    const where = `at entry ${++this.entries}, ${text}`
    const [notices, expected] = [this.machine, this.released].map((machine) => machine.apply(stamp, JSON.parse(text)))
    const [state, expectedState] = [this.machine, this.released].map(({ store }) => store.takeChanges())
    const rows = ({ changes }) => JSON.stringify(changes.toSorted())
    if (state.hash !== expectedState.hash) assert.fail(`${where}, it wrote ${rows(state)}, not ${rows(expectedState)}`)
    assert.deepEqual(withoutWording(notices), withoutWording(expected), `the notices differ ${where}`)
    return notices
  }
}

const MOST_ENTRIES = 1000

/** The log that a simulated cluster of version 1 commits while these workloads run under the seed's faults. */
export async function simulatedLog(seed, workloads) {
  const plan = { ...planOf(seed), workloads, upheavals: [] }
  const cluster = new SimCluster({ ...plan.cluster, version: 1, restores: 0, hashes: 0 })
  const log = []
  cluster.on('committed', ({ stamp, data }) => log.push({ stamp, commands: data === '' ? [] : JSON.parse(data) }))
  const trace = new Trace(() => cluster.now)
  new Storm(cluster, new Crowd(cluster, plan, trace), new Operator(cluster, plan.names), plan, trace)
  await cluster.timeline.runUntil(() => log.length >= MOST_ENTRIES, plan.stormMs)
  return log
}

const CONTESTED = definitionOf(`{ protocol: p, places: { free: 2 }, actions: {
  low: { hold: free, maxHold: 900 }, high: { hold: { free: 2 }, priority: 1, preempts: low, onAbort: park } } }`)

/** Applies seeded calls of HTTP callers, which the simulator does not make. Some are repeated, as after a lost answer. */
export function makeHttpCalls(seed, twin, count) {
  const dice = new Dice(seed)
  let now = 0
  function call(operation, lease) {
    const terms = { id: `call ${twin.entries}`, digest: '', keyed: dice.chance(0.2), memo: '', tag: '' }
    const before = now + LIMITS.callLifeMs
    const command = { type: 'call', client: 'http:c', lease, ...terms, before, operations: [operation] }
    const notices = twin.apply(now, dice.chance(0.1) ? [command, command] : [command])
    return notices.findLast(({ event }) => event.type === 'answered')?.event.answer.number
  }
  const open = () => call({ type: 'open', ttl: dice.pick([3000, 60_000]) })
  const leases = [open(), open(), open()]
  const requests = [0]
  for (let made = 0; made < count; made++) {
    now += dice.whole(0, 150)
    const name = dice.pick(['ann', 'bob'])
    const fence = twin.machine.counts.lastFence - dice.whole(0, 2)
    const own = { session: 's', action: dice.pick(['low', 'high']), participant: dice.pick([name, undefined]) }
    const targets = dice.some([own, lock('l'), semaphore('k', 3, dice.whole(1, 3))])
    const manners = [{}, { mode: 'try' }, { fire: true }, { timeoutMs: 300 }, { owner: name }, { adopt: fence }]
    const rare = [{ type: 'close' }, { type: 'close-session', session: 's' }, { type: 'upgrade', version: 1 }]
    const common = [
      ...manners.map((manner) => ({ type: 'request', targets, mode: 'wait', ...manner })),
      ...['finish', 'finish', 'abort'].map((as) => ({ type: 'end', fence, as })),
      ...['enroll', 'leave'].map((type) => ({ type, session: 's', name })),
      { type: 'create', session: 's', definition: CONTESTED },
      { type: 'cancel', request: dice.pick(requests.slice(-4)) },
      { type: 'resolve', session: 's', fence, as: 'rollback' },
    ]
    const operation = dice.pick(dice.chance(0.04) ? rare : common)
    const caller = dice.whole(0, leases.length - 1)
    const number = call(operation, leases[caller])
    if (!twin.machine.hasLease('http:c', leases[caller])) leases[caller] = open()
    if (operation.type === 'request') requests.push(number ?? 0)
  }
  twin.apply(now + LIMITS.maxTtlMs, [])
}
