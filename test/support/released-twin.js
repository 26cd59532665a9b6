// Compares the present machine at cluster version 1 with the released one, entry by entry.
import assert from 'node:assert/strict'
import { Prng } from '#chaos/random.js'
import { ClientPool } from '#chaos/sim/client-pool.js'
import { SimCluster } from '#chaos/sim/cluster.js'
import { Nemesis } from '#chaos/sim/nemesis.js'
import { SimOperator } from '#chaos/sim/operator.js'
import { planOf } from '#chaos/sim/plan.js'
import { Trace } from '#chaos/sim/trace.js'
import { LIMITS } from '#src/api/limits.js'
import { Machine } from '#src/machine/machine.js'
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

const MAX_ENTRIES = 1000

/** The log that a simulated cluster of version 1 commits while these workloads run under the seed's faults. */
export async function simulatedLog(seed, workloads) {
  const plan = { ...planOf(seed), workloads, upheavals: [] }
  const cluster = new SimCluster({ ...plan.cluster, version: 1, restores: 0, hashes: 0 })
  const log = []
  cluster.on('committed', ({ stamp, data }) => log.push({ stamp, commands: data === '' ? [] : JSON.parse(data) }))
  const trace = new Trace(() => cluster.now)
  new Nemesis(cluster, new ClientPool(cluster, plan, trace), new SimOperator(cluster, plan.names), plan, trace)
  await cluster.eventLoop.runUntil(() => log.length >= MAX_ENTRIES, plan.stormMs)
  return log
}

const CONTESTED = definitionOf(`{ protocol: p, places: { free: 2 }, actions: {
  low: { hold: free, maxHold: 900 }, high: { hold: { free: 2 }, priority: 1, preempts: low, onAbort: park } } }`)

/** Applies seeded calls of HTTP callers, which the simulator does not make. Some are repeated, as after a lost answer. */
export function makeHttpCalls(seed, twin, count) {
  const prng = new Prng(seed)
  let now = 0
  function call(operation, lease) {
    const terms = { id: `call ${twin.entries}`, digest: '', keyed: prng.chance(0.2), memo: '', tag: '' }
    const before = now + LIMITS.callLifeMs
    const command = { type: 'call', client: 'http:c', lease, ...terms, before, operations: [operation] }
    const notices = twin.apply(now, prng.chance(0.1) ? [command, command] : [command])
    return notices.findLast(({ event }) => event.type === 'answered')?.event.answer.number
  }
  const open = () => call({ type: 'open', ttl: prng.pick([3000, 60_000]) })
  const leases = [open(), open(), open()]
  const requests = [0]
  for (let made = 0; made < count; made++) {
    now += prng.whole(0, 150)
    const name = prng.pick(['ann', 'bob'])
    const fence = twin.machine.counts.lastFence - prng.whole(0, 2)
    const own = { session: 's', action: prng.pick(['low', 'high']), participant: prng.pick([name, undefined]) }
    const targets = prng.some([own, lock('l'), semaphore('k', 3, prng.whole(1, 3))])
    const manners = [{}, { mode: 'try' }, { fire: true }, { timeoutMs: 300 }, { owner: name }, { adopt: fence }]
    const rare = [{ type: 'close' }, { type: 'close-session', session: 's' }, { type: 'upgrade', version: 1 }]
    const common = [
      ...manners.map((manner) => ({ type: 'request', targets, mode: 'wait', ...manner })),
      ...['finish', 'finish', 'abort'].map((as) => ({ type: 'end', fence, as })),
      ...['enroll', 'leave'].map((type) => ({ type, session: 's', name })),
      { type: 'create', session: 's', definition: CONTESTED },
      { type: 'cancel', request: prng.pick(requests.slice(-4)) },
      { type: 'resolve', session: 's', fence, as: 'rollback' },
    ]
    const operation = prng.pick(prng.chance(0.04) ? rare : common)
    const caller = prng.whole(0, leases.length - 1)
    const number = call(operation, leases[caller])
    if (!twin.machine.hasLease('http:c', leases[caller])) leases[caller] = open()
    if (operation.type === 'request') requests.push(number ?? 0)
  }
  twin.apply(now + LIMITS.maxTtlMs, [])
}
