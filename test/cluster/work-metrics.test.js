// The metrics of the work, on the simulated cluster.
import t from 'tap'
import { describeWork } from '#src/frontends/http/work-metrics.js'
import { patternOf } from '#src/service/metrics/label-values.js'
import { SERIES_LIMITS, SeriesTable } from '#src/service/metrics/series-table.js'
import { WorkCounters } from '#src/service/metrics/work-counters.js'
import { WorkSurveyor } from '#src/service/metrics/work-survey.js'
import { setUpCluster } from '../support/messaging.js'
import { watch } from '../support/sim.js'
import { gate, setUpWorkflow } from '../support/workflows.js'

const ADMIN = { kind: 'admin' }
const wordOf = (number) => [...String(number)].map((digit) => 'qrstuvwxyz'[digit]).join('')

/** Attaches the metrics to a node as `petrel serve` does, and returns a function that scrapes them. */
function meter(cluster, { replica }) {
  const counters = new WorkCounters(replica)
  const surveyor = new WorkSurveyor(replica, counters, () => cluster.now)
  return async (scope = ADMIN) => {
    await cluster.await(surveyor.refresh())
    return describeWork(counters, surveyor.survey, scope).flatMap(({ name, values }) =>
      values.map(({ metricName = name, labels, value }) => ({ name: metricName, labels, value })),
    )
  }
}

/** Returns a function that sums a metric over all nodes. */
function meterAll(cluster) {
  const scrapes = cluster.nodes.map((node) => meter(cluster, node))
  return async (name, session) => {
    let sum = 0
    for (const scrape of scrapes)
      for (const sample of await scrape())
        if (sample.name === `petrel_${name}` && sample.labels.session === session) sum += sample.value
    return sum
  }
}

t.test('ids in a name become a star', async (t) => {
  for (const [name, pattern] of [
    ['lock/order-4', 'lock/order-*'],
    ['lock/job17/step_2', 'lock/job*/step_*'],
    ['lock/user-123e4567-e89b-12d3-a456-abcdefabcdef', 'lock/user-*'],
    ['lock/commit_9fceb02d', 'lock/commit_*'],
    ['rate/s3', 'rate/s3'],
    ['semaphore/feedback', 'semaphore/feedback'],
  ])
    t.equal(patternOf(name), pattern)
})

t.test('100,000 names neither push out a name that matters nor keep out a later one', async (t) => {
  for (const usesOfEach of [1, 12]) {
    let [now, created] = [0, 0]
    const table = new SeriesTable(
      (key) => ({ key, number: ++created }),
      () => now,
    )
    const early = table.use('early')
    for (let number = 0; number < 100_000; number++, now += 20) {
      for (let use = 0; use < usesOfEach; use++) table.use(wordOf(number))
      if (number % 100 === 0) table.use('early')
      if (number % 20 === 0 && number > 50_000) table.use('late')
    }
    t.equal(table.use('early'), early)
    t.equal(table.use('late')?.key, 'late')
    t.ok(table.all.length <= SERIES_LIMITS.keys)
    t.ok(created <= SERIES_LIMITS.keys + Math.ceil(now / SERIES_LIMITS.replacementMs))
  }
})

t.test('waits, holds, timeouts and lost leases are counted once in the whole cluster', async (t) => {
  const { cluster, call, process, admin } = await setUpCluster()
  const sum = meterAll(cluster)
  const doomed = await process(undefined, { ttl: 2000 })
  const first = await call(admin.lock('a-1').acquire())
  watch(doomed.client.lock('a-1').acquire())
  await t.rejects(call(admin.lock('a-1').acquire({ timeout: 10_000 })), { code: 'TIMEOUT' })
  for (const gauge of ['in_use', 'capacity', 'waiters']) t.equal(await sum(`session_${gauge}`, 'lock/a-*'), 1, gauge)
  for (const age of ['oldest_wait', 'oldest_hold', 'blocking_hold', 'stalled'])
    t.equal(Math.round(await sum(`session_${age}_seconds`, 'lock/a-*')), 10, age)
  await call(first.release())
  await cluster.run(100)
  t.equal(Math.round(await sum('wait_seconds_sum', 'lock/a-*')), 10)
  t.equal(Math.round(await sum('hold_seconds_sum', 'lock/a-*')), 10)
  doomed.host.crash()
  await cluster.run(10_000)
  for (const name of ['wait_seconds_count', 'hold_seconds_count']) t.equal(await sum(name, 'lock/a-*'), 2, name)
  for (const name of ['wait_timeouts_total', 'grants_lost_total']) t.equal(await sum(name, 'lock/a-*'), 1, name)
  t.equal(await sum('leases_lost_total'), 1)
})

t.test('a single node that replays its log as the leader counts only what is new', async (t) => {
  const { cluster, call, admin } = await setUpCluster({ size: 1 })
  const [node] = cluster.nodes
  for (let count = 0; count < 3; count++) await call(admin.lock('a').run(() => undefined))
  const { applied } = node.replica
  node.kill()
  await node.start()
  t.ok(node.replica.applied < applied)
  const sum = meterAll(cluster)
  await call(admin.lock('a').run(() => undefined))
  t.equal(await sum('wait_seconds_count', 'lock/a'), 1)
})

t.test('many held locks share one label value, and a stuck one among them gets its own', async (t) => {
  const { cluster, call, admin } = await setUpCluster()
  const scrape = meter(cluster, cluster.leader)
  await call(Promise.all(Array.from({ length: 1500 }, (_, number) => admin.lock(wordOf(number)).acquire())))
  await call(admin.lock('team-7/secret').acquire())
  watch(admin.lock('team-7/secret').acquire())
  await cluster.run(61_000)
  const samples = await scrape()
  const inUse = samples.filter(({ name }) => name === 'petrel_session_in_use')
  t.equal(inUse.length, SERIES_LIMITS.keysAtFirstUse + 2)
  t.equal(
    inUse.reduce((sum, { value }) => sum + value, 0),
    1501,
  )
  t.match(
    samples.filter(({ name, value }) => name === 'petrel_session_stalled_seconds' && value > 0),
    [{ labels: { session: 'lock/team-*/secret' } }],
  )
  const seenWith = async (prefix) =>
    new Set((await scrape({ kind: 'read', prefixes: [prefix] })).flatMap(({ labels }) => labels.session ?? []))
  t.same(await seenWith('team-'), new Set(['lock/team-*/secret']))
  for (const prefix of ['team-8', 'team-*', '*']) t.equal((await seenWith(prefix)).size, 0, prefix)
})

t.test("an attempt's time in the queue is told apart from its time on a worker", async (t) => {
  const { cluster, worker, start } = await setUpWorkflow({ a: {} })
  const sum = meterAll(cluster)
  const finished = gate()
  await start({})
  await cluster.run(7000)
  await worker({ a: () => finished })
  await cluster.run(3000)
  finished.open()
  await cluster.run(1000)
  t.equal(Math.round(await sum('task_queued_seconds_sum')), 7)
  t.equal(Math.round(await sum('task_running_seconds_sum')), 3)
  for (const phase of ['queued', 'running']) t.equal(await sum(`task_${phase}_seconds_count`), 1)
})
