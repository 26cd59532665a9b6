import { getEventListeners } from 'node:events'
import t from 'tap'
import { Prng } from '#chaos/random.js'
import { twoClients } from '../support/clients.js'
import { watch } from '../support/sim.js'

const tokens = (client, cost) => client.rate('tokens', { limit: 10, per: '1s', cost })
const availableIn = (cluster) => cluster.reference.views.describe('rate/tokens').marking.available

/** Counts the operations of one type that a host sends. */
function countSent(host, type) {
  const sent = { count: 0 }
  host.drops = ({ toClient, text }) => void (sent.count += toClient ? 0 : text.split(`"type":"${type}"`).length - 1)
  return sent
}

t.test('a charge is sent with the release, and also when the work throws', async (t) => {
  const { cluster, one, call } = await twoClients()
  const charged = (cost, work) => call(one.all([one.lock('a'), tokens(one, cost)]).run(work))
  await charged(5, ({ charge }) => [charge('tokens', 9), charge('tokens', 2)])
  t.equal(availableIn(cluster), 8)
  const fails = (grant) => {
    grant.charge('tokens', 11)
    throw new Error('no reply')
  }
  await t.rejects(charged(1, fails), /no reply/)
  t.equal(availableIn(cluster), -3)
})

t.test('bad figures and bad charges get errors that name the cause', async (t) => {
  const { one, call } = await twoClients()
  const refuses = (promise, message) => t.rejects(call(promise), { code: 'INVALID', message })
  const rate = (options) => one.rate('r', { limit: 5, per: '1s', ...options })
  await refuses(rate({ limit: 0 }).fire(), /^limit: expected a whole number from 1/)
  await refuses(rate({ cost: -1 }).fire(), /^cost: expected a whole number from 1/)
  await refuses(rate({ per: 0 }).fire(), /^per: expected .*from 1ms to 366d, not "0"/)
  await refuses(rate({ window: 1 }).fire(), /unknown option "window"/)
  await refuses(rate({ cost: 6 }).fire(), /6.*5|5.*6/)
  await refuses(rate().pause('soon'), /^pause: expected/)
  await refuses(rate().fire({ priority: 1.5 }), /^priority: expected a whole number from -1000000 to 1000000, not 1.5$/)
  await refuses(rate().fire({ priority: '1' }), /^priority: expected a whole number from .*, not "1"$/)
  for (const weight of [0, -1, 1.5, 1001])
    await refuses(rate().fire({ fair: { key: 'k', weight } }), /^fair: .*weight.* from 1 to 1000/)
  await refuses(one.setQuota('rate/r', { limit: 0 }), /limit: expected a whole number from 1 to \d+, not 0$/)
  const grant = await call(rate().acquire())
  await refuses(rate({ limit: 6 }).fire(), /limit/)
  t.throws(() => grant.charge('other', 1), { code: 'INVALID', message: /did not spend from the rate "other".*"r"/ })
  t.throws(() => grant.charge('r', -1), {
    code: 'INVALID',
    message: /cost: expected a whole number from 0 to \d+, not -1/,
  })
  t.ok(await call(grant.release()))
  t.throws(() => grant.charge('r', 1), { code: 'INVALID', message: /has ended/ })
})

t.test('a cluster of version 1 refuses a rate, and the client goes on', async (t) => {
  const { one, call } = await twoClients(undefined, { version: 1 })
  await t.rejects(call(tokens(one).fire()), { code: 'INVALID', message: /petrel upgrade/ })
  await t.rejects(call(one.rate('tokens').pause('1s')), { code: 'INVALID', message: /petrel upgrade/ })
  t.ok(await call(one.lock('a').fire()))
})

t.test('many requests share one listener on their signal, and leave none behind', async (t) => {
  const { cluster, one, call } = await twoClients()
  const controller = new AbortController()
  const { signal } = controller
  const listeners = () => getEventListeners(signal, 'abort').length
  await call(tokens(one).fire({ signal }))
  t.equal(listeners(), 0)
  const requests = Array.from({ length: 30 }, () => watch(tokens(one).fire({ signal })))
  await cluster.run(100)
  t.equal(listeners(), 1)
  controller.abort()
  await cluster.run(100)
  t.same(
    requests.map(({ state }) => state),
    [...Array(9).fill('resolved'), ...Array(21).fill('rejected')],
  )
  t.equal(listeners(), 0)
})

t.test('a pause makes every client wait', async (t) => {
  const { cluster, one, two, call } = await twoClients()
  await call(one.rate('tokens').pause('3s'))
  const spending = watch(tokens(two).fire())
  await cluster.run(2900)
  t.equal(spending.state, 'pending')
  await cluster.run(300)
  t.equal(spending.state, 'resolved')
})

t.test('grants that are on time are never refreshed', async (t) => {
  const { host, one, call } = await twoClients()
  await call(one.lock('opens the lease').fire())
  const refreshes = countSent(host, 'refresh')
  await call(Promise.all(Array.from({ length: 50 }, () => tokens(one).run(() => undefined))))
  t.equal(refreshes.count, 0)
})

/** Each of these keeps the first client from hearing of a grant, and returns a function that ends the delay. */
const DELAYS = {
  'a blocked event loop': ({ host }) => (host.clock.pause(), () => host.clock.resume()),
  'a stalled socket': ({ host }) => host.block((_node, toClient) => toClient),
  'a lost announcement': ({ host }) => {
    host.drops = ({ toClient }) => toClient
    return () => ((host.drops = () => false), host.resetConnections())
  },
  'a frozen leader': ({ cluster: { leader } }) => (leader.run.process.pause(), () => leader.run.process.resume()),
}

for (const [name, delay] of Object.entries(DELAYS)) {
  t.test(`work never begins within 0.95 of a period of other work, despite ${name}`, async (t) => {
    for (const [method, delayMs] of [
      ['acquire', 600],
      ['acquire', 1600],
      ['fire', 600],
    ]) {
      const setting = await twoClients()
      const { cluster, one, two, call } = setting
      const begun = []
      async function begin(client) {
        await tokens(client, 10)[method]()
        begun.push({ client, at: cluster.now })
      }
      await call(begin(two))
      const first = begin(one)
      await cluster.run(100)
      const second = begin(two)
      // The delay begins when the leader has made the next entry, which grants the first client's request.
      await cluster.run(700)
      const { log } = cluster.leader.replica.raft
      const { index } = log.last
      await cluster.until(() => log.last.index > index)
      const undo = delay(setting)
      await cluster.run(delayMs)
      undo()
      await call(Promise.all([first, second]))
      const gaps = begun.slice(1).map(({ at }, before) => at - begun[before].at)
      t.ok(Math.min(...gaps) >= 950, `${method} after ${delayMs} ms: ${gaps.join(', ')}`)
      if (method === 'acquire' && delayMs < 1000) t.equal(begun[1].client, one, 'the request has kept its turn')
    }
  })
}

t.test('a late grant respects a pause, a timeout and a try, and leaves nothing held', async (t) => {
  const { cluster, host, one, two, call } = await twoClients()
  await call(tokens(one).fire())
  const withLock = (name) => one.all([one.lock(name), tokens(one)])
  const undo = host.block((_node, toClient) => toClient)
  const calls = [withLock('a').tryAcquire(), withLock('b').acquire({ timeout: '1s' }), withLock('c').acquire()].map(
    watch,
  )
  await cluster.run(200)
  await call(two.rate('tokens').pause('2s'))
  undo()
  await cluster.run(1500)
  t.match(calls, [{ state: 'resolved', value: undefined }, { code: 'TIMEOUT' }, { state: 'pending' }])
  t.ok(await call(two.all(['a', 'b', 'c'].map((name) => two.lock(name))).fire()))
  await cluster.run(700)
  t.ok(await call(calls[2].value.release()))
  cluster.checkHashes()
})

t.test('a period that is shorter than a round trip still lets requests through', async (t) => {
  const { one, call } = await twoClients()
  const brief = one.rate('brief', { limit: 1, per: 1 })
  t.equal((await call(Promise.all([brief.run(() => 1), brief.run(() => 2), brief.fire()]))).length, 3)
})

t.test('fair keys keep to the limit while their clients stall at random', async (t) => {
  const { cluster, call } = await twoClients()
  const prng = new Prng(1)
  const hosts = [1, 2, 3].map(() => cluster.newHost())
  const begun = []
  const jobs = []
  for (const host of hosts) {
    const client = await cluster.connect({}, host)
    const limits = client.all([client.semaphore('jobs', { permits: 8 }), client.rate('r', { limit: 5, per: 400 })])
    for (const fair of Array(8).fill(['paid', 'free', undefined]).flat())
      jobs.push(limits.run(() => begun.push(cluster.now), { fair }))
  }
  const all = watch(Promise.all(jobs))
  for (let round = 0; round < 20; round++) {
    const [{ clock }] = prng.shuffled(hosts)
    clock.pause()
    await cluster.run(prng.chance(0.5) ? 150 : 700)
    clock.resume()
    await cluster.run(30)
  }
  await call(all.settled)
  t.equal(begun.length, 72)
  t.ok(Math.min(...begun.slice(5).map((at, earlier) => at - begun[earlier])) >= 0.92 * 400)
  t.same(cluster.reference.counts.waiters, 0)
})
