import fc from 'fast-check'
import t from 'tap'
import { TopicTree } from '#src/machine/messaging/groups/topics.js'
import { isNeeded } from '#src/watchdog/cold-standby.js'
import { add, groupStage, TTL_MS } from '../support/group-stage.js'
import { upTo } from '../support/messaging.js'
import { watch } from '../support/sim.js'

t.test('the secondary takes over within the TTL, then DR, which yields to one that returns', async (t) => {
  const { cluster, join, publish, drained, view, roles } = await groupStage({ standby: { secondary: 'hot' } })
  const handle = async (context, { sleep }) => (await sleep(10), add(context))
  const promotions = []
  const dr = await join('dr', { site: 'dr', handle })
  const [a, b] = [
    await join('a', { handle }),
    await join('b', { handle, onPromote: ({ state }) => promotions.push(state) }),
  ]
  t.same(await roles(), { a: 'primary', b: 'secondary', dr: 'dr' })
  await publish(upTo(300))
  await cluster.until(() => a.calls.length === 20)
  a.host.crash()
  const killedAt = cluster.now
  await cluster.until(() => b.calls.length === 40)
  const firstOwn = b.calls.find(({ role }) => role === 'primary')
  t.ok(firstOwn.at - killedAt <= TTL_MS + 100)
  t.match(firstOwn, { body: 19, attempt: 2 })
  t.same(promotions, [upTo(19)])
  t.same(
    b.calls.map(({ body, state }) => [body, state.length]),
    upTo(40).map((n) => [n, n]),
    'a hot standby handles every message',
  )
  t.equal(dr.calls.length, 0, 'a warm one handles none')
  b.host.crash()
  await cluster.until(() => dr.calls.length === 20)
  const back = await join('a', { handle })
  t.equal(back.instance.role, 'secondary')
  await drained()
  t.same(await roles(), { a: 'primary', dr: 'dr' })
  t.ok(dr.calls.length <= 21)
  t.same((await view()).slots[0].state, upTo(300))
})

t.test('a primary that is cut off past its lease commits nothing, and returns as a secondary', async (t) => {
  const { cluster, call, admin, join, publish, drained, view, roles } = await groupStage()
  await call(admin.createGroup({ group: 'out', topics: ['out'] }))
  let resume
  const a = await join('a', {
    async handle({ emit }, { host, sleep }) {
      resume = host.block(() => true)
      emit('out', 'stale')
      await sleep(1)
      return ['stale']
    },
  })
  await join('b')
  await publish([1, 2])
  await drained()
  resume()
  await cluster.run(2000)
  t.same((await view()).slots[0].state, [1, 2])
  t.equal((await view('out')).pending, 0)
  t.same(await roles(), { a: 'secondary', b: 'primary' })
  t.equal(a.calls.length, 1)
})

for (const how of ['leave', 'close']) {
  t.test(`${how} finishes the current message and hands over at once, at no cost in attempts`, async (t) => {
    const { cluster, call, join, publish, drained, view } = await groupStage({ attempts: 1 })
    const a = await join('a', { handle: async (context, { sleep }) => (await sleep(300), add(context)) })
    const b = await join('b')
    await publish(upTo(3))
    await cluster.until(() => a.calls.length === 1)
    await call(how === 'leave' ? a.instance.leave() : a.client.close())
    await drained()
    t.same(
      [a, b].map(({ calls }) => calls.map(({ body }) => body)),
      [[0], [1, 2]],
    )
    t.ok(b.calls[0].at - a.calls[0].at < 350)
    t.match(await view(), { slots: [{ state: [0, 1, 2] }], parked: 0 })
    t.same([a.instance.signal.aborted, a.errors], [true, []])
  })
}

t.test('round-robin deals evenly, and lru gives more to whoever is free', async (t) => {
  async function sharesWith(routing) {
    const { join, publish, drained, view } = await groupStage({ primaries: 3, routing })
    for (const ms of [1, 1, 50])
      await join(`takes ${ms}`, { handle: async (context, { sleep }) => (await sleep(ms), add(context)) })
    for (const body of upTo(6)) await publish([body]).then(drained)
    await publish(upTo(60, 6))
    await drained()
    const states = (await view()).slots.map(({ state }) => state)
    t.same(
      states.map((state) => state.slice(0, 2)),
      [
        [0, 3],
        [1, 4],
        [2, 5],
      ],
      `${routing} takes turns while all are idle`,
    )
    t.same(
      states.flat().sort((a, b) => a - b),
      upTo(66),
    )
    return states.map(({ length }) => length)
  }
  t.same(await sharesWith('round-robin'), [22, 22, 22])
  t.ok((await sharesWith('lru'))[2] <= 5)
})

t.test('the messages of a slot that nobody can fill go to the others', async (t) => {
  const { cluster, join, publish, drained, view } = await groupStage({ primaries: 2 })
  const a = await join('a', { handle: () => new Promise(() => undefined) })
  await join('b')
  await join('dr', { site: 'dr' })
  await publish(upTo(10))
  await cluster.run(100)
  a.host.crash()
  await drained()
  t.strictSame(
    (await view()).slots.map(({ instance, state }) => [instance, state.length]),
    [
      [null, 0],
      ['b', 10],
    ],
  )
})

t.test('topic filters split the work', async (t) => {
  const { call, admin, publish, stored } = await groupStage()
  const filters = { eu: 'orders.eu.>', created: ['orders.*.created', '*.*.created'], exact: 'orders' }
  for (const [group, topics] of Object.entries(filters)) await call(admin.createGroup({ group, topics }))
  for (const topic of ['orders.eu.created', 'orders.eu.x.y', 'orders.us.created', 'orders']) await publish([1], topic)
  for (const topic of ['orders.eu', 'other']) await t.rejects(publish([1], topic), { code: 'NOT_FOUND' })
  t.same(
    (await call(admin.listGroups())).map(({ name, pending }) => [name, pending]),
    [
      ['created', 2],
      ['eu', 2],
      ['exact', 1],
      ['g', 0],
    ],
  )
  t.equal(stored().size, 4)
})

t.test('the tree of filters agrees with matching them one by one', async (t) => {
  const words = (...choices) =>
    fc.array(fc.constantFrom(...choices), { minLength: 1, maxLength: 3 }).map((some) => some.join('.'))
  const filter = fc.tuple(words('a', 'b', '*'), fc.constantFrom('', '.>')).map((parts) => parts.join(''))
  const matches = (one, topic) =>
    new RegExp(`^${one.replaceAll('.', '\\.').replaceAll('*', '\\w').replace('>', '.+')}$`).test(topic)
  const agrees = fc.property(fc.uniqueArray(filter), fc.nat(5), words('a', 'b'), (filters, removed, topic) => {
    const tree = new TopicTree()
    for (const one of filters) tree.add(one, one)
    for (const one of filters.splice(0, removed)) tree.remove(one, one)
    return (
      tree.match(topic).sort().join() ===
      filters
        .filter((one) => matches(one, topic))
        .sort()
        .join()
    )
  })
  t.doesNotThrow(() => fc.assert(agrees, { seed: 1, numRuns: 1000 }))
})

const POISONS = {
  throws: [() => Promise.reject(new Error('no such customer')), /^no such customer$/],
  'throws no error': [() => Promise.reject(Object.assign(Object.create(null), { code: 7 })), /^\{"code":7\}$/],
  'throws with a cause': [
    () => Promise.reject(new Error('fetch failed', { cause: new Error('refused') })),
    /^fetch failed: refused$/,
  ],
  'returns what JSON would lose': [
    () => ({ seen: new Set([1]) }),
    /the state cannot be written as JSON: it holds a Set/,
  ],
  hangs: [() => new Promise(() => undefined), /the handler took longer than 500 ms/],
  kills: [(_context, { host }) => new Promise(() => host.crash()), /"i\d" lost its lease while it had the message/],
  'returns too much': [() => 'x'.repeat(300_000), /the state is larger than 262144 bytes/],
  'emits to a bad topic': [({ emit }) => emit('a b', 1), /a topic is words joined by dots/],
}

for (const [what, [poison, cause]] of Object.entries(POISONS)) {
  t.test(`a message whose handler ${what} is parked with its cause, and can be resent`, async (t) => {
    const { call, admin, join, publish, drained, view } = await groupStage({
      attempts: 2,
      timeout: 500,
      standby: { secondary: 'hot' },
    })
    let cured = false
    const handle = (context, own) => (context.message.body === 'poison' && !cured ? poison(context, own) : add(context))
    const instances = []
    for (const n of upTo(3)) instances.push(await join(`i${n}`, { handle }))
    const [, { id }] = await publish([1, 'poison', 2])
    await drained()
    t.match(await view(), { slots: [{ state: [1, 2] }], parked: 1 })
    t.match(await call(admin.listParked('g')), [{ id, topic: 't', body: 'poison', attempts: 2, cause }])
    t.equal(instances.flatMap(({ calls }) => calls).filter(({ body }) => body === 'poison').length, 2)
    cured = true
    await t.rejects(call(admin.resendParked('g', [id, id + 1])), { code: 'NOT_FOUND' })
    t.equal(await call(admin.resendParked('g')), 1)
    await drained()
    t.match(await view(), { slots: [{ state: [1, 2, 'poison'] }], parked: 0 })
  })
}

t.test('a failed message is tried again after pauses that double, and holds its place', async (t) => {
  const { join, publish, drained } = await groupStage({ attempts: 4, backoff: 100 })
  const { calls, errors } = await join('a', {
    handle({ state, attempt, message }) {
      state.push(message.body)
      if (attempt < 4 && message.body === 0) throw new Error('not yet')
    },
  })
  await publish([0, 1])
  await drained()
  t.same(
    calls.map(({ body, state }) => [body, state.length]),
    [0, 0, 0, 0, 1].map((body) => [body, body + 1]),
    'a change in place commits with its attempt, or is undone',
  )
  t.same(
    calls.slice(1, 4).map(({ at }, before) => Math.floor((at - calls[before].at) / 50) * 50),
    [100, 200, 400],
  )
  t.equal(errors.length, 3)
})

t.test('a primary that keeps its lease and says nothing loses its slot', async (t) => {
  const { cluster, join, publish, drained, view } = await groupStage({ timeout: 500 })
  const a = await join('a')
  await join('b')
  a.host.drops = ({ text }) => text.includes('"deliveries"')
  await publish([1, 2])
  await drained()
  await cluster.run(2000)
  t.match(await view(), { slots: [{ state: [1, 2], instance: 'b' }], instances: [{}, { name: 'a', silent: true }] })
  const { instances, ...rest } = await view()
  t.same(
    [instances, instances.slice(1)].map((some) => isNeeded({ ...rest, instances: some }, 'dr')),
    [false, true],
  )
})

t.test('an instance whose onPromote throws goes to the back, and costs no message an attempt', async (t) => {
  const { cluster, join, publish, drained, view, roles } = await groupStage({ attempts: 1 })
  await publish([1])
  const a = await join('a', { onPromote: () => Promise.reject(new Error('no database')) })
  await join('b')
  await drained()
  await cluster.run(2000)
  t.same(await roles(), { a: 'secondary', b: 'primary' })
  t.same([(await view()).slots[0].state, a.calls.length, a.errors[0].message], [[1], 0, 'no database'])
})

t.test('at maxPending publish waits, and enters all of its groups in one step', async (t) => {
  const { cluster, call, admin, join, publish, drained, view } = await groupStage({ maxPending: 2 })
  await call(admin.createGroup({ group: 'also', topics: ['*'] }))
  await publish([1, 2])
  await t.rejects(call(admin.publish('t', 'late', { timeout: 50 })), {
    code: 'TIMEOUT',
    message: /"g" has its maxPending of 2/,
  })
  const waiting = watch(admin.publish('t', 3))
  await cluster.run(20_000)
  t.same([waiting.state, (await view()).waiting, (await view('also')).pending], ['pending', 1, 2])
  cluster.leader.kill()
  await join('a')
  await call(waiting.settled)
  await drained()
  t.same([(await view()).slots[0].state, (await view('also')).pending], [[1, 2, 3], 3])
})

t.test('emitted messages commit with the state, long ones too', async (t) => {
  const { cluster, call, admin, join, publish, stored } = await groupStage()
  await call(admin.createGroup({ group: 'out', topics: ['out'], maxPending: 1 }))
  const bodies = ['short', 'x'.repeat(100_000), 'after']
  await join('a', {
    handle: ({ emit, attempt }) => (bodies.forEach((body) => emit('out', body)), attempt === 1 ? null.x : 1),
  })
  const { calls } = await join('b', { group: 'out', handle: () => undefined })
  await publish([1])
  await cluster.until(() => stored().bytes === 0)
  t.ok(calls.map(({ body }) => body).join() === bodies.join())
})

t.test('a group is created once, changed and deleted on purpose, and bad ones are refused', async (t) => {
  const { cluster, call, admin, join, publish, view, stored } = await groupStage()
  await call(admin.createGroup('group: g\r\ntopics: t\r\nprimaries: 1 # as before\r\n'))
  await call(admin.createGroup({ group: 'g', topics: ['t', 'u'], primaries: 2 }, { update: true }))
  const a = await join('a', { handle: () => new Promise(() => undefined) })
  await publish([1], 'u')
  for (const [attempt, code, message] of [
    [() => admin.createGroup({ group: 'g', topics: ['t'] }), 'INVALID', /other settings.*\?update=true/],
    [() => admin.createGroup({ group: 'g', topics: ['t'] }, { update: true }), 'INVALID', /cannot go below 2/],
    [() => admin.createGroup('group: x\ntopics: [a]\nprimarys: 2'), 'INVALID', /<group>:3: .*did you mean "primaries"/],
    [() => admin.createGroup('group: x\ntopics: [a.>.b]'), 'INVALID', /<group>:2: topics\.0: a filter is/],
    [
      () => admin.createGroup('group: x\ntopics: [a]\nstandby: { dr: tepid }'),
      'INVALID',
      /standby\.dr: unknown value "tepid"/,
    ],
    [() => admin.createGroup('protocol: p'), 'INVALID', /declares a protocol/],
    [() => admin.publish('t.*', 1), 'INVALID', /a topic is words/],
    [() => admin.joinGroup('nope', { handle: add }), 'NOT_FOUND', /no group named "nope"/],
    [() => admin.joinGroup('g', { handle: add, site: 'moon' }), 'INVALID', /site/],
    [() => admin.joinGroup('g', {}), 'INVALID', /handle must be a function/],
    [() => admin.deleteGroup('g'), 'INVALID', /has 1 pending and 0 parked messages, and 1 instances.*\?force=true/],
  ]) {
    await t.rejects(call(attempt()), { code, message }, String(attempt))
  }
  t.match(await view(), { pending: 1, slots: { length: 2 } })
  await call(admin.deleteGroup('g', { force: true }))
  await cluster.run(100)
  t.match([a.instance.signal.reason, a.calls[0].signal.reason], [{ code: 'REVOKED' }, { code: 'REVOKED' }])
  t.equal(stored().bytes, 0)
})

t.test('a parked body that is too long for the list can be read by itself', async (t) => {
  const { call, admin, join, publish, drained } = await groupStage({ attempts: 1 })
  await join('a', { handle: () => Promise.reject(new Error('no')) })
  const bodies = [{ text: 'é'.repeat(700_000) }, new Uint8Array(100_001).map((_, at) => at), null]
  const published = await publish(bodies)
  await drained()
  for (const [at, { id }] of published.entries())
    t.strictSame(await call(admin.getParkedBody('g', id)), { body: bodies[at] })
  await call(admin.discardParked('g'))
  await t.rejects(call(admin.getParkedBody('g', published[0].id)), { code: 'NOT_FOUND' })
})

t.test("a token's prefixes bound its groups, filters and topics", async (t) => {
  const { call, admin, process, join, publish, drained } = await groupStage({ attempts: 1 })
  const { secret: token } = await call(admin.admin.createToken('team', { kind: 'client', prefixes: ['g'] }))
  const { client } = await process(undefined, { token })
  await call(client.createGroup({ group: 'g2', topics: ['g.>'] }))
  await call(admin.createGroup({ group: 'other', topics: ['x'] }))
  for (const attempt of [
    () => client.createGroup({ group: 'g3', topics: ['>'] }),
    () => client.createGroup({ group: 'g', topics: ['g'] }, { update: true }),
    () => client.publish('x', 1),
    () => client.joinGroup('other', { handle: add }),
    () => client.getGroup('other'),
    () => client.listParked('other'),
    () => client.getParkedBody('other', 1),
    () => client.deleteGroup('g2'),
  ]) {
    await t.rejects(call(attempt()), { code: 'FORBIDDEN' }, String(attempt))
  }
  t.same(
    (await call(client.listGroups())).map(({ name }) => name),
    ['g', 'g2'],
  )
  await join('a', { token, handle: ({ emit }) => emit('x', 1) })
  await publish([1])
  await drained()
  t.match(await call(client.listParked('g')), [{ cause: /does not cover "x"/ }])
})

t.test('a hot standby that lags takes over at once', async (t) => {
  const { cluster, call, join, publish, drained } = await groupStage({ standby: { secondary: 'hot' } })
  const a = await join('a')
  const b = await join('b', { handle: ({ role }, { sleep }) => (role === 'primary' ? undefined : sleep(1000)) })
  await publish(upTo(200))
  await drained()
  await call(a.instance.leave())
  const leftAt = cluster.now
  await publish(['next'])
  await drained()
  t.match(b.calls.at(-1), { role: 'primary', state: { length: 200 } })
  t.ok(b.calls.at(-1).at - leftAt < 100)
})

t.test('a full store holds handlers back, and parks nothing', async (t) => {
  const { cluster, call, admin, join, publish, drained, view } = await groupStage({ attempts: 1 })
  await call(admin.admin.setLimits({ messageBytes: 1024 * 1024 }))
  await call(admin.createGroup({ group: 'out', topics: ['out'] }))
  await publish(upTo(20).map(() => 'x'.repeat(50_000)))
  const { errors } = await join('a', { handle: ({ message, emit }) => emit('out', message.body.repeat(3)) })
  await cluster.until(() => errors.length >= 3)
  t.match([errors[0], await view()], [{ code: 'LIMIT' }, { parked: 0 }])
  await join('b', { group: 'out', handle: () => undefined })
  await drained()
  t.equal((await view()).parked, 0)
})

t.test('a message waits behind an earlier one for its group, though that group has room', async (t) => {
  const { cluster, call, admin, join, publish, view } = await groupStage()
  await call(admin.createGroup({ group: 'g', topics: ['t', 'both'] }, { update: true }))
  await call(admin.createGroup({ group: 'full', topics: ['full', 'both'], maxPending: 1 }))
  await join('a')
  await publish([0], 'full')
  const waiting = Promise.all([admin.publish('both', 1), admin.publish('t', 2)])
  await cluster.run(100)
  await call(admin.deleteGroup('full', { force: true }))
  await call(waiting)
  await cluster.run(100)
  t.same((await view()).slots[0].state, [1, 2])
})
