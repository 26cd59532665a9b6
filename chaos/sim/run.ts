import { setImmediate as nextTurn } from 'node:timers/promises'
import { MIB } from '../../src/api/memory.js'
import { messageOf } from '../../src/base/assert.js'
import { describe } from './checks/membership.js'
import { HistoryChecks } from './checks/history.js'
import { probeReads } from './checks/reads.js'
import { ClientPool } from './client-pool.js'
import { SimCluster } from './cluster.js'
import { reportHeaps } from './heaps.js'
import { Nemesis } from './nemesis.js'
import { SimOperator } from './operator.js'
import { type Plan, planOf } from './plan.js'
import { SettingsChanges } from './settings-changes.js'
import { Trace } from './trace.js'
import { check, Violation } from './violation.js'

const POLL_INTERVAL_MS = 100
/** Closing a client, and one tick of the log, may delay the end of a lease by up to this long beyond its TTL. */
const EXPIRY_SLACK_MS = 3000

/** A healed cluster needs at most this long to carry out a membership change whose client has given up. */
const DOUBT_MS = 1000

export const NOTHING_REACHED = {
  steps: 0,
  entries: 0,
  elections: 0,
  snapshots: 0,
  memberships: 0,
  refusals: 0,
  doubts: 0,
  replacements: 0,
}

export interface RunResult {
  seed: number
  simulatedMs: number
  faults: Record<string, number>
  /** Counts how much the run exercised. */
  reached: typeof NOTHING_REACHED
  traceHash: string
  /** The violation that ended the run. `stack` is set if the cause was a thrown error. */
  failure?: { promise: string; message: string; atMs: number; stack: string | undefined }
  /** The reason why the run neither passed nor failed. */
  undecided?: string
}

/**
 * Runs one seed in three phases:
 * 1. Random faults are injected while the clients work.
 * 2. Only a bare majority is healthy, and it must serve the clients.
 * 3. All faults are repaired and the clients stop, after which nothing may be left behind.
 */
export async function runSeed(seed: number, print?: (line: string) => void): Promise<RunResult> {
  const plan = planOf(seed)
  print?.(JSON.stringify(plan))
  const cluster = new SimCluster(plan.cluster)
  const { prng, eventLoop } = cluster
  const setSpeeds = ({ latencyMs, syncMs }: Pick<Plan, 'latencyMs' | 'syncMs'>): void => {
    cluster.latencyMs = () => latencyMs * prng.between(0.5, 1.5)
    cluster.diskLatencyMs = () => syncMs * prng.between(0.5, 1.5)
  }
  setSpeeds(plan)
  // Each restart reports another heap size, so the memory budget changes. It always stays above what the workloads
  // need.
  reportHeaps(cluster, () => prng.pick([256, 1024, 4096]) * MIB)
  const trace = new Trace(() => cluster.now, print)
  const reached = { ...NOTHING_REACHED }
  cluster.on('committed', ({ index, term, stamp, data, membership }) => {
    reached.entries++
    if (membership) reached.memberships++
    trace.add(`entry ${index} of term ${term} at ${stamp} ${membership ? describe(membership) : data}`)
  })
  cluster.on('ended', ({ name, id, verdict }) => trace.add(`${name} ends as member ${id}, ${verdict}`))
  cluster.on('elected', ({ name, replica }) => {
    reached.elections++
    trace.add(`${name} leads term ${replica.raft.term}`)
  })
  cluster.on('logged', ({ name }, message) => {
    if (message === 'installing a snapshot') reached.snapshots++
    trace.add(`${name} ${message}`)
  })
  probeReads(cluster)
  const historyChecks = new HistoryChecks(cluster)
  const clientPool = new ClientPool(cluster, plan, trace)
  const operator = new SimOperator(cluster, plan.names, (event) => trace.add(event))
  const nemesis = new Nemesis(cluster, clientPool, operator, plan, trace)
  const changes = new SettingsChanges(cluster, operator.adminCalls, plan)

  const onUnhandled = (error: unknown): void =>
    eventLoop.fail(Object.assign(new Violation('no rejection goes unhandled', String(error)), { cause: error }))
  process.on('unhandledRejection', onUnhandled)
  let failure: RunResult['failure']
  try {
    await cluster.run(plan.stormMs)
    // The hardware is made fast for the progress checks. Slow hardware with a window of one entry can be offered more
    // load than it can carry, and no protocol can fix that.
    if (!plan.gentle) setSpeeds({ latencyMs: 1, syncMs: 1 })
    await nemesis.end()
    // A closing client can still start a run. That must happen before the last steps, whose workers finish all runs.
    await requireWithin(cluster, 'every call ends', timeLimitOf(plan), () =>
      [...clientPool.closing].map(({ name }) => `the closing of ${name}`),
    )
    // A majority can be chosen only once the membership has stopped changing.
    await requireStableMembership(cluster, operator, plan)
    await nemesis.breakMinority()
    await requireProgress(cluster, clientPool, plan)
    nemesis.healAll()
    await requireStableMembership(cluster, operator, plan)
    await requireWithin(cluster, 'a whole cluster takes new settings', timeLimitOf(plan), () =>
      changes.pending === undefined ? [] : [`the call to ${changes.pending}`],
    )
    await requireCleanEnd(cluster, clientPool, plan)
    await historyChecks.checkEnd(clientPool.grants.fences)
    // Node.js reports unhandled rejections only on a turn of its real event loop.
    await nextTurn()
    await cluster.run(0)
  } catch (error) {
    const violation = error instanceof Violation ? error : undefined
    const thrown = violation ? violation.cause : error
    const stack = thrown instanceof Error ? thrown.stack : undefined
    const message = violation?.detail ?? messageOf(error)
    failure = { promise: violation?.promise ?? 'nothing throws', message, atMs: cluster.now, stack }
    await nextTurn()
  }
  process.off('unhandledRejection', onUnhandled)
  trace.add(`${eventLoop.scheduled} events`)
  Object.assign(reached, operator.adminCalls.counts, {
    steps: clientPool.served,
    replacements: operator.watchdog.replacements,
  })
  return { seed, simulatedMs: cluster.now, faults: nemesis.counts, reached, traceHash: trace.digest(), failure }
}

/**
 * Returns the time limit for a progress check. The limit is generous, because a client may first use up its `retryFor`
 * and then lose many races for a grant.
 */
function timeLimitOf({ restMs }: Plan): number {
  return 60_000 + 200 * restMs
}

/**
 * Runs the simulation until `missing`, which lists what is still awaited, returns nothing. Reaching `limitMs` is a
 * violation.
 */
async function requireWithin(
  cluster: SimCluster,
  promise: string,
  limitMs: number,
  missing: () => string[],
): Promise<void> {
  for (const end = cluster.now + limitMs; missing().length > 0; await cluster.run(POLL_INTERVAL_MS)) {
    check(cluster.now < end, promise, () => `after ${limitMs} ms there is still ${missing().join(', ')}`)
  }
}

async function requireStableMembership(cluster: SimCluster, operator: SimOperator, plan: Plan): Promise<void> {
  if (plan.upheavals.length === 0) return
  let unsettledAt = cluster.now
  await requireWithin(cluster, 'the cluster heals', timeLimitOf(plan), () => {
    operator.repairManually()
    const { unsettled } = operator
    if (unsettled.length > 0) unsettledAt = cluster.now
    const inDoubt = operator.adminCalls.counts.doubts > 0 && cluster.now < unsettledAt + DOUBT_MS
    return inDoubt ? [...unsettled, 'a change in doubt'] : unsettled
  })
}

/**
 * Requires that every client and every workload is served again. A pinned client is exempt, because its node may be
 * outside the majority or unable to reach the leader.
 */
async function requireProgress(
  cluster: SimCluster,
  { clientSlots, servedSince }: ClientPool,
  plan: Plan,
): Promise<void> {
  const healedAt = cluster.now
  await requireWithin(cluster, 'a healthy majority serves', timeLimitOf(plan), () => [
    ...clientSlots
      .filter((clientSlot) => !clientSlot.pinnedTo && clientSlot.servedSince < healedAt)
      .map(({ host }) => `c${host.number} unserved`),
    ...[...servedSince]
      .filter(([, since]) => since < healedAt)
      .map(([workload]) => `the ${workload} workload unserved`),
  ])
}

async function requireCleanEnd(cluster: SimCluster, clientPool: ClientPool, plan: Plan): Promise<void> {
  const { reference, nodes } = cluster
  const expiryMs = Math.max(...plan.ttlsMs) * 1.1 + EXPIRY_SLACK_MS
  clientPool.stop()
  await requireWithin(cluster, 'every call ends', timeLimitOf(plan), () =>
    clientPool.clientSlots.filter(({ busy }) => busy).map(({ host }) => `a call of c${host.number}`),
  )
  // This check runs while the clients are still open, so that the expiry of a lease cannot hide something that it
  // leaked.
  await requireWithin(cluster, 'nothing is left behind', expiryMs, () =>
    reference.views.list().flatMap(({ name }) => {
      const { holders, waiters, participants } = reference.views.describe(name)
      const left = [...holders.filter(({ parked, owner }) => !parked && owner === null), ...waiters, ...participants]
      return left.map((item) => `${JSON.stringify(item)} in ${name}`)
    }),
  )
  await cluster.await(Promise.all(clientPool.clientSlots.map(async ({ user }) => user?.client.close())))
  await clientPool.cleanUp()
  await requireWithin(cluster, 'every lease ends', expiryMs, () => (reference.nextDue < Infinity ? ['a timer'] : []))
  await requireWithin(cluster, 'every node catches up', timeLimitOf(plan), () =>
    nodes.filter((node) => node.replica.applied < cluster.committed).map(({ name }) => `${name} behind`),
  )
  cluster.checkHashes()
  clientPool.checkEnd()
}
