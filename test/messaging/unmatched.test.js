import t from 'tap'
import { MIB } from '#src/api/memory.js'
import { BudgetedMachine } from '../support/budgeted-machine.js'
import { createGroup } from '../support/fillers.js'
import { bodiesOf, setUpChannel, setUpCluster, upTo } from '../support/messaging.js'
import { claimsOf, joinGroup } from '../support/running-fillers.js'
import { cutPower, watch } from '../support/sim.js'

/** The group `g` consumes the topic `t`, and its handler makes the calls of `emit` that each body lists. */
async function emittingStage(options) {
  const parts = await setUpCluster(options)
  const { cluster, call, admin } = parts
  const errors = []
  const create = (group, ...topics) => call(admin.createGroup({ group, topics, attempts: 1 }))
  await create('g', 't')
  const handle = ({ message, state, emit }) => (message.body.forEach((given) => emit(...given)), state + 1)
  await call(admin.joinGroup('g', { name: 'a', initial: 0, handle, onError: (error) => errors.push(error) }))
  const find = (name) => cluster.reference.messaging.groups.find(name)
  async function emit(...calls) {
    await call(admin.publish('t', calls))
    await cluster.until(() => find('g').pending === 0)
  }
  return { ...parts, create, find, emit, errors }
}

t.test('a publish that no group matches fails, unless it is optional', async (t) => {
  const { cluster, call, admin, stored } = await setUpCluster()
  const refusal = { code: 'NOT_FOUND', message: /^no group matches the topic "nobody"; .*optional: true/ }
  await t.rejects(call(admin.publish('nobody', 1)), refusal)
  await t.rejects(call(admin.publish('nobody', 'x'.repeat(200_000))), refusal)
  await call(admin.createGroup({ group: 'g', topics: ['t'] }))
  const calls = [['t'], ['t', true], ['t'], ['nobody', true], ['t']]
  const sent = await call(Promise.all(calls.map(([topic, optional]) => admin.publish(topic, 1, { optional }))))
  const ids = sent.map(({ id }) => id)
  t.same(
    ids,
    ids.toSorted((a, b) => a - b),
    'the first optional message keeps its place in the order',
  )
  await cluster.run(100)
  t.same([stored().size, stored().uploads.bytes], [4, 0])
})

t.test('a publish that waits for room fails when its last group is deleted', async (t) => {
  const { cluster, call, admin, stored } = await setUpCluster()
  await call(admin.createGroup({ group: 'full', topics: ['own', 'shared'], maxPending: 1 }))
  await call(admin.createGroup({ group: 'other', topics: ['shared'] }))
  await call(admin.publish('own', 0))
  const waiting = [['own'], ['own', true], ['shared']].map(([topic, optional]) =>
    watch(admin.publish(topic, 1, { optional })),
  )
  await cluster.run(200)
  t.match(await call(admin.getGroup('full')), { waiting: 3 })
  await call(admin.deleteGroup('full', { force: true }))
  await call(Promise.all(waiting.map(({ settled }) => settled)))
  t.match(waiting, [
    { code: 'NOT_FOUND', error: { message: /"own" any more: .* deleted/ } },
    { state: 'resolved' },
    { state: 'resolved' },
  ])
  t.match(await call(admin.getGroup('other')), { pending: 1 })
  t.equal(stored().size, 1)
})

t.test('an emitted message that no group matches is parked, and resending routes it by topic', async (t) => {
  const { cluster, call, admin, stored, create, find, emit } = await emittingStage()
  await emit(['due', 1], ['never', 2], ['due', 3, { optional: true }])
  t.match(await call(admin.getGroup('g')), { parked: 2, slots: [{ state: 1 }] }, 'the result has committed')
  const [due, never] = await call(admin.listParked('g'))
  const cause = 'no group matches the topic "due"'
  t.strictSame(due, { id: due.id, topic: 'due', attempts: 0, cause, unmatched: true, body: 1 })
  await t.rejects(call(admin.deleteGroup('g')), { message: /2 parked messages/ })

  for (const node of cluster.nodes) node.crash()
  for (const node of cluster.nodes) node.restart()
  await create('billing', 'due')
  await create('audit', 'due')
  await t.rejects(call(admin.resendParked('g', [due.id, never.id])), { code: 'NOT_FOUND', message: /"never"/ })
  t.equal(find('billing').pending, 0, 'a refused call resends nothing')
  t.equal(await call(admin.resendParked('g')), 1)
  t.same([find('audit').pending, find('g').pending], [1, 0])
  const got = await call(
    new Promise((resolve) => admin.joinGroup('billing', { name: 'b', handle: ({ message }) => resolve(message) })),
  )
  t.strictSame(got, { id: due.id, topic: 'due', body: 1 })
  t.same(bodiesOf(await call(admin.listParked('g'))), [2])
  t.equal(await call(admin.discardParked('g')), 1)
  await cluster.until(() => stored().size === 1)
})

t.test('resending all gets past any number of messages that still match nothing', async (t) => {
  const { call, admin, create, find, emit } = await emittingStage()
  for (let round = 0; round < 5; round++) await emit(...upTo(250).map((body) => ['never', body]))
  await emit(['due', 1], ['due', 2])
  await create('billing', 'due')
  t.equal(await call(admin.resendParked('g')), 2)
  t.same([find('billing').pending, find('g').parkedById.size], [2, 1250])
})

t.test('version 1 drops such messages as before, and refuses the option until the upgrade', async (t) => {
  const { call, admin, stored, emit, errors } = await emittingStage({ version: 1 })
  await call(admin.publish('nobody', 1))
  await emit(['nobody', 1])
  t.equal(stored().size, 0)
  const refusal = { code: 'INVALID', message: /"optional" needs cluster version 2.*petrel upgrade/ }
  await t.rejects(call(admin.publish('nobody', 1, { optional: true })), refusal)
  await emit(['nobody', 1, { optional: true }])
  t.match(errors, [refusal])
  await call(admin.admin.upgrade())
  await call(admin.publish('nobody', 1, { optional: true }))
  await t.rejects(call(admin.publish('nobody', 1)), { code: 'NOT_FOUND' })
})

const publishMixed = (client) =>
  [true, false, true, true, false].map((optional) => client.publish('t', [], { optional }))

t.test('publishes keep their order while the client learns of an upgrade', async (t) => {
  const { cluster, call, admin } = await emittingStage({ version: 1 })
  const host = cluster.newHost()
  const client = await cluster.connect({}, host)
  const unblock = host.block(() => true)
  await call(admin.admin.upgrade())
  const published = Promise.all(publishMixed(client))
  unblock()
  const ids = (await call(published)).map(({ id }) => id)
  t.same(
    ids,
    ids.toSorted((a, b) => a - b),
  )
})

t.test("in an outage, the waits of publishes that ask for the cluster's version do not add up", async (t) => {
  const { cluster } = await emittingStage({ version: 1 })
  const client = await cluster.connect({ retryFor: 1000 })
  cutPower(cluster)
  const calls = publishMixed(client).map(watch)
  await cluster.run(2500)
  t.same(new Set(calls.map(({ code }) => code)), new Set(['UNAVAILABLE']))
})

for (const limits of [{ messageBytes: 2 * MIB }, { memoryBytes: 6 * MIB }]) {
  t.test(`parked emissions are bounded by ${Object.keys(limits)}, and discarding them makes room`, async (t) => {
    const budgeted = await BudgetedMachine.within(1024 * MIB)
    await budgeted.operator.do({ type: 'set-limits', limits })
    await budgeted.operator.do(createGroup('g'))
    const caller = await budgeted.caller()
    await caller.all(100, () => ({ type: 'publish', topic: 'g', body: { text: '1' } }))
    await joinGroup(caller, 'g')
    const emit = upTo(10).map(() => ({ topic: 'nobody', body: { text: JSON.stringify('x'.repeat(10_000)) } }))
    const commit = async () =>
      (await caller.batch([{ type: 'commit', ...claimsOf(budgeted.machine, 'g')[0], emit }]))[0]
    let reply = await commit()
    while (!reply.error) reply = await commit()
    t.match(reply.error, { code: 'LIMIT', message: /the group "g"/ })
    t.ok(budgeted.machine.messaging.broker.messages.bytes < 5 * MIB)
    await budgeted.operator.do({ type: 'unpark', group: 'g', as: 'discard' })
    t.equal((await commit()).status, 'ok')
  })
}

for (const deliver of ['all', 'one']) {
  t.test(`a send to a participant that leaves while it waits fails, with deliver: ${deliver}`, async (t) => {
    const { cluster, call, enrol, stored } = await setUpChannel({ window: 1, deliver })
    const [ann, bob] = [await enrol('ann'), await enrol('bob')]
    await t.rejects(call(ann.send('c', 0, { to: 'cat' })), { code: 'NOT_FOUND' })
    await t.rejects(call(ann.send('c', 0, { to: 'ann' })), { code: 'NOT_FOUND', message: /echo/ })
    await call(ann.send('c', 1, { to: 'bob' }))
    const second = watch(ann.send('c', 2, { to: 'bob' }))
    await cluster.run(100)
    await call(bob.leave())
    await call(second.settled)
    t.match(second.error, { code: 'NOT_FOUND', message: /"bob" is no longer enrolled/ })
    t.equal(stored().size, 0)
  })
}

t.test('a send that evicts its only receiver fails', async (t) => {
  const { cluster, call, enrol } = await setUpChannel({ window: 1, slow: 'evict' })
  const [ann] = [await enrol('ann'), await enrol('bob')]
  await call(ann.send('c', 1, { to: 'bob' }))
  await cluster.run(1500)
  await t.rejects(call(ann.send('c', 2, { to: 'bob' })), { code: 'NOT_FOUND', message: /"bob" is no longer/ })
})
