import t from 'tap'
import { LIMITS } from '#src/api/limits.js'
import { MIB } from '#src/api/memory.js'
import { createGroup } from '../support/fillers.js'
import { add, groupStage } from '../support/group-stage.js'
import { MachineDriver } from '../support/machine-driver.js'
import { bodiesOf, upTo } from '../support/messaging.js'

const slowly =
  (ms) =>
  async (context, { sleep }) => (await sleep(ms), add(context))
const stateIn = async ({ view }) => (await view()).slots[0].state

/** Returns the batches in each log entry from now on, leaving out the entries that only renew leases. */
function recordBatches({ reference }) {
  const [entries, apply] = [[], reference.apply.bind(reference)]
  reference.apply = (stamp, commands) => {
    const operations = commands.flatMap(({ operations = [] }) => operations.map(({ type }) => type))
    if (operations.length > 0) entries.push(operations)
    return apply(stamp, commands)
  }
  return entries
}

t.test('by default a message takes one entry with one operation, and with prefetch many share an entry', async (t) => {
  for (const prefetch of [undefined, 50]) {
    const stage = await groupStage({ prefetch })
    await stage.publish(upTo(100))
    const entries = recordBatches(stage.cluster)
    const a = await stage.join('a')
    await stage.drained()
    t.same(await stateIn(stage), upTo(100))
    t.same(bodiesOf(a.calls), upTo(100))
    const commits = prefetch ? upTo(2).map(() => Array(50).fill('commit')) : upTo(100).map(() => ['commit'])
    t.same(entries, [['join'], ['ack'], ...commits])
  }
})

t.test('a hot standby gets each message with the state before it, and emitted messages keep their order', async (t) => {
  const stage = await groupStage({ prefetch: 20, standby: { secondary: 'hot' } })
  await stage.call(stage.admin.createGroup({ group: 'out', topics: ['out'] }))
  // A long body is uploaded before its commit, which must not let later commits pass.
  const handle = (context) => {
    const { body } = context.message
    context.emit('out', [body, 'x'.repeat(body === 3 ? 200_000 : 0)])
    return add(context)
  }
  const [, b, out] = [
    await stage.join('a', { handle }),
    await stage.join('b'),
    await stage.join('out', { group: 'out', handle() {} }),
  ]
  await stage.publish(upTo(30))
  await stage.cluster.until(() => b.calls.length === 30 && out.calls.length === 30)
  t.same(
    b.calls.map(({ state }) => state),
    upTo(30).map((count) => upTo(count)),
  )
  t.same(
    out.calls.map(({ body }) => body[0]),
    upTo(30),
  )
})

t.test(
  'a refused result aborts the later handlers, whose results never commit and which lose no attempt',
  async (t) => {
    const stage = await groupStage({ prefetch: 10, attempts: 1 })
    const { call, admin } = stage
    const { secret: token } = await call(admin.admin.createToken('team', { kind: 'client', prefixes: ['g'] }))
    await stage.publish(upTo(8))
    const handle = (context) => {
      if (context.message.body === 2) context.emit('forbidden', 0)
      // This handler is still running when the refusal arrives.
      return context.state.includes(2) && context.message.body === 5 ? new Promise(() => undefined) : add(context)
    }
    const { calls, errors } = await stage.join('a', { token, handle })
    await stage.drained()
    t.same(await stateIn(stage), [0, 1, 3, 4, 5, 6, 7])
    t.same(bodiesOf(calls), [0, 1, 2, 3, 4, 5, 3, 4, 5, 6, 7])
    t.same(bodiesOf(calls.filter(({ signal }) => signal.aborted)), [3, 4, 5])
    t.same(
      errors.map(({ code }) => code),
      ['FORBIDDEN'],
    )
    t.same(bodiesOf(await call(admin.listParked('g'))), [2])
    t.ok(calls.every(({ fence }, at) => at === 0 || fence > calls[at - 1].fence))
  },
)

t.test('a result that finds the store full is retried alone, and no message loses an attempt', async (t) => {
  const stage = await groupStage({ prefetch: 10, attempts: 1 })
  const { cluster, call, admin } = stage
  await call(admin.createGroup({ group: 'out', topics: ['out'] }))
  await stage.publish(upTo(4))
  await call(admin.publish('out', 'x'.repeat(2 * MIB)))
  await call(admin.admin.setLimits({ messageBytes: MIB }))
  function handle(context) {
    // Together these messages are more than a group may have in the store's reserve.
    if (context.message.body === 1) upTo(LIMITS.emitted).forEach(() => context.emit('out', 'x'.repeat(240)))
    return add(context)
  }
  const { calls } = await stage.join('a', { handle })
  await cluster.until(() => calls.length === 6)
  t.same(bodiesOf(calls), [0, 1, 2, 3, 1, 1])
  await call(admin.admin.setLimits({ messageBytes: null }))
  await stage.drained()
  t.same(await stateIn(stage), upTo(4))
})

t.test(
  'the timeout counts only for the message that is being handled, and a failure costs only that one',
  async (t) => {
    const stage = await groupStage({ prefetch: 20, attempts: 1, timeout: 300 })
    await stage.publish(upTo(14))
    async function handle(context, { sleep }) {
      await sleep(context.message.body === 10 ? 400 : 250)
      if (context.message.body === 12) throw new Error('no')
      return add(context)
    }
    const { calls } = await stage.join('a', { handle })
    await stage.drained()
    t.same(bodiesOf(calls), upTo(14))
    t.same(await stateIn(stage), [...upTo(10), 11, 13])
  },
)

for (const [primaries, attempts] of [
  [1, 1],
  [1, 2],
  [2, 1],
]) {
  t.test(`only the message that crashes ${primaries} primaries is parked, after ${attempts} attempts`, async (t) => {
    const stage = await groupStage({ prefetch: 5, attempts, primaries })
    const { cluster, call, admin } = stage
    await stage.publish(upTo(20))
    const runs = []
    for (let started = 0; started < attempts + 2; started++) {
      const { client, host } = await stage.process(undefined, { ttl: 1000 })
      const handle = (context) => (
        runs.push(context.message.body),
        context.message.body === 3 && host.crash(),
        add(context)
      )
      for (let count = 0; count < primaries; count++) void client.joinGroup('g', { initial: [], handle })
      await cluster.run(1500)
    }
    t.match(await call(admin.listParked('g')), { length: 1, 0: { body: 3, attempts } })
    t.equal(runs.filter((body) => body === 3).length, attempts + 1)
    const committed = (await stage.view()).slots.flatMap(({ state }) => state)
    t.same(primaries === 1 ? committed : committed.sort((a, b) => a - b), upTo(20).toSpliced(3, 1))
  })
}

t.test('leaving and the hand-back from the DR site run no message twice', async (t) => {
  const stage = await groupStage({ prefetch: 10 })
  const { cluster, call } = stage
  await stage.publish(upTo(60))
  const dr = await stage.join('dr', { site: 'dr', handle: slowly(20) })
  await cluster.until(() => dr.calls.length === 3)
  const a = await stage.join('a', { handle: slowly(20) })
  const begun = dr.calls.length
  await cluster.until(() => a.calls.length === 3)
  t.ok(dr.calls.length <= begun + 10)
  t.match(await stage.view(), {
    settings: { prefetch: 10 },
    slots: [{ claimed: 10 }],
    instances: [{ pipelined: true }],
  })
  await call(a.instance.leave())
  t.equal(a.calls.length, 3)
  await stage.drained()
  t.same(await stateIn(stage), upTo(60))
  t.equal(dr.calls.length, 57)
})

t.test('failing messages do not each have the whole window delivered again, and the window recovers', async (t) => {
  const stage = await groupStage({ prefetch: 20, attempts: 1 })
  await stage.publish(upTo(80))
  const handle = (context) => (context.message.body < 20 ? Promise.reject(new Error('no')) : add(context))
  const { host } = await stage.join('a', { handle })
  const batches = []
  host.drops = ({ text }) =>
    void JSON.parse(text).forEach(({ deliveries }) => deliveries && batches.push(deliveries.length))
  await stage.drained()
  t.same(batches, [20, ...Array(19).fill(1), 1, 2, 4, 8, 16, 20, 9])
  t.same(await stateIn(stage), upTo(60, 20))
})

for (const isChanged of [true, false]) {
  t.test(`handlers wait for the commits of a large state that is ${isChanged ? 'changed' : 'unchanged'}`, async (t) => {
    const stage = await groupStage({ prefetch: 20 })
    await stage.publish(upTo(20))
    const initial = { count: 0, text: 'x'.repeat(100_000) }
    const handle = ({ state }) => void (isChanged && state.count++)
    const { calls, host } = await stage.join('a', { initial, handle })
    host.drops = ({ text }) => text.includes('"commit"')
    await stage.cluster.run(100)
    t.equal(calls.length, 3)
    host.drops = () => false
    await stage.drained()
    t.same(bodiesOf(calls), upTo(20))
    t.equal((await stateIn(stage)).count, isChanged ? 20 : 0)
  })
}

t.test('new leaders and changes of prefetch in the middle of a pipeline run no message twice', async (t) => {
  const stage = await groupStage({ prefetch: 30, attempts: 1 })
  const { cluster, call, admin } = stage
  await stage.publish(upTo(200))
  const { client, sleep } = await stage.process(undefined, { ttl: 10_000 })
  const handled = []
  const handle = async (context) => (handled.push(context.message.body), await sleep(0.2), add(context))
  await call(client.joinGroup('g', { initial: [], handle }))
  for (const prefetch of [1, 40, 3]) {
    const count = handled.length + 10
    await cluster.until(() => handled.length >= count)
    const { leader } = cluster
    leader.crash()
    await call(admin.createGroup({ group: 'g', topics: ['t'], attempts: 1, prefetch }, { update: true }))
    t.ok(handled.length < 200, `messages are left at prefetch ${prefetch}`)
    leader.start()
  }
  await stage.drained()
  t.same(handled, upTo(200))
  t.same(await stateIn(stage), upTo(200))
})

/** Joins the group `g` as a pipelined instance for each of its slots, one after another, and returns the slots' claims. */
function claimsAfterJoining(settings, messageCount) {
  const driver = new MachineDriver()
  const client = driver.client()
  client.do({ type: 'set-limits', limits: { workPerEntry: 4096 } })
  client.do(createGroup('g', settings))
  for (let count = 0; count < messageCount; count++) client.do({ type: 'publish', topic: 'g', body: { text: '1' } })
  const { slots } = driver.machine.messaging.groups.find('g')
  return slots.map((slot) => {
    const { seq } = client
    client.do({ type: 'join', group: 'g', name: 'i', site: 'main', pipelined: true })
    client.do({ type: 'ack', inbox: { seq }, through: Number.MAX_SAFE_INTEGER })
    return slot.primary.inbox.size
  })
}

t.test(
  'the first primary to be ready leaves the others their share, and the claims of a group are bounded',
  async (t) => {
    for (const routing of ['round-robin', 'lru'])
      t.same(claimsAfterJoining({ routing, primaries: 3, prefetch: 1000 }, 150), [50, 50, 50], routing)
    t.same(claimsAfterJoining({ primaries: 8, prefetch: 1000 }, 4200), Array(8).fill(LIMITS.groupClaims / 8))
  },
)

t.test('cluster version 1 refuses prefetch, and its instances are not pipelined', async (t) => {
  const stage = await groupStage({ prefetch: 1 }, { version: 1 })
  const create = (prefetch) => stage.call(stage.admin.createGroup({ group: 'h', topics: ['h'], prefetch }))
  await t.rejects(create(2), { code: 'INVALID', message: /"prefetch" needs cluster version 2/ })
  for (const bad of [0, 1.5, 1001]) await t.rejects(create(bad), { code: 'INVALID', message: /prefetch/ })
  await stage.join('a')
  t.match(await stage.view(), { instances: [{ pipelined: false }] })
})
