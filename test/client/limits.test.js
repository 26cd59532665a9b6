import { readFile } from 'node:fs/promises'
import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { DEFAULT_LIMITS } from '#src/api/limits.js'
import { COUNTER, only, watch } from '../support/sim.js'

async function start(limits) {
  const cluster = new SimCluster({ restores: 1 })
  await cluster.elected()
  const call = (promise) => cluster.await(promise)
  const client = await cluster.connect()
  await call(client.admin.setLimits(limits))
  const refuses = (t, promise, message) => t.rejects(call(promise), { code: 'LIMIT', message })
  return { cluster, call, client, refuses }
}

t.test('sessions and waiters stop at their limits, and room that is given back can be used', async (t) => {
  const { cluster, call, client, refuses } = await start({ sessions: 2, waiters: 1 })
  await call(client.createSession('counter', COUNTER))
  const grant = await call(client.lock('a').acquire())
  await refuses(t, client.lock('b').acquire(), /2 sessions/)
  await refuses(t, client.createSession('other', COUNTER), /2 sessions/)
  await call(client.createSession('counter', COUNTER))
  const first = watch(client.lock('a').acquire())
  await refuses(t, client.lock('a').acquire(), /1 waiters/)
  t.equal(await call(client.lock('a').tryAcquire()), undefined)
  await call(client.action('counter', 'add').fire())
  await call(grant.release())
  await cluster.until(() => first.value)
  const second = watch(client.lock('a').acquire())
  await cluster.run(100)
  t.equal(second.state, 'pending')
  await call(client.admin.setLimits({ sessions: null }))
  t.same(await call(client.admin.limits()), { ...DEFAULT_LIMITS, waiters: 1 })
  await t.resolves(call(client.lock('b').acquire()))
})

t.test('leases, connections and the requests of a lease stop at their limits, but an admin gets in', async (t) => {
  const { cluster, call, client, refuses } = await start({ leases: 1, connections: 1, requestsPerLease: 1 })
  const { secret } = await call(client.admin.createToken('boss', { kind: 'admin' }))
  await call(client.lock('a').acquire())
  await refuses(t, client.lock('b').acquire(), /at most 1 waits and grants/)
  const began = cluster.now
  await t.rejects(cluster.connect(only(cluster.leader)), { code: 'LIMIT', message: /1 connections/ })
  await refuses(t, (await cluster.connect(only(cluster.followers[0]))).lock('b').acquire(), /1 leases/)
  t.ok(cluster.now - began < 200, 'neither was tried again')
  const boss = await cluster.connect(only(cluster.leader, { token: secret }))
  await t.resolves(call(boss.admin.setLimits({ leases: null })))
})

t.test('sizes can be lowered, and the library keeps its frames within them', async (t) => {
  const lowest = { frameBytes: 65_536, frameDepth: 8, nameLength: 200, protocolBytes: 1024, protocolItems: 2 }
  const { call, client, refuses } = await start(lowest)
  const long = 'é'.repeat(200)
  await refuses(t, client.lock(`${long}x`).acquire(), /at most 200 characters/)
  await refuses(t, client.lock('a').acquire({ label: `${long}x` }), /at most 200 characters/)
  await refuses(t, client.createSession('s', { ...COUNTER, places: { total: 0, b: 0, c: 0 } }), /at most 2 places/)
  await refuses(
    t,
    client.createSession('s', { ...COUNTER, params: { text: 'x'.repeat(1024) } }),
    /larger than 1024 bytes/,
  )
  await refuses(t, client.createSession('s', `#${'x'.repeat(70_000)}\n`), /the call is larger/)
  const many = Array.from({ length: 300 }, (_, at) => client.semaphore(long.slice(3) + at, { permits: 2 }).fire())
  await t.resolves(call(Promise.all(many)))
  await call(client.admin.createToken('deep', { kind: 'client', prefixes: ['a'] }))
  for (const bad of [{ frameBytes: 2 ** 21 }, { waiters: 0 }, { waiter: 1 }]) {
    await t.rejects(call(client.admin.setLimits(bad)), { code: 'INVALID' })
  }
})

t.test('a protocol with too many places is refused as past a limit', async (t) => {
  const { client, refuses } = await start({})
  const places = Object.fromEntries(Array.from({ length: 1001 }, (_, at) => [`p${at}`, 0]))
  await refuses(t, client.createSession('s', { ...COUNTER, places }), /at most 1000 entries/)
})

t.test('the page of limits names each one that can be set', async (t) => {
  const rows = [...(await readFile('docs/limits.md', 'utf8')).matchAll(/^\| `(\w+)`/gm)].map(([, name]) => name)
  t.same(rows, Object.keys(DEFAULT_LIMITS))
})
