import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { only, watch } from '../support/sim.js'

const SHOP = {
  protocol: 'shop',
  roles: { buyer: {}, clerk: {} },
  places: { till: 1 },
  actions: { pay: { hold: 'till' } },
}
const PARKING = { protocol: 'job', places: { slot: 1 }, actions: { run: { hold: 'slot', onAbort: 'park' } } }
const FORBIDDEN = { code: 'FORBIDDEN' }

async function start() {
  const cluster = new SimCluster()
  await cluster.elected()
  const call = (promise) => cluster.await(promise)
  const root = await cluster.connect()
  const secretOf = async (name, scope) => (await call(root.admin.createToken(name, scope))).secret
  const as = async (name, scope, options) => cluster.connect({ token: await secretOf(name, scope), ...options })
  return { cluster, call, root, secretOf, as }
}

t.test('a token with prefixes and roles reaches only those', async (t) => {
  const { cluster, call, root, as } = await start()
  await call(root.createSession('other', SHOP))
  const theirs = await call(root.lock('other').acquire())
  watch(root.lock('other').acquire())
  const app = await as('app', { kind: 'client', prefixes: ['s', 'lock/k'], roles: ['buyer'] })
  await call(app.createSession('shop', SHOP))
  await call((await call(app.enroll('shop', { name: 'a', role: 'buyer' }))).action('pay').acquire())
  for (const holdable of [app.lock('s1'), app.semaphore('s2', { permits: 1 }), app.lock('k')])
    await call(holdable.fire())
  const heard = []
  app.watchSession('lock/other', (event) => heard.push(event))

  for (const attempt of [
    () => app.lock('other').acquire(),
    () => app.semaphore('x', { permits: 1 }).acquire(),
    () => app.semaphore('k', { permits: 1 }).acquire(),
    () => app.all([app.lock('s1'), app.lock('x')]).acquire(),
    () => app.action('other', 'pay').fire(),
    () => app.createSession('x', SHOP),
    () => app.enroll('other', { name: 'a', role: 'buyer' }),
    () => app.enroll('shop', { name: 'b', role: 'clerk' }),
    () => app.getSession('other'),
  ]) {
    await t.rejects(call(attempt()), FORBIDDEN, String(attempt))
  }
  t.same(
    (await call(app.listSessions())).map(({ name }) => name),
    ['shop'],
  )
  t.same([await call(app.listWaits()), (await call(root.listWaits())).length], [[], 1])
  await call(theirs.release())
  await cluster.run(100)
  t.same(heard, [])
})

t.test('only an admin touches what others hold, or the cluster itself, and a reader changes nothing', async (t) => {
  const { cluster, call, root, as } = await start()
  await call(root.createSession('job', PARKING))
  const grant = await call(root.action('job', 'run').acquire())
  await call(grant.abort())
  const { fence } = grant
  const clients = [
    await as('app', { kind: 'client' }),
    await as('r', { kind: 'read' }),
    await as('w', { kind: 'node', node: 'n9' }),
  ]
  for (const client of clients) {
    for (const attempt of [
      () => client.releaseGrant('job', { fence, as: 'finish' }),
      () => client.adopt(fence),
      () => client.closeSession('job'),
      () => client.setParams('semaphore/a', { permits: 9 }),
      () => client.admin.createToken('mine', { kind: 'admin' }),
      () => client.admin.listTokens(),
      () => client.admin.revokeToken('r'),
      () => client.admin.setLimits({ leases: 1 }),
      () => client.admin.upgrade(),
      () => client.admin.removeMember('n1'),
      () => client.admin.transferLeadership(),
      async () =>
        client.admin.addMember(await client.admin.members(), { name: 'n9', key: 'k', peer: 'a:1', endpoint: 'a:2' }),
      async () =>
        client.admin.addMember(await client.admin.members(), { name: 'n1', key: 'k', peer: 'a:1', endpoint: 'a:2' }, 1),
    ]) {
      await t.rejects(call(attempt()), { code: 'FORBIDDEN', message: /token/ }, String(attempt))
    }
  }
  const [, reader, watchdog] = clients
  t.match(await call(reader.getSession('job')), { holders: [{ fence, parked: true }] })
  for (const client of [reader, watchdog]) await t.rejects(call(client.lock('a').acquire()), FORBIDDEN)
  await t.rejects(call(reader.createSession('x', SHOP)), FORBIDDEN)
  t.same(await call(watchdog.listSessions()), [])
  await call((await as('boss', { kind: 'admin' })).releaseGrant('job', { fence, as: 'finish' }))
  t.same(cluster.reference.views.describe('job').holders, [])
})

t.test("an owner belongs to its token's name", async (t) => {
  const { call, as } = await start()
  const [old, renewed, stranger] = [
    await as('a', { kind: 'client' }),
    await as('a', { kind: 'client' }),
    await as('b', { kind: 'client' }),
  ]
  const grant = await call(old.lock('x').acquire({ owner: 'me' }))
  t.equal(await call(stranger.lock('x').tryAcquire({ owner: 'me' })), undefined)
  t.equal(grant.signal.aborted, false)
  t.equal((await call(renewed.lock('x').acquire({ owner: 'me' }))).fence, grant.fence)
})

t.test('revoking tells the holder at once, and its lock moves on only when its lease has run out', async (t) => {
  const { cluster, call, root, secretOf } = await start()
  const token = await secretOf('app', { kind: 'client' })
  const app = await cluster.connect({ token, ttl: '8s' })
  const grant = await call(app.lock('x').acquire())
  const next = watch(root.lock('x').acquire())
  await call(root.admin.revokeToken('app'))
  await cluster.run(1000)
  t.match([grant.signal.reason, next.state], [FORBIDDEN, 'pending'])
  await t.rejects(call(app.lock('y').acquire()), FORBIDDEN)
  await t.rejects(cluster.connect({ token }), { code: 'FORBIDDEN', message: /unknown, or has been revoked/ })
  await cluster.until(() => next.state === 'resolved', 9000)
})

t.test('a node that has not heard of a revocation cannot renew for its token', async (t) => {
  const { cluster, call, root, secretOf } = await start()
  const [behind] = cluster.followers
  const app = await cluster.connect(only(behind, { token: await secretOf('app', { kind: 'client' }), ttl: '2s' }))
  await call(app.lock('x').acquire())
  cluster.network.cut(({ to, message }) => to === behind.id && message.entries?.length > 0)
  await call(root.admin.revokeToken('app'))
  const revokedAt = cluster.now
  await call(root.lock('x').acquire())
  t.ok(cluster.now - revokedAt <= 2100, `${cluster.now - revokedAt} simulated ms`)
})

t.test('a node that lags admits a new token once it has caught up', async (t) => {
  const { cluster, secretOf } = await start()
  const [behind] = cluster.followers
  const mend = cluster.network.cut(({ to, message }) => to === behind.id && message.entries?.length > 0)
  const token = await secretOf('app', { kind: 'client' })
  cluster.eventLoop.schedule(300, mend)
  await t.resolves(cluster.connect(only(behind, { token })))
})

t.test('no secret is in the log or the state, and the last admin token stays', async (t) => {
  const { cluster, call, secretOf } = await start()
  const token = await secretOf('boss', { kind: 'admin' })
  const host = cluster.newHost()
  const keys = t.capture(host, 'newKey', host.newKey)
  const boss = await cluster.connect({ token }, host)
  await call(boss.lock('x').acquire())
  const { log } = cluster.leader.replica.raft
  const logged = JSON.stringify(log.slice(log.base.index + 1, Infinity))
  t.match(logged, 'create-token')
  for (const secret of [token, keys()[0].returned]) t.notMatch(logged, secret)
  t.match(await call(boss.admin.listTokens()), [{ name: 'boss', secret: undefined, digest: undefined }])
  await t.rejects(call(boss.admin.revokeToken('boss')), { code: 'FORBIDDEN', message: /no admin token would be left/ })
  await t.rejects(call(boss.admin.revokeToken('nobody')), { code: 'NOT_FOUND' })
  await call(boss.admin.createToken('heir', { kind: 'admin' }))
  await t.resolves(call(boss.admin.revokeToken('boss')), 'it hears the reply before its connection closes')
})
