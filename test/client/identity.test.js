// The names of clients, and the dates of waits and grants.
import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { cutPower, restartAll, watch } from '../support/sim.js'

const HOUR = 3_600_000

async function setUp(options) {
  const clock = { offset: Date.parse('2030-01-31T09:00:00Z') }
  const now = () => Math.floor(clock.offset + cluster.now)
  const cluster = new SimCluster({ wallClock: now, ...options })
  await cluster.elected()
  const [ann, bob] = [await cluster.connect({ name: 'ann:1' }), await cluster.connect({ name: 'bob:2' })]
  const call = (promise) => cluster.await(promise)
  const isNow = (since) => Math.abs(Date.parse(since) - now()) < 200
  return { cluster, clock, ann, bob, call, isNow }
}

t.test('views, events and errors name the client and the date, and a grant says how long it waited', async (t) => {
  const { cluster, ann, bob, call, isNow } = await setUp()
  const events = []
  bob.watchSession('lock/a', (event) => events.push(event))
  const held = await call(ann.lock('a').acquire())
  const [{ client, since }] = (await call(bob.getSession('lock/a'))).holders
  t.same([client, isNow(since), held.waited], ['ann:1', true, 0])
  t.has(
    events.find(({ type }) => type === 'started'),
    { client, since },
  )
  const blockedBy = `"lock/a" is held by client "ann:1" (fence ${held.fence}, since ${since})`
  await t.rejects(call(bob.lock('a').acquire({ timeout: 100 })), { code: 'TIMEOUT', message: blockedBy })

  const next = watch(bob.lock('a').acquire())
  await cluster.run(50)
  const [wait] = await call(ann.listWaits())
  t.has(wait, { client: 'bob:2', blockedBy, blockers: [{ client, since }] })
  t.ok(isNow(wait.since))
  await cluster.run(3000)
  await call(held.release())
  await cluster.run(50)
  const [holder] = (await call(ann.getSession('lock/a'))).holders
  t.equal(holder.waitedMs, Date.parse(holder.since) - Date.parse(wait.since))
  for (const waited of [holder.waitedMs, next.value.waited]) t.equal(Math.round(waited / 1000), 3)
  cluster.checkHashes()
})

t.test('an outage moves no earlier date, and the first grant after it has the right one', async (t) => {
  const { cluster, clock, ann, bob, call, isNow } = await setUp()
  await call(ann.lock('before').acquire())
  const [before] = await call(ann.listLimits())
  cutPower(cluster)
  clock.offset += 5 * HOUR
  const asked = bob.lock('after').acquire()
  restartAll(cluster)
  await call(asked)
  const [first, second] = await call(bob.listLimits())
  t.same(first, before)
  t.ok(isNow(second.holder.since))
})

t.test('a parked or owned grant keeps its client and its date after its lease has ended', async (t) => {
  const { cluster, ann, bob, call } = await setUp()
  const actions = { park: { hold: 'free', onAbort: 'park' }, own: { hold: 'free' } }
  await call(bob.createSession('s', { protocol: 'p', places: { free: 2 }, actions }))
  const host = cluster.newHost()
  const doomed = await cluster.connect({ name: 'doomed:3', ttl: 1000 }, host)
  await call(doomed.action('s', 'park').acquire())
  await call(doomed.action('s', 'own').acquire({ owner: 'o' }))
  const holders = async () => (await call(bob.getSession('s'))).holders
  const [parked, owned] = (await holders()).map(({ since }) => ({ client: 'doomed:3', since, lease: null }))
  host.crash()
  await cluster.run(3000)
  t.has(await holders(), [{ ...parked, parked: true }, owned])
  await call(ann.action('s', 'own').acquire({ owner: 'o' }))
  t.has((await holders())[1], { client: 'ann:1', since: owned.since })
})

t.test('a revoked grant says what it waits for, and until when', async (t) => {
  const { ann, bob, call } = await setUp()
  await call(bob.createSession('s', { protocol: 'p', places: { free: 1 }, actions: { work: { hold: 'free' } } }))
  await call(ann.action('s', 'work').acquire())
  const holder = async () => (await call(bob.getSession('s'))).holders[0]
  t.has(await holder(), { revoked: false, revokedWaitsFor: null, revokedUntil: null })
  await call(bob.closeSession('s'))
  const { revokedWaitsFor, revokedUntil, since } = await holder()
  t.equal(revokedWaitsFor, 'its holder to confirm that it has stopped')
  t.equal(Math.round((Date.parse(revokedUntil) - Date.parse(since)) / 1000), 10)
})

t.test('a named client works on cluster version 1, where nothing has a name or a date', async (t) => {
  const { cluster, ann, call, isNow } = await setUp({ version: 1 })
  await call(ann.lock('a').acquire())
  t.has((await call(ann.getSession('lock/a'))).holders, [{ client: null, since: null, waitedMs: null }])
  await call(ann.admin.upgrade())
  const later = await cluster.connect({ name: 'later:4' })
  await call(later.lock('b').acquire())
  const [old, { holder }] = await call(ann.listLimits())
  t.same([old.holder.since, holder.client, isNow(holder.since)], [null, 'later:4', true])
})

t.test('a name that is empty, too long or not text is refused', async (t) => {
  const { cluster } = await setUp()
  for (const name of ['', 'x'.repeat(129), 7])
    await t.rejects(cluster.connect({ name }), { code: 'INVALID', message: /^name: / })
})
