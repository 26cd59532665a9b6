import t from 'tap'
import { NO_SESSION } from '#src/api/pictures.js'
import { Watch } from '#src/client/sessions/watches.js'
import { MAX_HELD_REPLIES } from '#src/service/session-watches.js'
import { meter, MIB, MAX_PER_TURN, rawClients, setUpReads, times, ignoreRejection } from '../support/reads.js'
import { only } from '../support/sim.js'

const ROOM = { protocol: 'room', places: { open: 1 }, actions: { stay: { need: 'open' } }, channels: { a: {}, b: {} } }

t.test('many watchers get every event in order, a bounded amount each turn, and before the reply', async (t) => {
  const { cluster, client, call, all } = await setUpReads()
  await call(client.createSession('room', ROOM))
  const watchers = await rawClients(cluster, 100)
  for (const watcher of watchers) watcher.send({ type: 'watch', session: 'room', since: 0 })
  const started = new Set()
  client.watchSession('room', ({ type, fence }) => type === 'started' && started.add(fence))
  await cluster.run(50)
  const figures = meter(cluster)
  const acquire = async () => {
    const { fence } = await client.action('room', 'stay').acquire({ label: '.'.repeat(100) })
    return started.has(fence) && fence
  }
  const fences = await all(600, acquire)
  await cluster.run(50)
  t.ok(fences.every(Boolean), 'the caller saw each grant start before its call returned')
  const fencesOf = (watcher) => watcher.of('events').flatMap(({ events }) => events.map(({ fence }) => fence))
  t.ok(watchers.every((watcher) => fencesOf(watcher).join() === fences.join()))
  t.ok(figures.total > 8 * MIB && figures.mostAtOnce < MAX_PER_TURN, JSON.stringify(figures))
})

t.test('a renewal passes the pictures that its connection is owed, and a reply does not', async (t) => {
  const { cluster, client, call, all } = await setUpReads()
  await call(client.createSession('room', ROOM))
  const [raw] = await rawClients(cluster, 1)
  raw.send({ type: 'open', ttl: 60_000, tag: 0 })
  await cluster.run(50)
  const [{ lease }] = raw.of('opened')
  await all(2, () => client.action('room', 'stay').acquire())
  // The scheduler is kept busy, as by many other clients.
  const { readScheduler } = cluster.leader.replica
  readScheduler.spent.work = Infinity
  raw.heard = []
  raw.send({ type: 'watch', session: 'room', since: 0 })
  raw.send({ type: 'batch', lease, seq: 0, ack: 0, operations: [{ type: 'enroll', session: 'room', name: 'ann' }] })
  raw.send({ type: 'renew', lease, tag: 1, ack: 0 })
  await cluster.run(50)
  readScheduler.beginTurn()
  await cluster.run(50)
  t.same(
    raw.heard.map(({ type }) => type),
    ['renewed', 'picture', 'replies'],
  )
})

t.test('a watcher that the node cannot keep up with skips to a new picture', async (t) => {
  const { cluster, client, call, all } = await setUpReads()
  await call(client.createSession('room', ROOM))
  const [raw] = await rawClients(cluster, 1)
  raw.send({ type: 'watch', session: 'room', since: 0 })
  await cluster.run(50)
  const { readScheduler } = cluster.leader.replica
  readScheduler.spent.work = Infinity
  await all(1100, () => client.action('room', 'stay').acquire())
  await cluster.run(6000)
  await call(client.action('room', 'stay').acquire())
  readScheduler.beginTurn()
  await cluster.run(50)
  t.same([raw.of('events').length, raw.of('picture').map(({ picture }) => picture.running.length)], [0, [0, 1101]])
})

t.test('the pictures after a snapshot are spread over turns', async (t) => {
  const { cluster, client, call, all } = await setUpReads({ size: 3, checkpointEntries: 8 })
  await call(client.createSession('room', ROOM))
  const [node] = cluster.followers
  const watchers = await rawClients(cluster, 100, node)
  for (const watcher of watchers) watcher.send({ type: 'watch', session: 'room', since: 0 })
  await cluster.run(50)
  const heal = cluster.network.drop(({ to }) => to === node.id)
  await all(100, () => client.action('room', 'stay').acquire({ label: '.'.repeat(1000) }))
  await cluster.run(30_000)
  for (let at = 0; at < 100; at++) await call(client.action('room', 'stay').fire())
  const figures = meter(cluster, node)
  heal()
  await cluster.until(() => watchers.every((one) => one.of('picture').at(-1).picture.running.length === 100))
  t.ok(node.log.includes('installing a snapshot'))
  t.ok(figures.total > 10 * MIB && figures.mostAtOnce < MAX_PER_TURN, JSON.stringify(figures))
})

t.test('a picture in pages adds up to the session, through changes between the pages and a move', async (t) => {
  const { cluster, client, call, all } = await setUpReads({ size: 3 })
  await call(client.createSession('room', ROOM))
  const stay = () => client.action('room', 'stay').acquire()
  const grants = await all(1100, stay)
  const people = await all(200, (at) => client.enroll('room', { name: `p${at}` }))
  const [node] = cluster.followers
  const watcher = await cluster.connect(only(node))
  const [known, surprises] = [new Set(), []]
  watcher.watchSession('room', ({ type, name, fence }) => {
    if (type === 'enabled') return
    const begins = type === 'joined' || type === 'started'
    if (known.has(name ?? fence) === begins) surprises.push(`${type} ${name ?? fence}`)
    known[begins ? 'add' : 'delete'](name ?? fence)
  })
  const takeAny = (list) => list.splice(cluster.prng.whole(0, list.length - 1), 1)[0]
  const churn = async (rounds) => {
    for (let round = 0; round < rounds; round++) {
      const person = takeAny(people)
      const enrolAgain = async () => people.push(await client.enroll('room', { name: person.name }))
      await call(
        Promise.all([
          takeAny(grants).release(),
          person.leave().then(round % 2 ? enrolAgain : undefined),
          stay().then((grant) => grants.push(grant)),
        ]),
      )
    }
  }
  const expected = () => [...grants.map(({ fence }) => fence), ...people.map(({ name }) => name)].sort().join()
  cluster.latencyMs = () => 2
  for (const disturb of [() => undefined, () => (node.crash(), churn(5).then(() => node.restart()))]) {
    await disturb()
    await churn(10)
    await cluster.run(5000)
    t.ok([...known].sort().join() === expected())
    t.same(surprises, [])
  }
  const channels = await call(client.listChannels('room'))
  t.ok(
    JSON.stringify(channels) === JSON.stringify(cluster.reference.messaging.channels.describe('room')),
    'all receivers',
  )
})

t.test('large whole pictures are spaced in time, whoever asks for them, and other reads pass them', async (t) => {
  const { cluster, client, call, all } = await setUpReads()
  await call(client.createSession('room', ROOM))
  const grow = (count) => all(count, () => client.action('room', 'stay').acquire({ label: '\0'.repeat(1024) }))
  for (const [grants, answer] of [
    [350, 'picture'],
    [350, 'error'],
  ]) {
    await grow(grants)
    const [reader, ...watchers] = await rawClients(cluster, 4)
    const answered = () => watchers.filter((one) => one.of(answer).length > 0).length
    for (const watcher of watchers) watcher.send({ type: 'watch', session: 'room', since: 0 })
    reader.send({ type: 'watch', session: 'other', since: 0, page: 'first' })
    await cluster.run(15)
    t.same([answered(), reader.of('picture').length], [1, 1], `one ${answer} of over 2 MiB in 15 ms`)
    await cluster.run(200)
    t.equal(answered(), 3)
    for (const watcher of watchers) watcher.handler.closed()
  }
})

t.test('ended watches leave nothing queued, and a watcher with too many held replies is disconnected', async (t) => {
  const { cluster } = await setUpReads()
  const [raw] = await rawClients(cluster, 1)
  const watches = cluster.leader.run.service.subscriptions.sessions
  cluster.leader.replica.readScheduler.spent.work = Infinity
  const watch = { type: 'watch', session: 'room', since: 0 }
  raw.send(watch, { type: 'unwatch', session: 'room' })
  await cluster.run(50)
  const [[connection, { outbox }]] = watches.subscribers
  t.ok(outbox.isEmpty)

  raw.send(watch)
  await cluster.run(50)
  const holdReply = () => watches.afterEvents(connection, () => t.fail('a reply passed the picture'))
  times(MAX_HELD_REPLIES, holdReply)
  t.same(raw.of('error'), [])
  holdReply()
  t.match(raw.of('error'), [{ error: { code: 'LIMIT', message: /replies are waiting/ } }])
  t.ok(outbox.isEmpty)
})

t.test('a picture that is too long for one piece is refused to a client that cannot take pages', async (t) => {
  const { cluster, client, call, all } = await setUpReads()
  await call(client.createSession('room', ROOM))
  await all(700, () => client.action('room', 'stay').acquire({ label: '\0'.repeat(1024) }))
  const [raw] = await rawClients(cluster, 1)
  raw.send({ type: 'watch', session: 'room', since: 0 })
  await cluster.run(50)
  t.match(raw.heard.at(-1), { type: 'error', error: { code: 'LIMIT', message: /picture of the session "room"/ } })

  let running = 0
  client.watchSession('room', ({ type }) => (running += Number(type === 'started')))
  await cluster.run(100)
  t.equal(running, 700)
})

t.test(
  'a listener hears of nothing twice, and of no end without a start, when events come between pages',
  async (t) => {
    const grant = (fence) => ({ action: 'stay', participant: null, label: null, fence })
    const person = (name, role = null) => ({ name, role })
    const [watch, heard] = [new Watch(), []]
    const page = (participants, running, about) =>
      watch.onMessage({
        type: 'picture',
        session: 'room',
        index: 1,
        picture: { ...NO_SESSION, exists: true, participants, running },
        ...about,
      })
    page([person('stays'), person('gone'), person('back')], [grant(1), grant(2)])
    watch.listeners.add(({ type, name, fence }) => heard.push(`${type} ${name ?? fence}`))
    page([person('stays')], [], { more: true })
    const events = [
      { type: 'left', ...person('unseen') },
      { type: 'joined', ...person('back', 'lead') },
      { type: 'finished', ...grant(3), outcome: 'finish' },
      { type: 'started', ...grant(5) },
    ]
    watch.onMessage({ type: 'events', session: 'room', index: 2, events })
    page([person('back', 'lead')], [grant(2), grant(4), grant(5)], { continued: true })
    t.same(heard, [
      'joined unseen',
      'left unseen',
      'left back',
      'joined back',
      'started 3',
      'finished 3',
      'started 5',
      'finished 1',
      'left gone',
      'started 4',
    ])
  },
)

t.test('a change costs each watcher of a worklist what changed, and their copies stay right', async (t) => {
  const { cluster, client, call, all } = await setUpReads()
  await call(client.deployWorkflow({ workflow: 'w', tasks: { review: { user: 'nurse' } } }))
  const start = (id) => client.startRun('w', { id, input: { text: '.'.repeat(200) } })
  await all(300, (at) => start(`r${at}`))
  const copies = []
  for (const at of times(20, Number)) {
    const limit = [1, 10, 300, 1000][at % 4]
    const watcher = await cluster.connect()
    watcher.watchWorklist('nurse', (items) => (copies[at] = { limit, items }), { limit })
  }
  await cluster.run(100)
  const summaryOf = (items) => items.map(({ id, claimedBy }) => `${id} ${claimedBy}`).join()
  const areRight = async () => {
    await cluster.run(100)
    const truth = await call(client.worklist('nurse'))
    return copies.every(({ limit, items }) => summaryOf(items) === summaryOf(truth.slice(0, limit)))
  }
  const figures = meter(cluster)
  const item = (at) => client.workItem(`r${at}`, 'review', 'ann')
  for (const [change, act, most] of [
    ['a claim', () => item(0).claim(), 150],
    ['a completion', () => item(0).complete(), 700],
    ['a new item', () => start('new'), 700],
  ]) {
    figures.total = 0
    await call(act())
    await cluster.run(100)
    t.ok(figures.total < 20 * most, `${change} cost ${figures.total} characters`)
    t.ok(await areRight())
  }
  const { prng } = cluster
  for (let round = 0; round < 6; round++) {
    for (let step = 0; step < 30; step++) {
      const one = item(prng.whole(1, 15 + 10 * round))
      const acts = [() => one.claim(), () => one.unclaim(), () => one.claim().then(() => one.complete()), () => start()]
      ignoreRejection(prng.pick(acts)())
      await cluster.run(prng.pick([0, 0, 0.3, 1]))
    }
    if (round === 3) await all(400, () => start())
    t.ok(await areRight(), `after round ${round}`)
  }
})

t.test("closing a client is no error for its worklist's watch", async (t) => {
  const { cluster, client, call } = await setUpReads()
  const heard = []
  client.watchWorklist('nurse', (items) => heard.push(items), { onError: (error) => heard.push(error) })
  await cluster.run(50)
  await call(client.close())
  await cluster.run(50)
  t.same(heard, [[]])
})
