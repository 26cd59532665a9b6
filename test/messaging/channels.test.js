import t from 'tap'
import { LIMITS } from '#src/api/limits.js'
import { bodiesOf, setUpChannel, collect, upTo } from '../support/messaging.js'
import { watch } from '../support/sim.js'

const CLASS = {
  roles: { teacher: {}, student: {}, guest: {} },
  places: { floor: 1 },
  actions: { speak: { hold: 'floor' } },
}

t.test('through two leader kills, each receiver gets every message once, and all in one order', async (t) => {
  const { cluster, call, enrol, stored } = await setUpChannel({ order: 'total', window: 16 })
  const everyone = []
  for (const name of ['a', 'b', 'c']) everyone.push(await enrol(name))
  const heard = everyone.map((me) => collect(me, 'c').messages)
  const sending = everyone.flatMap((me) => upTo(100).map((n) => me.send('c', n, { echo: true })))
  for (const count of [50, 150]) {
    await cluster.until(() => heard[0].length >= count)
    const { leader } = cluster
    leader.kill()
    await cluster.elected(leader)
    await leader.start()
  }
  await call(Promise.all(sending))
  await cluster.until(() => stored().size === 0)
  for (const messages of heard) t.strictSame(messages, heard[0])
  for (const { name } of everyone) t.same(bodiesOf(heard[0].filter(({ from }) => from === name)), upTo(100))
})

t.test('at a full window the sender waits, and the cluster holds no more than two windows', async (t) => {
  const { cluster, call, enrol, stored, view } = await setUpChannel({ window: 4 })
  const [sender, reader] = [await enrol('sender'), await enrol('reader')]
  const sends = upTo(100).map((n) => watch(sender.send('c', n)))
  await cluster.run(20_000)
  t.equal(sends.filter(({ state }) => state !== 'pending').length, 4)
  t.equal(stored().size, 8)
  t.match(await view(), { waiting: 4, receivers: [{ unacknowledged: 0 }, { name: 'reader', unacknowledged: 4 }] })
  const { messages } = collect(reader, 'c')
  await call(Promise.all(sends.map(({ settled }) => settled)))
  await cluster.until(() => stored().size === 0)
  t.same(bodiesOf(messages), upTo(100))
  t.same(
    messages.map(({ id }) => id),
    sends.map(({ value }) => value.id),
  )
})

t.test('a send that is given up names the laggard, and never arrives', async (t) => {
  const { cluster, call, enrol } = await setUpChannel({ window: 1 })
  const [sender, reader] = [await enrol('sender'), await enrol('reader')]
  await call(sender.send('c', 'first', { timeout: 0 }))
  await t.rejects(call(sender.send('c', 'late', { timeout: 100 })), {
    code: 'TIMEOUT',
    message: /"reader" has yet to acknowledge 1/,
  })
  const controller = new AbortController()
  const withdrawn = watch(sender.send('c', 'withdrawn', { signal: controller.signal }))
  await cluster.run(100)
  controller.abort(new Error('enough'))
  const { messages } = collect(reader, 'c')
  await call(sender.send('c', 'last'))
  await cluster.run(100)
  t.equal(withdrawn.error.message, 'enough')
  t.same(bodiesOf(messages), ['first', 'last'])
})

t.test('slow: evict drops the laggard and not a receiver that a burst has outrun', async (t) => {
  const { cluster, call, enrol, admin } = await setUpChannel(
    { window: 4, slow: 'evict' },
    { ...CLASS, roles: undefined },
  )
  const [sender, quick, stuck] = [await enrol('sender'), await enrol('quick'), await enrol('stuck')]
  const grant = await call(stuck.action('speak').acquire())
  const lost = []
  stuck.on('lost', (error) => lost.push(error))
  const { messages } = collect(quick, 'c')
  await call(Promise.all(upTo(200).map((n) => sender.send('c', n))))
  await cluster.run(100)
  t.same(bodiesOf(messages), upTo(200))
  t.match(lost, [{ code: 'REVOKED', message: '"stuck" was evicted, 4 messages behind on "c"' }])
  t.equal(grant.signal.aborted, true)
  t.match((await call(admin.getSession('s'))).holders, [{ revoked: true }], 'its tokens stay until it has stopped')
  await t.rejects(call(admin.enroll('s', { name: 'stuck' })), { code: 'FORBIDDEN', message: /give back its grants/ })
  await call(grant.abort())
  await call(admin.enroll('s', { name: 'stuck' }))
})

t.test('jitter: 80ms restores a spacing of 20 ms after delays that vary by 50 ms', async (t) => {
  async function gapsWith(qualities) {
    const { cluster, enrol } = await setUpChannel({ reliable: false, ...qualities })
    const [one, other] = cluster.followers
    const [speaker, listener] = [await enrol('speaker', { node: one }), await enrol('listener', { node: other })]
    cluster.network.relayDelayMs = () => 5 + 50 * cluster.prng.next()
    const times = []
    const { messages } = collect(listener, 'c', () => times.push(cluster.now))
    await cluster.run(100)
    const logged = cluster.reference.counts.lastFence
    for (const n of upTo(200)) {
      speaker.send('c', n)
      await cluster.run(20)
    }
    await cluster.run(500)
    t.equal(cluster.reference.counts.lastFence, logged, 'none of it has been in the log')
    return {
      bodies: bodiesOf(messages),
      worst: Math.max(...times.slice(1).map((at, before) => Math.abs(at - times[before] - 20))),
    }
  }
  const [plain, fifo, smoothed] = [
    await gapsWith({ order: 'none' }),
    await gapsWith({}),
    await gapsWith({ jitter: '80ms' }),
  ]
  t.ok(plain.worst > 20, `without it a gap is off by ${plain.worst} ms`)
  t.notSame(plain.bodies, upTo(200))
  t.same(
    plain.bodies.toSorted((a, b) => a - b),
    upTo(200),
  )
  t.ok(
    fifo.bodies.length < 200 && fifo.bodies.every((n, at) => at === 0 || n > fifo.bodies[at - 1]),
    'fifo drops what is overtaken',
  )
  t.same(smoothed.bodies, upTo(200))
  t.ok(smoothed.worst <= 1, `with it by ${smoothed.worst} ms`)
})

t.test('best effort drops the oldest for a receiver that does not read', async (t) => {
  const { cluster, call, enrol } = await setUpChannel({ reliable: false, window: 3 })
  const [speaker, listener] = [await enrol('speaker'), await enrol('listener')]
  const messages = listener.receive('c')
  await cluster.run(10)
  for (const n of upTo(50)) await call(speaker.send('c', n))
  await cluster.run(10)
  for (const n of [47, 48, 49]) t.equal((await call(messages.next())).value.body, n)
})

t.test('changing qualities mid-stream loses and repeats no reliable message', async (t) => {
  const { cluster, call, enrol, admin, stored } = await setUpChannel({ window: 8 })
  const [sender, reader] = [await enrol('sender'), await enrol('reader', { node: cluster.followers[0] })]
  const { messages } = collect(reader, 'c', () => reader.sleep(5))
  const changes = [
    { jitter: 80 },
    { window: 2 },
    { deliver: 'one' },
    { jitter: null, order: 'total' },
    { deliver: 'all', retain: 2 },
  ]
  const sending = upTo(300).map((n) => sender.send('c', n))
  for (const change of [...changes, { retain: null, order: null, reliable: false }, { reliable: true, window: 64 }]) {
    const before = messages.length
    await call(admin.setChannel('s', 'c', change))
    await cluster.until(() => messages.length >= before + 20)
  }
  await call(Promise.all(sending))
  await cluster.until(() => stored().size === 0)
  t.same(bodiesOf(messages), upTo(300))
})

t.test('a message that is sent as its channel becomes reliable goes through the log', async (t) => {
  const { cluster, call, enrol, admin } = await setUpChannel({ reliable: false })
  const [sender, reader] = [await enrol('sender'), await enrol('reader')]
  const unblock = sender.host.block((_node, toClient) => toClient)
  await call(admin.setChannel('s', 'c', { reliable: true }))
  const sending = sender.send('c', 'kept')
  await cluster.run(10)
  unblock()
  await call(sending)
  t.equal((await call(reader.receive('c').next())).value.body, 'kept')
})

t.test('deliver: one shares messages out, and hands one on under its id', async (t) => {
  const { cluster, call, enrol, stored } = await setUpChannel({ deliver: 'one' })
  const [sender, first] = [await enrol('sender'), await enrol('first', { ttl: 1000 })]
  await enrol('deaf')
  const { id } = await call(sender.send('c', 'job'))
  t.same((await call(first.receive('c').next())).value, { id, from: 'sender', body: 'job' })
  const shares = [collect(await enrol('second'), 'c').messages, collect(await enrol('third'), 'c').messages]
  for (const n of upTo(20)) await call(sender.send('c', n))
  await cluster.run(100)
  t.same(
    shares.map(({ length }) => length),
    [10, 10],
  )
  first.host.crash()
  await cluster.until(() => stored().size === 0)
  t.same(
    shares.flat().filter(({ body }) => body === 'job'),
    [{ id, from: 'sender', body: 'job' }],
  )
})

t.test('a loop goes on where the last broke off, and an unfinished job goes to another', async (t) => {
  const { cluster, call, enrol } = await setUpChannel({ deliver: 'one' })
  const [sender, reader, other] = [await enrol('sender'), await enrol('reader'), await enrol('other')]
  for (const n of upTo(4)) await call(sender.send('c', n))
  async function takeOne(me, acknowledge) {
    const messages = me.receive('c')
    for await (const { body } of messages) {
      if (acknowledge) messages.ack()
      return body
    }
  }
  t.same([await call(takeOne(reader)), await call(takeOne(reader))], [0, 1])
  await call(reader.leave())
  t.equal(await call(takeOne(other, true)), 1)
  await call(other.leave())
  const { messages } = collect(await enrol('last'), 'c')
  await cluster.run(100)
  t.same(bodiesOf(messages), [2, 3])
})

t.test('a late joiner gets the retained messages that are for it', async (t) => {
  const { cluster, call, enrol, admin, stored } = await setUpChannel({ retain: 3 }, CLASS)
  const teacher = await enrol('t', { role: 'teacher' })
  for (const [body, to] of [[1], [2], [3, 'guest'], [4, 'student']]) await call(teacher.send('c', body, { to }))
  const { messages, loop } = collect(await enrol('s', { role: 'student' }), 'c')
  await call(teacher.send('c', 5, { to: ['s', 'student'] }))
  await cluster.run(100)
  t.same(bodiesOf(messages), [2, 4, 5])
  await call(admin.closeSession('s'))
  await cluster.run(100)
  t.match(loop, { code: 'REVOKED' })
  t.equal(stored().bytes, 0)
})

for (const reliable of [true, false]) {
  t.test(`with reliable: ${reliable}, bodies arrive as they were sent`, async (t) => {
    const { cluster, call, enrol, stored } = await setUpChannel({ reliable })
    const [sender, reader] = [await enrol('sender'), await enrol('reader', { node: cluster.followers[0] })]
    const { messages } = collect(reader, 'c')
    await cluster.run(10)
    const odd = JSON.parse('{"__proto__":1,"operations":[],"message":"\\ud800"}')
    const bodies = [null, '', odd, new Uint8Array(), Uint8Array.from(upTo(200_000)), `x${'🐦'.repeat(100_000)}`, 0]
    await call(Promise.all(bodies.map((body) => sender.send('c', body))))
    await cluster.run(1000)
    t.ok(JSON.stringify(bodiesOf(messages)) === JSON.stringify(bodies))
    t.type(messages[4].body, Uint8Array)
    t.equal(stored().bytes, 0)
  })

  t.test(`with reliable: ${reliable}, a wrong call gets a clear error and loses nothing`, async (t) => {
    const qualities = { reliable, send: 'teacher', receive: 'student', during: 'speak' }
    const { cluster, call, enrol, admin, stored } = await setUpChannel(qualities, CLASS)
    const [teacher, student] = [await enrol('t', { role: 'teacher' }), await enrol('s', { role: 'student' })]
    const { messages } = collect(student, 'c')
    await t.rejects(call(teacher.send('c', 1)), {
      code: 'FORBIDDEN',
      message: '"t" may send on "c" only during "speak"',
    })
    await call(teacher.action('speak').acquire())
    await call(teacher.send('c', 'before'))
    const cyclic = []
    cyclic.push(cyclic)
    for (const [attempt, code, message] of [
      [() => student.send('c', 'x'.repeat(100_000)), 'FORBIDDEN', /"c" is for "teacher" to send on, not "student"/],
      [() => teacher.receive('c').next(), 'FORBIDDEN', /"c" is for "student" to receive/],
      [() => teacher.send('cc', 1), 'NOT_FOUND', /unknown channel "cc"; did you mean "c"/],
      [() => teacher.receive('cc').next(), 'NOT_FOUND', /unknown channel "cc"/],
      [() => teacher.send('c', 1, { to: 'guest' }), 'FORBIDDEN', /"guest" may not receive/],
      [() => teacher.send('c', 1, { to: 'students' }), 'NOT_FOUND', /did you mean "student"/],
      [() => teacher.send('c', 1, { too: 's' }), 'INVALID', /unknown option "too"/],
      [() => teacher.send('c', undefined), 'INVALID', /cannot be written as JSON/],
      [() => teacher.send('c', Promise.resolve(1)), 'INVALID', /it holds a Promise/],
      [() => teacher.send('c', { image: Buffer.of(1) }), 'INVALID', /it holds bytes/],
      [() => teacher.send('c', [NaN]), 'INVALID', /it holds NaN/],
      [() => teacher.send('c', cyclic), 'INVALID', /cannot be written as JSON/],
      [() => teacher.send('c', new Uint8Array(LIMITS.bodyBytes + 1)), 'LIMIT', /larger than 16777216 bytes/],
      [() => admin.setChannel('s', 'c', { speed: 1 }), 'INVALID', /speed/],
      [
        () => admin.setChannel('s', 'c', { reliable: false, order: 'total' }),
        'INVALID',
        /c\.order: total order comes from the log/,
      ],
      [() => admin.setChannel('s', 'c', { during: 'spek' }), 'INVALID', /did you mean "speak"/],
      [
        () => admin.createSession('x', { protocol: 'x', channels: { c: { deliver: 'one', retain: 1 } } }),
        'INVALID',
        /channels\.c\.retain/,
      ],
    ]) {
      await t.rejects(call(attempt()), { code, message }, String(attempt))
    }
    await call(teacher.send('c', 'after'))
    await cluster.run(100)
    t.same(bodiesOf(messages), ['before', 'after'])
    t.equal(stored().bytes, 0)
  })
}

t.test('a lock is granted while a long body is on its way', async (t) => {
  const { cluster, call, enrol } = await setUpChannel({})
  const sender = await enrol('sender')
  const sending = watch(sender.send('c', new Uint8Array(1_000_000)))
  await cluster.run(3)
  await call(sender.client.lock('x').acquire())
  t.equal(sending.state, 'pending')
  t.equal((await call(sending.settled)).state, 'resolved')
})

t.test('past the limit on stored messages a send is refused, and room comes back', async (t) => {
  const { cluster, call, enrol, admin, stored } = await setUpChannel({})
  await call(admin.admin.setLimits({ messageBytes: 1024 * 1024 }))
  const [sender, reader] = [await enrol('sender'), await enrol('reader')]
  const body = 'x'.repeat(600_000)
  await call(sender.send('c', body))
  await t.rejects(call(sender.send('c', body)), { code: 'LIMIT', message: /1048576 bytes for messages/ })
  const { messages } = collect(reader, 'c')
  await cluster.until(() => stored().bytes === 0)
  await call(sender.send('c', body))
  await cluster.until(() => messages.length === 2)
})

t.test('sends keep their order while their channel becomes reliable', async (t) => {
  const { cluster, call, enrol, admin } = await setUpChannel({ reliable: false })
  cluster.latencyMs = () => 5
  const [sender, reader] = [await enrol('sender', { node: cluster.followers[0] }), await enrol('reader')]
  const sending = []
  for (const n of upTo(80)) {
    if (n === 10) sending.push(admin.setChannel('s', 'c', { reliable: true }))
    sending.push(sender.send('c', n))
    await cluster.run(1)
  }
  await call(Promise.all(sending))
  const { messages } = collect(reader, 'c')
  await cluster.run(100)
  t.ok(messages.length > 10)
  t.same(bodiesOf(messages), upTo(messages.length, 80 - messages.length))
})

t.test('a message for one named receiver goes when that receiver does', async (t) => {
  const { cluster, call, enrol, stored } = await setUpChannel({ deliver: 'one', window: 2 })
  const [sender, gone] = [await enrol('sender'), await enrol('gone')]
  const { messages } = collect(await enrol('other'), 'c')
  const sending = [...upTo(3).map((n) => sender.send('c', n, { to: 'gone' })), sender.send('c', 'next')]
  const outcomes = Promise.allSettled(sending)
  await cluster.run(100)
  await call(gone.leave())
  const codes = (await call(outcomes)).map(({ reason }) => reason?.code)
  t.same(codes, [undefined, undefined, 'NOT_FOUND', undefined], 'the one that was still waiting is refused')
  await cluster.until(() => stored().size === 0)
  t.same(bodiesOf(messages), ['next'])
})

t.test('a send that waits for room fails when its session is closed', async (t) => {
  const { cluster, call, enrol, admin, stored } = await setUpChannel({ window: 1 })
  const [sender] = [await enrol('sender'), await enrol('deaf')]
  await call(sender.send('c', 1))
  const waiting = watch(sender.send('c', 2))
  await cluster.run(100)
  await call(admin.closeSession('s'))
  t.match(await call(waiting.settled), { code: 'REVOKED' })
  t.equal(stored().bytes, 0)
})

t.test('a job that was on its way to a loop that ended is handed out once', async (t) => {
  const { cluster, call, enrol } = await setUpChannel({ deliver: 'one' })
  const [sender, reader] = [await enrol('sender'), await enrol('reader')]
  const first = reader.receive('c')
  await call(sender.send('c', 'job'))
  await cluster.run(10)
  await first.return()
  const { messages } = collect(reader, 'c')
  await cluster.run(100)
  t.same(bodiesOf(messages), ['job'])
})
