import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { SimOperator } from '#chaos/sim/operator.js'
import { entryKey } from '#src/storage/layout.js'
import { connectToCounter, only, totalOn, votersBecome, watch } from '../support/sim.js'

const PATIENT = { ttl: '60s', retryFor: '60s' }
const withWatchdog = (cluster) => new SimOperator(cluster, [])

/** The last two calls are on the leader and one follower alone, and their disks have all that was written. */
async function onBareMajority() {
  const cluster = new SimCluster()
  const leader = await cluster.elected()
  const [holder, lagging] = cluster.followers
  const { add } = await connectToCounter(cluster, only(leader, PATIENT))
  // A restart moves the journal to the database.
  await cluster.converged()
  await holder.restart()
  const mend = cluster.network.isolate(lagging.id)
  for (let call = 0; call < 2; call++) await cluster.await(add.fire())
  leader.crash()
  mend()
  return { cluster, leader, holder, lagging }
}

/** The records with which a cluster is founded stand for entry 1, so the log begins after it. */
const FIRST_ENTRY = entryKey(2)

const HARMS = {
  'a wiped drive': (backend) => backend.wipe(),
  'a flipped bit in a row': (backend) => backend.flipRow(FIRST_ENTRY, 0.5, 0),
  'a lost row': (backend) => backend.loseRow(FIRST_ENTRY),
  'a lost batch': (backend) => backend.loseLastBatch(),
  'a lost end of the journal': (backend) => backend.files.journal.loseLastSynced(),
  'a flipped bit in the journal, after a power cut': (backend) => {
    backend.cutPower(() => 'lost')
    backend.files.journal.flip(20, 0)
  },
}

for (const [name, harm] of Object.entries(HARMS)) {
  t.test(`a node with ${name} never helps to elect one that lacks its entries, and is replaced`, async (t) => {
    const { cluster, leader, holder, lagging } = await onBareMajority()
    withWatchdog(cluster)
    holder.kill()
    harm(holder.disk.harm())
    await holder.start()
    await cluster.run(3000)
    t.same([holder.verdict, cluster.leader], ['damaged', undefined])

    await leader.start()
    await votersBecome(cluster, [leader.id, lagging.id, 4])
    await cluster.converged()
    t.same([cluster.node(4).endpoint, totalOn(cluster.node(4))], [holder.endpoint, 2])
  })
}

t.test('a write that is torn before its sync is trimmed, and the node goes on', async (t) => {
  const cluster = new SimCluster()
  const { add } = await connectToCounter(cluster, only(await cluster.elected()))
  const [torn] = cluster.followers
  await cluster.converged()
  torn.disk.hold()
  const { index } = torn.disk.confirmed.last
  await cluster.await(add.fire())
  await cluster.until(() => torn.replica.raft.log.last.index > index)
  torn.crash(() => 'torn')
  await torn.start()
  t.equal(torn.replica.raft.log.last.index, index)
  await cluster.converged()
  t.equal(totalOn(torn), 1)
})

t.test('the first sync that fails stops the node, with nothing acknowledged, though the next would work', async (t) => {
  const cluster = new SimCluster({ size: 2 })
  const leader = await cluster.elected()
  const { add } = await connectToCounter(cluster, only(leader, PATIENT))
  const [failing] = cluster.followers
  await cluster.converged()
  failing.disk.inject({ kind: 'failing', tookEffect() {} })
  const call = watch(add.fire())
  await cluster.run(2000)
  t.same([failing.up, call.state], [false, 'pending'])
  await failing.start()
  await cluster.await(call.settled)
  t.equal(totalOn(await cluster.elected()), 1)
})

t.test('a power cut that keeps some unsynced writes and loses others loses nothing that was compacted', async (t) => {
  for (let seed = 1; seed <= 8; seed++) {
    const cluster = new SimCluster({ size: 1, seed, checkpointEntries: 2 })
    const [node] = cluster.nodes
    const { add } = await connectToCounter(cluster, PATIENT)
    for (let call = 0; call < 4 + seed; call++) await cluster.await(add.fire())
    node.crash(() => cluster.prng.pick(['lost', 'torn', 'kept']))
    await node.start()
    t.same([node.replica.raft.log.base.index > 0, totalOn(await cluster.elected())], [true, 4 + seed])
  }
})

for (const role of ['leader', 'follower']) {
  t.test(`a ${role} whose state has diverged is taken out and replaced`, async (t) => {
    const cluster = new SimCluster({ hashIntervalMs: 200 })
    withWatchdog(cluster)
    const { add } = await connectToCounter(cluster)
    const odd = role === 'leader' ? cluster.leader : cluster.followers[0]
    const rest = cluster.nodes.filter((node) => node !== odd).map(({ id }) => id)
    odd.diverge()
    await votersBecome(cluster, [...rest, 4])
    t.match(odd.log.at(-1), /a majority has the state hash/)
    await cluster.await(add.fire())
    await cluster.converged()
    t.same(cluster.nodes.map(totalOn), [1, 1, 1])
  })
}

t.test('two nodes that differ both raise the alarm, and neither is taken out', async (t) => {
  const cluster = new SimCluster({ size: 2, hashIntervalMs: 200 })
  await cluster.converged()
  cluster.leader.diverge()
  await cluster.run(2000)
  const alarmed = cluster.nodes.filter(({ up, log }) => up && log.includes('the state of a member differs'))
  t.equal(alarmed.length, 2)
})
