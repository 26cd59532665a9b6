import t from 'tap'
import { PAGE_LIMITS } from '#src/api/lists.js'
import { meter, MIB, MAX_PER_TURN, rawClients, setUpReads, times, ignoreRejection } from '../support/reads.js'
import { watch } from '../support/sim.js'

async function queueBehindLongLabels({ cluster, client, all }, waiters) {
  const gpu = client.semaphore('gpu', { permits: 16 })
  await all(16, (at) => gpu.acquire({ label: `${at}`.padEnd(1024, '.') }))
  times(waiters, (at) => ignoreRejection(gpu.acquire({ label: `w${at}` })))
  await cluster.until(() => cluster.reference.counts.waiters === waiters)
}

t.test('the library gets everything in pages, and a query for all at once is answered or refused', async (t) => {
  const parts = await setUpReads()
  const { cluster, client, call } = parts
  await queueBehindLongLabels(parts, 1100)
  const figures = meter(cluster)
  const { views } = cluster.reference
  const waits = await call(client.listWaits())
  t.ok(JSON.stringify(waits) === JSON.stringify(views.waits()), 'every wait, with all its blockers')
  t.ok(figures.total < 2 * MIB, `${figures.total} characters`)
  const whole = JSON.stringify(views.describe('semaphore/gpu'))
  t.ok(JSON.stringify(await call(client.getSession('semaphore/gpu'))) === whole)
  t.ok(figures.mostAtOnce < MAX_PER_TURN, `${figures.mostAtOnce} characters in one turn`)
  t.match(await call(client.getSession('semaphore/gpu', { holders: 0, waiters: 2 })), {
    holders: { length: 0 },
    waiters: { length: 2, 0: { label: 'w0' } },
    counts: { holders: 16, waiters: 1100, actions: { acquire: { running: 16, parked: 0 } } },
  })
  t.match(await call(client.listWaits({ label: 'w1034' })), { length: 1, 0: { blockers: { length: 16 } } })

  const [raw] = await rawClients(cluster, 1)
  t.ok(JSON.stringify(await raw.ask({ type: 'session', name: 'semaphore/gpu' })) === whole)
  t.match(await raw.ask({ type: 'waits' }), { code: 'LIMIT', message: /"waits" is longer than 16 MiB/ })
  t.match(await raw.ask({ type: 'sessions' }), [{ name: 'semaphore/gpu', waiters: 1100 }])
})

t.test('a list that is read through a failover has each item once', async (t) => {
  const { cluster, client, call, all } = await setUpReads({ size: 3 })
  await all(1200, (at) => client.lock(`job-${at}`).acquire())
  const figures = meter(cluster)
  const reading = watch(client.listSessions())
  await cluster.until(() => figures.answers > 0)
  cluster.leader.crash()
  await call(reading.settled)
  t.same([figures.answers, reading.value.length, new Set(reading.value.map(({ name }) => name)).size], [1, 1200, 1200])
})

t.test('a filter that matches only the last of many gives a caller without cursors no empty answer', async (t) => {
  const { cluster, client, all } = await setUpReads()
  await all(PAGE_LIMITS.scanned + 10, (at) => client.lock(at === 0 ? 'wanted' : `job-${at}`).acquire())
  const [raw] = await rawClients(cluster, 1)
  t.match(await raw.ask({ type: 'sessions', contains: 'wanted', limit: 1 }), { length: 1, 0: { name: 'lock/wanted' } })
})

t.test('reads that are confirmed together are spread over turns, and their callers take turns', async (t) => {
  const parts = await setUpReads()
  const { cluster } = parts
  await queueBehindLongLabels(parts, 200)
  const [greedy, modest] = await rawClients(cluster, 2)
  const figures = meter(cluster)
  greedy.send(...times(100, (id) => ({ type: 'query', id, query: { type: 'session', name: 'semaphore/gpu' } })))
  await modest.ask({ type: 'sessions' })
  t.ok(greedy.heard.length < 30, `it waited for ${greedy.heard.length} of the other's 100 reads`)
  await cluster.until(() => greedy.of('answer').length === 100)
  t.ok(figures.total > 10 * MIB && figures.mostAtOnce < MAX_PER_TURN, JSON.stringify(figures))
})

t.test('nothing is computed for a client that is not reading, and it holds up nobody', async (t) => {
  const parts = await setUpReads()
  const { cluster } = parts
  await queueBehindLongLabels(parts, 40)
  const [slow, other] = await rawClients(cluster, 2)
  const figures = meter(cluster)
  slow.send(...times(5, (id) => ({ type: 'query', id, query: { type: 'waits' } })))
  await cluster.until(() => figures.answers === 1)
  slow.unsent = MIB
  t.equal((await other.ask({ type: 'waits' })).length, 40)
  t.ok(slow.of('answer').length <= 2)
  slow.unsent = 0
  slow.handler.sent()
  await cluster.until(() => slow.of('answer').length === 5)
})

t.test('an error in a page, a picture or a callback stops no node', async (t) => {
  const { cluster, client, call } = await setUpReads()
  const { replica, log } = cluster.leader
  const broken = () => {
    throw new RangeError('Invalid string length')
  }
  const [raw] = await rawClients(cluster, 1)
  Object.assign(replica.machine.views, { listWaits: broken, listPicture: broken })
  await t.rejects(call(client.listWaits()), { code: 'UNAVAILABLE' })
  t.match(await raw.ask({ type: 'waits' }), { code: 'UNAVAILABLE' })
  raw.send({ type: 'watch', session: 'lock/a', since: 0 })
  replica.read(broken)
  await call(client.lock('a').acquire())
  t.match(raw.heard.at(-1), { type: 'error', error: { code: 'UNAVAILABLE' } })
  t.equal(log.filter((line) => line === 'could not serve a read').length, 2)
  t.equal(cluster.leader.replica, replica)
})
