import { readFile } from 'node:fs/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { never, startKit, watch } from '../support/test-kit.js'

async function startRun(client, tasks, handlers) {
  await client.deployWorkflow({ workflow: 'w', tasks })
  if (handlers) await client.work(handlers, { onError: () => undefined })
  return client.startRun('w')
}

t.test('a live client keeps its grants for years, and skips the renewals', async (t) => {
  const { cluster, client } = await startKit(t)
  const holder = await cluster.connect({ ttl: '1s' })
  const grant = await holder.lock('a').acquire()
  const waiting = watch(client.lock('a').acquire())
  const applied = async () => (await client.status()).nodes[0].applied
  const before = await applied()
  await cluster.advance('3653d')
  t.ok((await applied()) - before < 20, 'only a few entries are logged')
  t.same([grant.signal.aborted, waiting], [false, {}])
  t.equal(await grant.release(), true)
  await cluster.advance(0)
  t.equal(waiting.value.waited, 3653 * 86_400_000)
})

t.test('handlers that do real work finish before the clock moves on', async (t) => {
  const { cluster, client } = await startKit(t, { now: 0 })
  const hours = []
  async function poll() {
    await sleep(2)
    await readFile('package.json')
    hours.push(cluster.now() / 3_600_000)
  }
  await startRun(client, { rest: { sleep: '1h' }, poll: { after: 'rest', until: 'false', every: '1h' } }, { poll })
  await cluster.advance('3d')
  t.same(
    hours,
    Array.from({ length: 72 }, (_, hour) => hour + 1),
  )
})

t.test('a rate refills, for work under a grant and for a handler that waits for it', async (t) => {
  // If the clock waited for a handler that is itself waiting for the clock, this test would not end.
  const { cluster, client } = await startKit(t, { now: 0, handlerTimeout: '1h' })
  const rate = client.rate('api', { limit: 2, per: '1m' })
  const minutes = []
  const call = () => rate.run(() => sleep(2).then(() => minutes.push(cluster.now() / 60_000)))
  const run = await startRun(client, { calls: {} }, { calls: () => call().then(call).then(call).then(call).then(call) })
  await cluster.advance('1h')
  t.same(minutes, [0, 0, 1, 1, 2])
  t.equal((await run.result()).status, 'done')
})

t.test('a handler that never ends meets its timeout, and is retried after the backoff', async (t) => {
  const { cluster, client } = await startKit(t, { now: 0, handlerTimeout: 20 })
  const events = []
  function hang({ signal, attempt }) {
    events.push(`attempt ${attempt} at ${cluster.now() / 1000}`)
    signal.addEventListener('abort', () => events.push(`aborted at ${cluster.now() / 1000}`))
    return never()
  }
  await startRun(client, { hang: { timeout: '10m', retry: { attempts: 2, backoff: '30s' } } }, { hang })
  await cluster.advance('1d')
  t.same(events, ['attempt 1 at 0', 'aborted at 600', 'attempt 2 at 630', 'aborted at 1230'])
  t.equal((await client.incidents()).length, 1)
})

t.test('the timeouts of calls pass exactly', async (t) => {
  const { cluster, client } = await startKit(t)
  await client.lock('a').acquire()
  await t.rejects(client.lock('a').acquire({ timeout: 0 }), { code: 'TIMEOUT' })
  const run = await startRun(client, { wait: { waitFor: 'go' } })
  const calls = [client.lock('a').acquire({ timeout: '2h' }), run.result({ timeout: '2h' })].map(watch)
  await cluster.advance(7_199_999)
  t.same(calls, [{}, {}])
  await cluster.advance(1)
  t.same(
    calls.map(({ error }) => error?.code),
    ['TIMEOUT', 'TIMEOUT'],
  )
})

t.test('schedules tick, and a sleep ends at its date', async (t) => {
  const { cluster, client } = await startKit(t, { now: '2030-03-29T12:00Z' })
  const times = []
  const note = ({ schedule }) => void times.push(`${schedule?.name} ${new Date(cluster.now()).toISOString()}`)
  await startRun(client, { rest: { sleep: { until: '2030-03-30T00:00:01Z' } }, note: { after: 'rest' } }, { note })
  await client.deployWorkflow({ workflow: 'report', tasks: { note: {} } })
  await client.createSchedule({ name: 'b', workflow: 'report', cron: '0 9 * * *', timezone: 'Europe/Berlin' })
  await client.createSchedule({ name: 'a', workflow: 'report', every: '1d' })
  await cluster.advance('2d')
  t.same(times, [
    'a 2030-03-30T00:00:00.000Z',
    'undefined 2030-03-30T00:00:01.000Z',
    'b 2030-03-30T08:00:00.000Z',
    'a 2030-03-31T00:00:00.000Z',
    'b 2030-03-31T07:00:00.000Z',
  ])
})

t.test('views and the history follow the clock', async (t) => {
  const { cluster, client } = await startKit(t, { now: new Date('2040-01-01T00:00Z') })
  await client.lock('early').run(() => undefined)
  await cluster.advance('3d')
  await client.lock('late').run(async () => {
    const { holders } = await client.getSession('lock/late')
    t.match(holders, [{ since: '2040-01-04T00:00:00', client: 'client-1' }])
  })
  const sessionsSince = async (since) =>
    new Set((await client.history({ since })).records.flatMap(({ sessions }) => sessions))
  t.same(await sessionsSince('1d'), new Set(['lock/late']))
  t.same(await sessionsSince('4d'), new Set(['lock/late', 'lock/early']))
})

t.test('a handler can move the clock itself, to stand for slow work', async (t) => {
  const { cluster, client } = await startKit(t, { now: 0, handlerTimeout: '1h' })
  const slow = () => client.lock('a').run(() => cluster.advance('2h').then(cluster.now))
  const run = await startRun(client, { slow: {} }, { slow })
  await cluster.advance('1d')
  t.same([(await run.result()).output.slow, cluster.now()], [7_200_000, 86_400_000])
})

t.test("a group's message is retried after its backoff", async (t) => {
  const { cluster, client } = await startKit(t, { now: 0 })
  await client.createGroup({ group: 'g', topics: ['t'], backoff: '10s' })
  const times = []
  async function handle() {
    await sleep(2)
    throw new Error(`attempt ${times.push(cluster.now())}`)
  }
  await client.joinGroup('g', { handle, onError: () => undefined })
  await client.publish('t', 1)
  await cluster.advance('1h')
  t.same(times, [0, 10_000, 30_000])
})

t.test('advance rejects if a loop keeps the cluster busy', async (t) => {
  const { cluster, client } = await startKit(t, { busyTimeout: 50 })
  const loop = async () => {
    for (;;) await client.lock('a').run(() => undefined)
  }
  watch(loop())
  await t.rejects(cluster.advance('1s'), { code: 'TIMEOUT', message: /keep the cluster busy/ })
})
