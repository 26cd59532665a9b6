import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { Machine } from '#src/machine/machine.js'
import { connectToCounter, COUNTER, cutPower, only, restartAll, totalOn, watch } from '../support/sim.js'

const SMALL = { checkpointEntries: 4, snapshotChunkBytes: 200 }
const installs = (node) => node.log.filter((line) => line === 'installing a snapshot').length
const isChunk = ({ message }) => message.type === 'snapshot-chunk'

for (const size of [1, 3]) {
  t.test(`a cluster of ${size} confirms no write while its disks hold the sync`, async (t) => {
    const cluster = new SimCluster({ size })
    const host = cluster.newHost()
    const { add } = await connectToCounter(cluster, {}, host)
    await cluster.await(add.fire())
    for (const node of cluster.nodes) node.disk.hold()
    const unsynced = watch(add.fire())
    await cluster.run(1000)
    t.equal(unsynced.state, 'pending')

    host.crash()
    cutPower(cluster)
    restartAll(cluster)
    t.equal(totalOn(await cluster.elected()), 1)
  })
}

t.test('a crash at any write under load leaves a checkpoint that is whole, and skips no entry', async (t) => {
  const checkpoints = new Set()
  for (let crashAt = 1; crashAt <= 24; crashAt++) {
    const cluster = new SimCluster(SMALL)
    const { add } = await connectToCounter(cluster)
    const victim = crashAt % 2 ? cluster.leader : cluster.followers[0]
    let writes = 0
    victim.disk.onLanded = () => ++writes === crashAt && victim.crash()
    for (let call = 0; call < 40; call++) await cluster.await(add.fire())

    const { records, checkpoint } = victim.disk.confirmed.load()
    t.match([victim.up, new Machine(records).store.hash()], [false, checkpoint.hash])
    checkpoints.add(checkpoint.index)
    victim.restart()
    await cluster.converged()
    t.equal(totalOn(victim), 40)
  }
  t.ok(checkpoints.size >= 5, 'the crashes fell between different checkpoints')
})

/** A former leader with entries of its own that were never committed, behind a log that has been compacted. */
async function divergedPastCompaction() {
  const cluster = new SimCluster(SMALL)
  const laggard = await cluster.elected()
  const strandedHost = cluster.newHost()
  const stranded = await connectToCounter(cluster, only(laggard), strandedHost)
  const heal = cluster.network.isolate(laggard.id)
  watch(stranded.add.fire())
  await cluster.run(50)
  strandedHost.crash()
  const { client, add } = await connectToCounter(cluster, only(await cluster.elected(laggard)))
  for (let call = 0; call < 12; call++) await cluster.await(client.createSession(`s${call}`, COUNTER))
  await cluster.await(add.fire())
  return { cluster, laggard, heal, add }
}

t.test('a crash at any step of an install leaves the old state or the new one, whole', async (t) => {
  const found = new Set()
  for (let crashAt = 1; !found.has('new'); crashAt++) {
    const { cluster, laggard, heal } = await divergedPastCompaction()
    const old = laggard.disk.confirmed.load()
    let steps = 0
    laggard.disk.onLanded = () => ++steps === crashAt && laggard.crash()
    heal()
    await cluster.until(() => !laggard.up)

    const { records, checkpoint, entries } = laggard.disk.confirmed.load()
    const isOld = checkpoint.index === old.checkpoint.index
    found.add(isOld ? `old at ${crashAt}` : 'new')
    t.equal(new Machine(records).store.hash(), checkpoint.hash)
    t.same(entries, isOld ? old.entries : [])
    laggard.restart()
    await cluster.converged()
    t.equal(totalOn(laggard), 1)
  }
  t.ok(found.size > 5, 'the snapshot came in several chunks')
})

t.test("an install waits for the node's own checkpoint write, and the applied index never falls", async (t) => {
  const cluster = new SimCluster(SMALL)
  const { add } = await connectToCounter(cluster, only(await cluster.elected()))
  const [slow] = cluster.followers
  slow.disk.hold()
  for (let call = 0; call < 6; call++) await cluster.await(add.fire())
  const heal = cluster.network.isolate(slow.id)
  for (let call = 0; call < 20; call++) await cluster.await(add.fire())
  heal()
  await cluster.run(200)
  t.equal(installs(slow), 0)

  slow.disk.release()
  await cluster.converged()
  await cluster.run(50)
  t.equal(installs(slow), 1)
  slow.restart()
  await cluster.converged()
  t.equal(totalOn(slow), 26)
})

t.test('snapshot chunks that are repeated, reordered or from an aborted transfer do no harm', async (t) => {
  const { cluster, laggard, heal, add } = await divergedPastCompaction()
  const seen = []
  cluster.network.drop((packet) => isChunk(packet) && seen.push(structuredClone(packet)) < 0)
  const stopAborting = cluster.network.drop((packet) => isChunk(packet) && packet.message.number > 1)
  heal()
  await cluster.until(() => seen.some(({ message }) => message.transfer === 2))
  stopAborting()
  await cluster.converged()
  t.equal(installs(laggard), 1)

  await cluster.await(add.fire())
  await cluster.converged()
  for (const replay of [seen.toReversed(), seen, seen.flatMap((packet) => [packet, packet])]) {
    cluster.network.inject(replay)
    await cluster.run(100)
  }
  t.equal(installs(laggard), 1)
  t.equal(totalOn(laggard), 2)
})

t.test('a slow install finishes under heavy writes, since the log after it is kept', async (t) => {
  const { cluster, laggard, heal, add } = await divergedPastCompaction()
  let writing = true
  const writer = (async () => {
    while (writing) await add.fire()
  })()
  heal()
  await cluster.until(() => installs(laggard) > 0)
  await cluster.run(100)
  writing = false
  await cluster.await(writer)
  await cluster.converged()
  t.equal(installs(laggard), 1)
  t.equal(totalOn(laggard), totalOn(cluster.leader))
})

t.test('a node that cannot read an entry stops, and never skips it', async (t) => {
  const batch = (operation) => ({ type: 'batch', seq: 0, ack: 0, operations: [operation] })
  const definition = JSON.stringify({ protocol: 'p', novelty: true })
  for (const [command, message] of [
    [{ type: 'from-the-future' }, /"from-the-future" that this version cannot run/],
    [batch({ type: 'from-the-future' }), /"from-the-future" that this version cannot run/],
    [{ ...batch({ type: 'skip' }), version: 99 }, /a command of version 99/],
    [batch({ type: 'create', session: 's', definition }), /protocol that this version cannot run.*novelty/],
  ]) {
    const cluster = new SimCluster({ size: 1 })
    const { replica } = await cluster.elected()
    replica.submit({ type: 'open', ttl: 1000, tag: 0, client: 'c' })
    await cluster.run(10)
    const { applied } = replica
    replica.submit({ ...command, lease: 1, client: 'c' })
    await t.rejects(cluster.run(10), message)
    t.equal(replica.applied, applied)
  }
})

for (const latencies of [[700], [400, 400, 400], [1, 900, 900], [1, 1, 800, 1200, 1500]]) {
  t.test(`disks that take ${latencies.join(', ')} ms to sync still elect a leader and keep it`, async (t) => {
    for (let seed = 1; seed <= 5; seed++) {
      const cluster = new SimCluster({ size: latencies.length, seed })
      cluster.diskLatencyMs = (node) => latencies[node - 1]
      await cluster.run(15_000)
      const { term } = cluster.leader.replica.raft
      const { add } = await connectToCounter(cluster, { ttl: '60s', retryFor: '60s' })
      await cluster.await(add.fire())
      t.equal(cluster.leader.replica.raft.term, term)
    }
  })
}

t.test('a follower whose disk has stopped does not keep a leader that cannot commit', async (t) => {
  const cluster = new SimCluster({ size: 5 })
  const leader = await cluster.elected()
  const { add } = await connectToCounter(cluster, { ttl: '60s', retryFor: '60s' })
  const [stalled, , ...unreached] = cluster.followers
  const isCut = (a, b) => a === leader.id && unreached.some(({ id }) => id === b)
  cluster.network.cut(({ from, to }) => isCut(from, to) || isCut(to, from))
  stalled.disk.hold()
  await cluster.await(add.fire())
  t.not(cluster.leader, leader)
})

t.test('nor does one whose disk stops while it receives a snapshot', async (t) => {
  const cluster = new SimCluster({ size: 5, ...SMALL })
  const leader = await cluster.elected()
  const { add } = await connectToCounter(cluster, { ttl: '60s', retryFor: '60s' })
  const [stalled, , ...unreached] = cluster.followers
  stalled.crash()
  for (let call = 0; call < 20; call++) await cluster.await(add.fire())
  await stalled.restart()
  stalled.disk.hold()
  const isCut = (a, b) => a === leader.id && unreached.some(({ id }) => id === b)
  cluster.network.cut(({ from, to }) => isCut(from, to) || isCut(to, from))
  await cluster.await(add.fire())
  t.not(cluster.leader, leader)
})
