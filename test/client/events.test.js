import { coordinate, defineProtocol } from 'petrel'
import t from 'tap'
import { twoClients } from '../support/clients.js'
import { only, watch } from '../support/sim.js'

const LECTURE = defineProtocol({
  protocol: 'lecture',
  roles: { instructor: { min: 1 }, student: {} },
  places: { floor: 1 },
  actions: {
    present: { role: 'instructor', hold: 'floor' },
    ask: { role: 'student', hold: 'floor' },
    nod: { instant: true },
  },
})
const STUDENT = { name: 's', role: 'student' }
const INSTRUCTOR = { name: 'i', role: 'instructor' }

/** Returns a function that gives the events since its last call. */
function record(participant) {
  const heard = []
  for (const event of ['enabled', 'disabled', 'started', 'finished', 'joined', 'left', 'lost']) {
    participant.on(event, (subject, details) =>
      heard.push([event, subject.code ?? subject, details?.outcome].join(' ').trim()),
    )
  }
  return () => heard.splice(0)
}

t.test("a participant hears of everyone's actions, and of what its own role may do", async (t) => {
  const { cluster, one, two, call } = await twoClients(LECTURE)
  const me = await call(one.enroll('s', STUDENT))
  const heard = record(me)
  t.same(me.enabled(), [])
  const instructor = await call(two.enroll('s', INSTRUCTOR))
  t.same(instructor.enabled(), ['nod', 'present'])
  await call(instructor.action('present').run(() => undefined))
  await call(instructor.action('nod').fire())
  await call(instructor.leave())
  await cluster.run(10)
  t.same(heard(), [
    ...['joined i', 'enabled ask', 'enabled nod'],
    ...['started present', 'disabled ask', 'finished present finish', 'enabled ask'],
    ...['started nod', 'finished nod finish', 'left i'],
  ])
  await call(me.action('ask').acquire())
  t.same(me.enabled(), ['nod'], 'as soon as its own call returns')
  await call(me.leave())
  t.same([me.enabled(), heard().includes('lost CLOSED')], [[], false])
  t.throws(() => me.on('enable', () => undefined), /unknown event "enable"/)
})

t.test(
  'what changed while a client was away is told once, from the state, and a lagging node undoes nothing',
  async (t) => {
    const { cluster, two, call } = await twoClients(LECTURE)
    const [first, laggard] = cluster.followers
    const host = cluster.newHost()
    const client = await cluster.connect({ endpoints: [first.endpoint, laggard.endpoint], discover: false }, host)
    const me = await call(client.enroll('s', STUDENT))
    const heard = record(me)
    const mend = cluster.network.cut(({ to, message }) => to === laggard.id && message.entries?.length > 0)
    const instructor = await call(two.enroll('s', INSTRUCTOR))
    const grant = await call(instructor.action('present').acquire())
    await cluster.run(10)
    heard()
    const unblock = host.block((node) => node === first)
    host.resetConnections()
    await call(grant.release())
    await cluster.run(2000)
    t.same(heard(), [], 'the laggard knows less than the client')
    mend()
    await cluster.run(1000)
    unblock()
    await cluster.run(1000)
    t.same(
      heard().map((event) => event.replace(/ (finish|unknown)$/, '')),
      ['finished present', 'enabled ask'],
    )
  },
)

t.test('a node that catches up by snapshot tells its watchers what they missed', async (t) => {
  const { cluster, two, call } = await twoClients(LECTURE, { checkpointEntries: 4 })
  const [behind] = cluster.followers
  const watcher = await cluster.connect(only(behind))
  const heard = []
  watcher.watchSession('s', ({ type, action, name }) => heard.push(`${type} ${action ?? name}`))
  await cluster.run(10)
  const mend = cluster.network.isolate(behind.id)
  const instructor = await call(two.enroll('s', INSTRUCTOR))
  const grant = await call(instructor.action('present').acquire())
  for (let count = 0; count < 20; count++) await call(instructor.action('nod').fire())
  mend()
  await cluster.converged()
  await call(grant.abort())
  await cluster.run(10)
  t.ok(behind.log.includes('installing a snapshot'))
  // The nods after the snapshot are replayed.
  t.same(
    heard.filter((event) => !/^(started|finished) nod/.test(event)),
    ['joined i', 'started present', 'enabled nod', 'finished present', 'enabled ask', 'enabled present'],
  )
})

t.test('a lost lease is an event, and once and off work as usual', async (t) => {
  const { cluster, host, one, two, call } = await twoClients(LECTURE)
  const me = await call(one.enroll('s', INSTRUCTOR))
  const heard = []
  const never = () => heard.push('never')
  me.once('joined', (name) => heard.push(name))
    .once('joined', never)
    .off('joined', never)
  me.on('lost', ({ code }) => heard.push(code))
  for (const name of ['a', 'b']) await call(two.enroll('s', { name, role: 'student' }))
  await cluster.run(10)
  host.drops = () => true
  await cluster.run(10_000)
  t.same(heard, ['a', 'LEASE_LOST'])
})

t.test('coordinate runs the methods that are actions under their grants, and leaves the rest alone', async (t) => {
  const { cluster, one, two, call } = await twoClients(LECTURE)
  class Student {
    #asked = []
    ask(topic) {
      if (!topic) throw new Error('no topic')
      return this.#asked.push(topic)
    }
    get asked() {
      return this.#asked
    }
    async askTwice() {
      return [await this.ask('once'), await this.ask('twice')]
    }
    count() {
      return this.#asked.length
    }
  }
  const fences = []
  const onGrant = (_action, { fence }) => fences.push(fence)
  const me = await call(one.enroll('s', STUDENT))
  t.throws(() => coordinate(Object.freeze(new Student()), me), /frozen/)
  const student = coordinate(coordinate(new Student(), me), me, { onGrant })
  const floor = await call((await call(two.enroll('s', INSTRUCTOR))).action('present').acquire())
  const asked = watch(student.ask('nets'))
  await cluster.run(100)
  t.same([asked.state, student.count()], ['pending', 0])
  await call(floor.release())
  t.same([(await call(asked.settled)).value, student.asked, fences], [1, ['nets'], [floor.fence + 1]])
  t.same([await call(student.askTwice()), fences.length], [[2, 3], 3], 'calls through this are granted too')
  await t.rejects(call(student.ask()), /no topic/)
  t.same([student instanceof Student, (await call(one.getSession('s'))).holders], [true, []])
})

t.test('a session that closes within the entries that a snapshot skips is still told as closed, once', async (t) => {
  const { cluster, two, call } = await twoClients(LECTURE, { checkpointEntries: 1 })
  const [behind] = cluster.followers
  const heard = []
  ;(await cluster.connect(only(behind))).watchSession('s', ({ type }) => heard.push(type))
  await cluster.run(10)
  const mend = cluster.network.isolate(behind.id)
  await call(two.closeSession('s'))
  await cluster.run(4000)
  for (let count = 0; count < 5; count++) await call(two.lock('a').fire())
  mend()
  await cluster.converged()
  await cluster.run(10)
  t.ok(behind.log.includes('installing a snapshot'))
  t.same(heard, ['closed'])
})
