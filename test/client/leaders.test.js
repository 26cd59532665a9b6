import t from 'tap'
import { twoClients } from '../support/clients.js'
import { cutPower, watch } from '../support/sim.js'

t.test('an election tells who leads, with the value that the candidate gave', async (t) => {
  const { cluster, one, two, call } = await twoClients()
  const leader = () => call(two.election('e').leader())
  t.equal(await leader(), undefined)
  const grant = await call(one.election('e').acquire({ value: { url: 'http://one' } }))
  const seen = watch(two.election('e').lead(() => two.election('e').leader(), { value: 0 }))
  const [{ client, since }] = (await call(two.getSession('election/e'))).holders
  t.same(await leader(), { value: { url: 'http://one' }, fence: grant.fence, client, since })
  await call(grant.release())
  await cluster.run(100)
  t.has(seen.value, { value: 0, fence: grant.fence + 1 })
  await call(one.election('e').acquire())
  t.has(await leader(), { value: null, fence: grant.fence + 2 })
})

t.test('a value that cannot be reported faithfully is refused', async (t) => {
  const { one, two, call } = await twoClients()
  const campaign = (client, options) => call(client.election('e').acquire(options))
  await t.rejects(campaign(one, { value: 'x'.repeat(4095) }), { code: 'LIMIT', message: /4096 bytes/ })
  await t.rejects(campaign(one, { value: new Map() }), { code: 'INVALID', message: /JSON/ })
  await t.rejects(call(one.lock('l').acquire({ value: 1 })), {
    code: 'INVALID',
    message: /only a request for an election/,
  })
  const { fence } = await campaign(one, { owner: 'o', value: 1 })
  await t.rejects(campaign(two, { owner: 'o', value: 2 }), { code: 'INVALID', message: /another value/ })
  await campaign(two, { owner: 'o', value: 1 })
  t.has(await call(one.election('e').leader()), { value: 1, fence })
})

t.test('an observer follows the leader through a failover and an outage, until it is stopped', async (t) => {
  const { cluster, one, call } = await twoClients()
  const host = cluster.newHost()
  const observer = await cluster.connect({ retryFor: '1s' }, host)
  const seen = []
  const stop = observer.election('e').observe((leader) => seen.push(leader?.value))
  await cluster.run(100)
  const first = await call(one.election('e').acquire({ value: 'first' }))
  await cluster.run(100)
  cluster.leader.crash()
  const second = one.election('e').acquire({ value: 'second' })
  await call(first.release())
  await cluster.run(2000)
  t.same(seen, [undefined, 'first', 'second'])

  // The observer hears of the change, and then none of its reads is answered for longer than `retryFor`.
  host.drops = ({ text }) => text.includes('"type":"leader"')
  await call((await second).release())
  await cluster.run(5000)
  host.drops = () => false
  await cluster.run(5000)
  t.same(seen, [undefined, 'first', 'second', undefined])

  stop()
  await call(one.election('e').acquire({ value: 'third' }))
  await cluster.run(100)
  t.equal(seen.length, 4)
})

t.test('a cluster at version 1, and a token that does not cover the election, are refused', async (t) => {
  const { cluster, one, call } = await twoClients(undefined, { version: 1 })
  const needsUpgrade = { code: 'INVALID', message: /petrel upgrade/ }
  await t.rejects(call(one.election('e').acquire({ value: 1 })), needsUpgrade)
  await t.rejects(call(one.election('e').leader()), needsUpgrade)
  await call(one.admin.upgrade())
  const { secret } = await call(one.admin.createToken('app', { kind: 'client', prefixes: ['election/mine'] }))
  const app = await cluster.connect({ token: secret })
  t.equal(await call(app.election('mine').leader()), undefined)
  const refusal = new Promise((onError) => app.election('e').observe(t.fail, { onError }))
  t.match(await call(refusal), { code: 'FORBIDDEN' })
})

t.test('a signal or a timeout ends a wait while an outage delays the checks that come before it', async (t) => {
  const { cluster, one } = await twoClients(undefined, { version: 1 })
  cutPower(cluster)
  const reason = new Error('no longer wanted')
  // A value makes the client ask for the cluster's version, and an odd name makes it ask whether that name exists.
  const waits = {
    lead: (options) => one.election('e').lead(t.fail, { value: 1, ...options }),
    acquire: (options) => one.election('e').acquire({ value: 1, ...options }),
    'an odd name': (options) => one.lock('😀'.slice(0, 1)).acquire(options),
  }
  for (const [name, wait] of Object.entries(waits)) {
    const controller = new AbortController()
    const early = watch(wait({ signal: AbortSignal.abort(reason) }))
    const late = watch(wait({ signal: controller.signal }))
    const timed = watch(wait({ timeout: 100 }))
    await cluster.run(100)
    t.equal(early.error, reason, `${name}, with a signal that has aborted already`)
    t.equal(late.state, 'pending')
    controller.abort(reason)
    await cluster.run(1)
    t.equal(late.error, reason, name)
    await cluster.run(2000)
    t.equal(timed.code, 'UNAVAILABLE', `${name}, with a timeout`)
  }
})
