// The workloads of calls, which are the same for every system. A system's `connect(nodes, settings)` gives a connection
// with `close()` and some of these:
// - `writer(name)` and `limiter(name, perSecond)` give a function that writes, or that passes a rate limit.
// - `lock(name)` and `compound(lockName, semaphoreName, permits)` give an object with `acquire()` and `release()`.
import { setImmediate as nextTurn } from 'node:timers/promises'
import { times } from '../support/figures.js'
import { keepBusy, measureCount, measureLoop } from '../support/loop.js'
import { Servers } from '../support/servers.js'

const TENANTS = 32
const PERMITS = 20
/** No system reaches this limit, so the workload measures what a limiter costs. */
const CALLS_PER_SECOND = 1_000_000
const COLD_SECONDS = 10
const TASKS = times(5, (at) => `step${at}`)
const RUNS_IN_FLIGHT = 256
/** All runs start together, and this long a run-up lets them spread over their tasks. */
const TASKS_RUN_UP_MS = 1500

const writer = (connection, at) => connection.writer(`key-${at}`)
const limited = (connection) => connection.limiter('api', CALLS_PER_SECOND)

async function locker(connection, at) {
  const lock = await connection.lock(`lock-${at}`)
  return async () => {
    await lock.acquire()
    await lock.release()
  }
}

/** A step counts only if the lock came from another client. */
async function contender(connection, at, shared) {
  const lock = await connection.lock('contended')
  return async () => {
    await lock.acquire()
    if (shared.held) throw new Error('two clients hold one lock')
    const handedOver = shared.holder !== at
    Object.assign(shared, { held: true, holder: at })
    await nextTurn()
    shared.held = false
    await lock.release()
    return handedOver
  }
}

/** Each job is for a random tenant, and holds that tenant's lock and one permit for a turn of the event loop. */
function jobRunner(connection, _, shared) {
  const running = (shared.running ??= new Set())
  return async () => {
    const tenant = Math.floor(Math.random() * TENANTS)
    const job = connection.compound(`tenant-${tenant}`, 'pool', PERMITS)
    await job.acquire()
    if (running.has(tenant) || running.size === PERMITS) throw new Error('a job runs beyond its limits')
    running.add(tenant)
    await nextTurn()
    running.delete(tenant)
    await job.release()
  }
}

/** Makes a workload whose workers repeat a step. Its connections go to the leader, or with `spread` to all nodes. */
function closedLoop(stepOf, workers, { field = 'perSecond', ownConnections = false } = {}) {
  return async (servers, settings) => {
    const nodes = settings.spread ? servers.nodes : [await servers.leader()]
    const count = ownConnections ? workers : Math.min(workers, settings.connections)
    const connections = await Promise.all(
      times(count, (at) => servers.system.connect([nodes[at % nodes.length]], settings)),
    )
    const shared = {}
    const steps = await Promise.all(times(workers, (at) => stepOf(connections[at % count], at, shared)))
    const sample = await measureLoop(servers, steps, settings.seconds, settings.runUpMs)
    await Promise.all(connections.map((connection) => connection.close()))
    return { ...sample, value: sample[field] }
  }
}

export const CALL_WORKLOADS = {
  compound: closedLoop(jobRunner, 64),
  locks: closedLoop(locker, 64),
  writes: closedLoop(writer, 256),
  handOffs: closedLoop(contender, 16, { ownConnections: true }),
  latency: closedLoop(writer, 1, { field: 'medianMs' }),
  rates: closedLoop(limited, 64),
}

/** Measures the first writes of another cluster, which is started for this turn alone. */
export const coldStart = ({ system }, settings) =>
  Servers.run(system, {}, (fresh) => CALL_WORKLOADS.writes(fresh, { ...settings, seconds: COLD_SECONDS, runUpMs: 0 }))

/**
 * Keeps runs of a chain of tasks in flight. A system's `openChain` serves the tasks, and gives `run()`, which starts a
 * run and awaits its result.
 */
export async function tasks(servers, { seconds, journal }) {
  let [handled, runs] = [0, 0]
  const chain = { tasks: TASKS, concurrency: RUNS_IN_FLIGHT, journal, onTask: () => void handled++ }
  const { run, close } = await servers.system.openChain(servers, chain)
  const stop = keepBusy(Array(RUNS_IN_FLIGHT).fill(run), () => runs++)
  const sample = await measureCount(servers, () => handled, seconds, TASKS_RUN_UP_MS)
  await stop()
  await close()
  if (handled !== runs * TASKS.length) throw new Error(`${runs} runs had ${handled} tasks`)
  return { ...sample, value: sample.perSecond }
}
