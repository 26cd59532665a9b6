import assert from 'node:assert/strict'
import t from 'tap'
import { checkVersion } from '#src/api/version-gate.js'
import { toShorthand } from '#src/api/shorthand.js'
import { lock, MachineDriver, rate, semaphore } from '../support/machine-driver.js'
import { request, times, WaiterLoad } from '../support/waiter-load.js'

const BACKLOG = Number(process.env.WAITERS ?? 300)
const WEIGHTS = { paid: 4 }

/** A machine whose requests are named by their keys. `granted` lists those names in the order of the grants. */
class Tenants extends WaiterLoad {
  asked = new Map()
  granted = []
  running = []

  /** A key of null makes a request without one. */
  wait(key, targets, { client = (this.sharedClient ??= this.client()), name = key, ...options } = {}) {
    const fair = key === null ? undefined : { key, weight: WEIGHTS[key] ?? 1 }
    const one = { key, name, targets, client, request: client.seq }
    this.asked.set(`${client.lease} ${client.seq}`, one)
    this.ask(targets, client, { fair, ...options })
    return one
  }

  apply(...commands) {
    const events = super.apply(...commands)
    for (const { client, request } of this.held.splice(0)) {
      const one = this.asked.get(`${client.lease} ${request}`)
      if (!one) continue
      this.granted.push(one.name)
      this.running.push(one)
    }
    return events
  }

  /** Takes something with a client of its own, and forgets the grant until the caller ends it. */
  block(target) {
    return this.ask([target])
  }

  /** Ends `count` grants, each drawn at random. Returns the names of the requests that were granted meanwhile. */
  serve(count, afterEach = () => undefined, isMeant = () => true) {
    const from = this.granted.length
    for (let left = count; left > 0; left--) {
      const one = this.prng.pick(this.running.filter(isMeant))
      this.running.splice(this.running.indexOf(one), 1)
      this.end(one)
      afterEach(one)
    }
    return this.granted.slice(from)
  }

  askAgain = ({ key, targets, client }) => this.wait(key, targets, { client })
}

function assertRatio(names, expected, what) {
  const [paid, free] = ['paid', 'free'].map((key) => names.filter((name) => name === key).length)
  assert(Math.abs(paid / free / expected - 1) <= 0.05, `${what}: ${paid} grants against ${free}`)
}

let locks = 0
const SHAPES = {
  'one semaphore': () => [semaphore('jobs', 4)],
  "the tenant's own semaphore as well": (key) => [semaphore(`tenant-${key}`, 4), semaphore('jobs', 4)],
  'a lock for each request as well': () => [lock(`job-${locks++}`), semaphore('jobs', 4)],
  'all three': (key) => [semaphore(`tenant-${key}`, 4), lock(`job-${locks++}`), semaphore('jobs', 4)],
}

for (const [shape, targetsOf] of Object.entries(SHAPES)) {
  t.test(`${shape}: behind one key's backlog, another key is served within one round`, async (t) => {
    const crowd = new Tenants()
    const clients = times(8, () => crowd.client())
    for (let at = 0; at < BACKLOG; at++) crowd.wait('paid', targetsOf('paid'), { client: clients[at % 8] })
    crowd.serve(10)
    crowd.wait('free', targetsOf('free'))
    t.ok(crowd.serve(WEIGHTS.paid + 1).includes('free'))
  })

  t.test(`${shape}: weights set the shares, and each key keeps its own order`, async (t) => {
    const crowd = new Tenants()
    const clients = times(8, () => crowd.client())
    for (const key of ['free', 'paid']) {
      for (let at = 0; at < 250; at++)
        crowd.wait(key, targetsOf(key), { client: crowd.prng.pick(clients), name: [key, at] })
    }
    const keys = crowd.serve(250).map(([key]) => key)
    assertRatio(keys, 4, shape)
    for (const key of ['free', 'paid']) {
      const numbers = crowd.granted.flatMap(([owner, at]) => (owner === key ? at : []))
      t.same(numbers, [...numbers.keys()])
    }
  })
}

t.test('weights hold when a few workers ask again after each grant', async () => {
  const setups = [
    [2, () => [lock('l')]],
    [2, (key) => [lock(key), lock('l')]],
    [6, (key) => [semaphore(key, 4), semaphore('jobs', 4)]],
    [24, (key) => [semaphore(key, 20), semaphore('jobs', 20)]],
  ]
  for (const [workers, targetsOf] of setups) {
    const crowd = new Tenants()
    for (const key of ['free', 'paid'])
      times(workers, () => crowd.wait(key, targetsOf(key), { client: crowd.client() }))
    crowd.serve(50, crowd.askAgain)
    assertRatio(crowd.serve(500, crowd.askAgain), 4, `${workers} workers`)
  }
})

t.test('weights hold for a rate, with costs that vary and a semaphore for each tenant', async () => {
  const crowd = new Tenants()
  const rate = (name, limit, count) => ({ recipe: 'rate', name, action: 'spend', params: { limit, per: 1000 }, count })
  const targetsOf = (key) => [
    semaphore(key, 20),
    semaphore('jobs', 20),
    rate('requests', 50, 1),
    rate('tokens', 20_000, 600 + crowd.below(600)),
  ]
  // A window's tokens come back together and pay for about 22 requests, so a key needs more to stay backlogged.
  for (const key of ['free', 'paid']) times(30, () => crowd.wait(key, targetsOf(key), { client: crowd.client() }))
  while (crowd.granted.length < 350) {
    crowd.serve(crowd.running.length, ({ key, client }) => crowd.wait(key, targetsOf(key), { client }))
    crowd.elapse(50)
  }
  assertRatio(crowd.granted.slice(50), 4, 'a rate')
})

t.test('a key saves no credit while it is idle, or while its own semaphore blocks it', async (t) => {
  const crowd = new Tenants()
  const blocker = crowd.block(semaphore('own', 1))
  times(20, () => crowd.wait('capped', [semaphore('own', 1), lock('l')]))
  times(100, () => crowd.wait('busy', [lock('l')]))
  crowd.wait('idle', [lock('l')])
  crowd.serve(50)
  times(20, () => crowd.wait('idle', [lock('l')]))
  crowd.end(blocker)
  t.same(crowd.serve(9).sort(), ['busy', 'capped', 'idle'].flatMap((key) => [key, key, key])) // prettier-ignore
})

t.test('a key whose oldest waiters keep giving up does not lose its turn', async () => {
  const crowd = new Tenants()
  times(150, () => crowd.wait('paid', [lock('l')]))
  const waits = times(300, (at) => crowd.wait('free', [lock('l')], { name: at }))
  const giveUp = () => {
    const { client, request } = waits.find(({ name, isGone }) => !isGone && !crowd.granted.includes(name))
    crowd.do({ type: 'cancel', request }, client)
    waits.find((one) => one.request === request).isGone = true
  }
  const names = crowd.serve(100, giveUp).map((name) => (name === 'paid' ? name : 'free'))
  assertRatio(names, 4, 'with cancellations')
})

t.test("nothing idles: a key's requests use whatever the other keys leave", async (t) => {
  const crowd = new Tenants()
  const blocker = crowd.block(semaphore('jobs', 20, 20))
  const shared = [semaphore('jobs', 20), semaphore('connections', 100)]
  times(30, () => crowd.wait('paid', [semaphore('paid', 2), ...shared], { client: crowd.client() }))
  times(80, () => crowd.wait('free', [semaphore('free', 20), ...shared], { client: crowd.client() }))
  crowd.end(blocker)
  crowd.serve(40, () => assert.equal(crowd.running.length, 20))
  t.equal(crowd.running.filter(({ key }) => key === 'paid').length, 2)
})

t.test('traffic on other resources does not change the shares', async () => {
  for (const own of [() => [], (key) => [semaphore(key, 8)]]) {
    const crowd = new Tenants()
    for (const key of ['free', 'paid']) times(200, () => crowd.wait(key, [...own(key), semaphore('jobs', 2)]))
    const waitElsewhere = ({ key }) => crowd.wait(key, [...own(key), lock('other')], { name: 'other' })
    for (const key of ['free', 'free', 'free', 'third', null]) waitElsewhere({ key })
    const isOther = ({ name }) => name === 'other'
    const names = crowd.serve(
      150,
      () => crowd.serve(3, waitElsewhere, isOther),
      (one) => !isOther(one),
    )
    assertRatio(names, 4, 'beside other traffic')
  }
})

t.test("a request that is blocked on one lock does not hide its key's requests for another", async (t) => {
  const shapes = [
    (name) => [lock(name)],
    (name, key) => [semaphore(key, 4), lock(name)],
    (name) => [lock(name), semaphore('jobs', 1)],
  ]
  for (const targetsOf of shapes) {
    const crowd = new Tenants()
    crowd.block(lock('stuck'))
    times(150, () => crowd.wait('free', targetsOf('open', 'free')))
    times(150, () => crowd.wait('paid', targetsOf('stuck', 'paid')))
    times(150, () => crowd.wait('paid', targetsOf('open', 'paid')))
    t.ok(crowd.serve(4).includes('paid'))
    assertRatio(crowd.serve(100), 4, 'beside a blocked request')
  }
})

t.test("a key's turns for a shared resource do not starve its requests that need only its own", async (t) => {
  const crowd = new Tenants()
  times(50, () => crowd.wait('rival', [lock('stuck'), semaphore('jobs', 4)], { client: crowd.client() }))
  crowd.running = []
  times(3, () => crowd.wait('free', [lock('own'), semaphore('jobs', 4)]))
  crowd.wait('free', [lock('own')], { name: 'alone' })
  t.ok(crowd.serve(6, crowd.askAgain).includes('alone'))
})

t.test('requests with a key and requests without one do not starve each other', async (t) => {
  const crowd = new Tenants()
  times(200, () => crowd.wait('free', [lock('l')]))
  times(3, () => crowd.wait(null, [lock('l')]))
  const names = crowd.serve(100, crowd.askAgain)
  for (let at = 0; at < 95; at++) assert.deepEqual(new Set(names.slice(at, at + 5)), new Set(['free', null]))
  t.pass('any five grants in a row include both kinds')
})

t.test("a request's priority is added to its action's, and comes before any turn", async (t) => {
  const crowd = new Tenants()
  crowd.create('s', { places: { p: 1 }, actions: { plain: { hold: 'p' }, urgent: { hold: 'p', priority: 5 } } })
  const ask = (key, action, priority) =>
    crowd.wait(key, [{ session: 's', action }], { priority, name: [action, priority] })
  ask(null, 'plain', 0)
  const order = [['plain', 7], ['urgent', 1], ['urgent', 0], ['plain', 0], ['plain', -1]] // prettier-ignore
  for (const [action, priority] of order.toReversed()) ask('free', action, priority)
  const { waiters } = crowd.machine.views.describe('s')
  t.same(waiters.map(({ action, priority = 0 }) => [action, priority]), order) // prettier-ignore
  t.match(crowd.machine.views.waits()[0], { fair: { key: 'free', weight: 1 }, priority: 7 })
  t.same(crowd.serve(5), order)
})

t.test('a key that has stopped asking leaves no state after one round', async (t) => {
  const crowd = new Tenants()
  const records = new Map()
  const mentions = () => {
    for (const [key, value] of crowd.machine.store.takeChanges().changes) records.set(key, value)
    return [...records.values()].filter((value) => value?.includes('paid')).length
  }
  times(10, () => crowd.wait('free', [lock('l')]))
  crowd.wait('paid', [lock('l')])
  crowd.serve(3)
  t.equal(mentions(), 1, 'the rest of its turn is kept for a moment')
  crowd.serve(1)
  t.equal(mentions(), 0)
  crowd.serve(6)
  const { lines, lineByRequest, bySession } = crowd.machine.modules.sessions.waitQueues.fairShares.flows
  t.equal(lines.size + lineByRequest.size + bySession.size, 0)
})

t.test('the options are refused at cluster version 1, and for actions that have an order of their own', async (t) => {
  const crowd = new Tenants()
  const actions = { turn: { hold: 'p', turns: 'round-robin' }, meet: { hold: 'p' } }
  crowd.create('s', { places: { p: 2 }, actions, together: [{ meet: 2 }] })
  const client = crowd.client()
  for (const options of [{ fair: { key: 'k', weight: 1 } }, { priority: 1 }]) {
    const operation = toShorthand(request([lock('l')], options))
    t.throws(() => checkVersion(operation, 1), /petrel upgrade/)
    for (const action of ['turn', 'meet']) {
      crowd.send(client, [request([{ session: 's', action }], options)])
      t.match(client.lastReply.error, { code: 'INVALID', message: /cannot be used with/ })
    }
  }
})

for (const isSmallFirst of [false, true]) {
  t.test(
    `a request above a lowered limit does not starve its key (small one queued ${isSmallFirst ? 'before' : 'after'} the quota)`,
    async (t) => {
      const driver = new MachineDriver()
      const ask = (key, cost) => driver.client().request([rate('r', 100, 1000, cost)], { fair: { key, weight: 1 } })
      const setLimit = (limit) => driver.do({ type: 'set-quota', pattern: 'rate/r', quota: { limit } })
      ask('b', 100)
      const large = [ask('a', 80), ask('a', 80)]
      if (!isSmallFirst) setLimit(10)
      const small = ask('a', 1)
      if (isSmallFirst) setLimit(10)
      const rivals = Array.from({ length: 40 }, () => ask('b', 1))
      driver.elapse(1100)
      t.ok(small.granted())
      t.equal(rivals.filter((one) => one.granted()).length, 9)
      t.notOk(large.some((one) => one.granted()))
      setLimit(100)
      t.same(
        large.map((one) => Boolean(one.granted())),
        [true, false],
      )
    },
  )
}
