import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { Queries } from '#src/client/connection/queries.js'
import { connectToCounter, only, totalOn, watch } from '../support/sim.js'

const club = (leave) => ({
  protocol: 'club',
  roles: { member: { leave } },
  places: { a: 1 },
  actions: { use: { hold: 'a' } },
})
const ANN = { name: 'ann', role: 'member' }

async function start(protocol, options) {
  const cluster = new SimCluster()
  await cluster.elected()
  const host = cluster.newHost()
  const client = await cluster.connect({ ttl: '60s', retryFor: '1s', ...options }, host)
  const call = (promise) => cluster.await(promise)
  await call(client.createSession('s', protocol))
  return { cluster, host, client, call, session: () => cluster.leader.replica.machine.views.describe('s') }
}

const replies = ({ text }) => text.includes('"replies"')
const requests = ({ text }) => text.includes('"batch"')

t.test('an enrolment that lands unheard is taken back, even where nobody may leave', async (t) => {
  const { cluster, host, client, call, session } = await start(club('false'))
  host.drops = replies
  await t.rejects(call(client.enroll('s', ANN)), { code: 'OUTCOME_UNKNOWN' })
  host.drops = () => false
  await cluster.run(5000)
  t.same(session().participants, [])
})

t.test('taking back an unheard enrolment spares the retry that follows it', async (t) => {
  for (const lost of [replies, requests]) {
    const { cluster, host, client, call, session } = await start(club('true'))
    host.drops = lost
    await t.rejects(call(client.enroll('s', ANN)), { code: 'OUTCOME_UNKNOWN' })
    host.drops = () => false
    await call(client.enroll('s', ANN))
    await cluster.run(5000)
    t.match(session().participants, [ANN])
  }
})

t.test('a leave that goes unanswered still happens', async (t) => {
  const { cluster, host, client, call, session } = await start(club('true'))
  const ann = await call(client.enroll('s', ANN))
  host.drops = requests
  await t.rejects(call(ann.leave()), { code: 'OUTCOME_UNKNOWN' })
  host.drops = () => false
  await cluster.run(5000)
  t.same(session().participants, [])
  t.ok(ann.signal.aborted)
})

for (const onAbort of ['park', 'finish']) {
  for (const ending of ['leave', 'close']) {
    t.test(`${ending} rolls back a grant that its client never saw, despite onAbort: ${onAbort}`, async (t) => {
      const actions = { work: { take: 'todo', give: 'done', onAbort }, add: { give: 'todo' } }
      const { cluster, host, client, call, session } = await start({
        protocol: 'p',
        places: { todo: 0, done: 0 },
        actions,
      })
      const worker = await call(client.enroll('s', { name: 'worker' }))
      const waiting = watch(worker.action('work').acquire())
      await cluster.run(100)
      host.drops = ({ text }) => text.includes('"granted"')
      const other = await cluster.connect()
      await call(other.action('s', 'add').fire())
      t.equal(session().holders.length, 1)
      await call(ending === 'leave' ? worker.leave() : client.close())
      await call(waiting.settled)
      t.equal(waiting.code, 'CLOSED')
      t.same(session().marking, { todo: 1, done: 0 })
    })
  }
}

t.test('a queued fire whose lease is lost may have happened, and says so', async (t) => {
  const { cluster, host, client, call } = await start({
    protocol: 'p',
    places: { a: 0 },
    actions: { use: { take: 'a' } },
  })
  const fired = watch(client.action('s', 'use').fire())
  await cluster.run(100)
  host.drops = () => true
  await cluster.run(60_000)
  await call(fired.settled)
  t.equal(fired.code, 'OUTCOME_UNKNOWN')
})

t.test('a client moves off a follower that hears the leader but cannot reach it', async (t) => {
  const cluster = new SimCluster()
  const leader = await cluster.elected()
  const [mute, healthy] = cluster.followers
  const host = cluster.newHost()
  const { add } = await connectToCounter(cluster, { ...only(mute), endpoints: [mute.endpoint, healthy.endpoint] }, host)
  const carriers = new Set()
  host.drops = ({ node, text }) => void (text.includes('"fire"') && carriers.add(node))
  await cluster.await(add.fire())
  const [first] = carriers
  cluster.network.drop(({ from }) => from === first.id)
  await cluster.await(add.fire())
  t.equal(carriers.size, 2)
  t.equal(totalOn(leader), 2)
})

t.test('a leave that is tried again never ends a later enrolment of the same name', async (t) => {
  const { cluster, host, client, call, session } = await start(club('true'))
  const first = await call(client.enroll('s', ANN))
  host.drops = requests
  await t.rejects(call(first.leave()), { code: 'OUTCOME_UNKNOWN' })
  const holding = client.enroll('s', ANN).then((second) => second.action('use').acquire())
  const [stale, again] = [watch(first.action('use').fire()), watch(first.leave())]
  host.drops = () => false
  const { fence } = await call(holding)
  await cluster.run(3000)
  t.match(session(), { participants: [ANN], holders: [{ fence }] })
  t.same([stale.state, again.state], ['rejected', 'resolved'])
})

t.test('a holder whose leave cannot even be asked about is told that it has not left', async (t) => {
  const { cluster, host, client, call, session } = await start(club('true'))
  const ann = await call(client.enroll('s', ANN))
  const grant = await call(ann.action('use').acquire())
  host.drops = requests
  await t.rejects(call(ann.leave()), { code: 'UNAVAILABLE' })
  host.drops = () => false
  await cluster.run(5000)
  t.same([grant.signal.aborted, session().holders.length], [false, 1])
})

t.test('closing sees a release and a withdrawal through an outage', async (t) => {
  const actions = {
    work: { take: 'todo', give: 'done' },
    risky: { take: 'todo', onAbort: 'park' },
    add: { give: 'todo' },
  }
  const protocol = { protocol: 'p', places: { todo: 1, done: 0 }, actions }
  const { cluster, host, client, call, session } = await start(protocol, { retryFor: '10s' })
  const grant = await call(client.action('s', 'work').acquire())
  watch(client.action('s', 'risky').acquire())
  await cluster.run(100)
  host.drops = ({ text }) => requests({ text }) || text.includes('"granted"')
  await call((await cluster.connect()).action('s', 'add').fire())
  const [released, closed] = [watch(grant.release()), watch(client.close())]
  await cluster.run(4000)
  host.drops = () => false
  await call(closed.settled)
  t.equal(released.value, true)
  t.same([session().marking, session().holders], [{ todo: 1, done: 1 }, []])
})

t.test('closing is sent again if it is lost, and gives up after a second and a half', async (t) => {
  for (const [losses, holders] of [
    [1, 0],
    [Infinity, 1],
  ]) {
    const { cluster, host, client, call, session } = await start({ protocol: 'p', actions: { use: {} } })
    await call(client.action('s', 'use').acquire())
    let sent = 0
    host.drops = ({ text }) => text.includes('"close"') && ++sent <= losses
    const closing = watch(client.close())
    await cluster.run(1510)
    t.same([closing.state, session().holders.length], ['resolved', holders])
  }
})

t.test('in an outage, closing stops soon after its last caller has been told', async (t) => {
  const protocol = { protocol: 'p', places: { a: 0 }, actions: { use: { hold: 'a' } } }
  const { cluster, host, client } = await start(protocol, { ttl: '60s', retryFor: '30s' })
  const waiting = watch(client.action('s', 'use').acquire())
  await cluster.run(100)
  host.drops = () => true
  const closing = watch(client.close())
  await cluster.run(4100)
  t.same([waiting.code, closing.state], ['CLOSED', 'resolved'])
})

t.test('a read moves off a follower that cannot reach the leader, though it answers other questions', async (t) => {
  const cluster = new SimCluster()
  await cluster.elected()
  const [mute, healthy] = cluster.followers
  const client = await cluster.connect({ ...only(mute), endpoints: [mute.endpoint, healthy.endpoint] })
  cluster.network.drop(({ from }) => from === mute.id)
  const read = client.listSessions()
  watch(client.createSession('s', 'bad: 1'))
  t.same(await cluster.await(read), [])
})

t.test('a TTL too short for the disks is named as the cause', async (t) => {
  const cluster = new SimCluster()
  await cluster.elected()
  cluster.diskLatencyMs = () => 600
  const client = await cluster.connect({ ttl: '1s' })
  await t.rejects(cluster.await(client.lock('a').acquire()), { code: 'UNAVAILABLE', message: /so raise ttl/ })
})

t.test('a read that falls due while others are being failed is failed too, and not forgotten', async (t) => {
  let now = 0
  const timers = []
  // A real clock moves between any two readings.
  const clock = { now: () => now++, after: (_ms, ring) => void timers.push(ring) }
  const queries = new Queries({ problem: 'no node' }, clock, 1000)
  const reads = Array.from({ length: 50 }, () => watch(queries.ask({ type: 'sessions' })))
  for (now = 1000; timers.length > 0;) timers.shift()()
  await new Promise(setImmediate)
  t.same(new Set(reads.map(({ code }) => code)), new Set(['UNAVAILABLE']))
})

t.test('closing just after a lost reply still reports the call as it went', async (t) => {
  const cluster = new SimCluster()
  const host = cluster.newHost()
  const { client, add } = await connectToCounter(cluster, {}, host)
  host.drops = ({ text }) => text.includes('"replies"')
  const call = watch(add.fire())
  await cluster.run(20)
  host.drops = () => false
  await cluster.await(client.close())
  t.same([call.state, totalOn(cluster.leader)], ['resolved', 1])
})
