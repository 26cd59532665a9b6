// What keeps a crowd of clients that all reconnect from overwhelming the nodes. It counts dials and work, not time.
import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { Pacer } from '#src/base/pacer.js'
import { Backoff } from '#src/client/connection/backoff.js'
import { LeaseKeeper } from '#src/client/lease/keeper.js'
import { helloOf } from '../support/raw-client.js'
import { connectToCounter } from '../support/sim.js'

const UNCHECKED = { restores: 0, hashes: 0 }
const CROWD = 200

/** A client that holds a lock. Its dials, and those of its standby, are added to `dials`. */
async function holder(cluster, name, dials) {
  const [main, thread] = [cluster.newHost(), cluster.newHost()]
  const noted = (who, dial) => (endpoint, events) => {
    dials.push({ who, endpoint, at: cluster.now })
    return dial(endpoint, events)
  }
  main.dial = noted('client', main.dial)
  const post = (duty) => {
    new LeaseKeeper(duty, { clock: thread.clock, dial: noted('standby', thread.dial), forwardRecall: () => undefined })
    return { takeRecall: () => undefined, close: () => undefined }
  }
  main.startKeeper = () => ({ started: Promise.resolve(), post })
  const client = await cluster.connect({ endpoints: [cluster.leader.endpoint] }, main)
  return cluster.await(client.lock(name).acquire())
}

async function crowded(size = CROWD) {
  const cluster = new SimCluster(UNCHECKED)
  const leader = await cluster.elected()
  const [dials, grants] = [[], []]
  for (let at = 0; at < size; at++) grants.push(await holder(cluster, `own-${at}`, dials))
  await cluster.until(() => leader.run.gateway.clientCount === size)
  // Until each has heard from a pong how many others there are.
  await cluster.run(1500)
  dials.length = 0
  return { cluster, leader, dials, lost: () => grants.filter(({ signal }) => signal.aborted).length }
}

const mostWithin = (ms, dials) =>
  Math.max(...dials.map((first) => dials.filter(({ at }) => at >= first.at && at < first.at + ms).length))

t.test('a crowd spreads its dials after a leader dies, and stays on the nodes that it finds', async (t) => {
  const { cluster, leader, dials, lost } = await crowded()
  leader.kill()
  await cluster.run(400)
  const toSurvivors = dials.filter(({ endpoint }) => endpoint !== leader.endpoint)
  t.ok(mostWithin(50, toSurvivors) < CROWD / 2, 'they did not all dial at once')
  t.equal(toSurvivors.length, dials.length, 'nor did any dial the node that it had lost')
  t.equal(
    cluster.leader.run.gateway.clientCount + cluster.followers.find(({ up }) => up).run.gateway.clientCount,
    CROWD,
  )
  await cluster.run(3000)
  t.same([dials.length, lost()], [CROWD, 0], 'one dial each was enough')
})

t.test('a client whose caller is waiting does not take its turn among an idle crowd', async (t) => {
  const { cluster, leader } = await crowded()
  const { add } = await connectToCounter(cluster, { endpoints: [leader.endpoint] })
  await cluster.run(200)
  const began = cluster.now
  const fired = add.fire()
  leader.kill()
  await cluster.await(fired)
  t.ok(cluster.now - began < 50, `it was served after ${cluster.now - began} simulated ms`)
})

t.test('of an idle crowd, a client whose renewal is due dials sooner', async (t) => {
  function firstDialAt(renewalDue) {
    const backoff = Object.assign(new Backoff(2000, () => 0.8), { spreadMs: 2000 })
    let now = 0
    while (!backoff.mayDial(now, { urgent: false, lost: true, dialling: false, renewalDue })) now += 100
    return now
  }
  t.same([firstDialAt(true), firstDialAt(false)], [400, 1600])
})

t.test('a client in a browser dials less and less often in an outage', async (t) => {
  const backoff = new Backoff(2000, () => 1, 5000)
  const dials = []
  for (let now = 0; now < 8000; now += 100) {
    if (!backoff.mayDial(now, { urgent: true, lost: true, dialling: false, renewalDue: false })) continue
    backoff.dialled(now)
    dials.push(now)
  }
  t.same(dials, [0, 100, 200, 400, 800, 1600, 3200, 5200, 7200])
})

t.test('a lone idle client reconnects at once, and goes straight to the new leader', async (t) => {
  const { cluster, leader } = await crowded(1)
  leader.kill()
  await cluster.run(50)
  t.equal(cluster.leader.run.gateway.clientCount, 1)
})

t.test('clients back off in an outage, and their standbys do not add to the dials at once', async (t) => {
  const { cluster, dials, lost } = await crowded(20)
  const began = cluster.now
  for (const node of cluster.nodes) node.kill()
  await cluster.run(5000)
  const roundsAfter = (ms) => dials.filter(({ who, at }) => who === 'client' && at > began + ms).length / 3 / 20
  t.ok(roundsAfter(4000) <= 4, `each went round the nodes ${roundsAfter(4000)} times in the fifth second`)
  const first = dials.find(({ who }) => who === 'standby')
  // The oldest renewal is 2.5 s old at the start, and is overdue at 3.75 s.
  t.ok(first.at - began > 2200, 'a standby leaves the first tries to a client that is running')
  for (const node of cluster.nodes) await node.start()
  await cluster.run(10_000)
  t.equal(lost(), 0)
})

/** Connections that speak for themselves and never back off. `turns` has what they were sent in each turn. */
function rawCrowd(cluster, node) {
  const turns = [[]]
  const { process, gateway } = node.run
  const heard = (name) => (frame) => {
    if (turns.at(-1).length === 0) process.soon(() => turns.push([]))
    turns.at(-1).push(...JSON.parse(frame).map(({ type }) => ({ name, type })))
  }
  function open(name) {
    const handler = gateway.accept({ address: '', send: heard(name), close() {} })
    const send = (message) => handler.frame(JSON.stringify([message]))
    send(helloOf(name))
    return send
  }
  return {
    open,
    turns,
    indexOf: (name, type) => turns.flat().findIndex((one) => one.name === name && one.type === type),
  }
}

t.test('a connection that sends empty frames and no hello does not delay the next client', async (t) => {
  const cluster = new SimCluster({ size: 1, ...UNCHECKED })
  const node = await cluster.elected()
  const crowd = rawCrowd(cluster, node)
  const handler = node.run.gateway.accept({ address: '', send() {}, close() {} })
  for (let frame = 0; frame < 2000; frame++) handler.frame('[]')
  let turns = 0
  const countTurns = () => crowd.indexOf('next', 'cluster') === -1 && (turns++, node.run.process.soon(countTurns))
  crowd.open('next')
  countTurns()
  await cluster.run(50)
  t.ok(turns <= 2, `it was answered after ${turns} turns`)
})

t.test('a node answers a burst of hellos a few in each turn, and a ping goes before them', async (t) => {
  const cluster = new SimCluster({ size: 1, ...UNCHECKED })
  const { open, turns, indexOf } = rawCrowd(cluster, await cluster.elected())
  const early = open('early')
  await cluster.run(10)
  for (let at = 0; at < 2000; at++) open(`late-${at}`)
  early({ type: 'ping' })
  await cluster.run(10)
  t.equal(cluster.leader.run.gateway.clientCount, 2001)
  t.ok(Math.max(...turns.map(({ length }) => length)) < 100)
  t.ok(indexOf('early', 'pong') < 100)
})

t.test('the notices of an election go out a few in each turn, first to a client that has a call open', async (t) => {
  const cluster = new SimCluster(UNCHECKED)
  const leader = await cluster.elected()
  const { open, turns, indexOf } = rawCrowd(cluster, cluster.followers[0])
  const senders = Array.from({ length: 2000 }, (_, at) => open(`client-${at}`))
  await cluster.run(10)
  senders[1999]({ type: 'batch', lease: 1, seq: 0, ack: 0, operations: [{ type: 'skip' }] })
  await cluster.run(10)
  turns.splice(0, Infinity, [])
  leader.kill()
  await cluster.elected(leader)
  await cluster.run(10)
  t.equal(new Set(turns.flat().map(({ name }) => name)).size, 2000)
  t.ok(Math.max(...turns.map(({ length }) => length)) < 100)
  t.ok(indexOf('client-1999', 'cluster') < 100)
})

t.test('a pacer ends a turn when its time is spent, and takes the kinds in their order', async (t) => {
  const [later, done] = [[], []]
  let now = 0
  const pacer = new Pacer({ now: () => now, soon: (next) => later.push(next) }, ['high', 'low'], { tasks: 9, ms: 4 })
  for (const kind of ['low', 'low', 'low', 'low', 'high']) pacer.run(kind, () => (done.push(kind), (now += 2)))
  const turns = [done.splice(0)]
  while (later.length > 0) {
    later.shift()()
    turns.push(done.splice(0))
  }
  t.same(turns, [['low', 'low'], ['high', 'low'], ['low'], []])
})
