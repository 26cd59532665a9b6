import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { SimOperator } from '#chaos/sim/operator.js'
import { RaftLog } from '#src/raft/log.js'
import { contradicts } from '#src/replica/rollback/conflicts.js'
import { connectToCounter, only, totalOn, votersBecome } from '../support/sim.js'

const PATIENT = { ttl: '60s', retryFor: '60s' }
const FORGOT = /has seen this node confirm write \d+, which it no longer has/

async function serving(options) {
  const cluster = new SimCluster(options)
  const leader = await cluster.elected()
  const { add } = await connectToCounter(cluster, only(leader, PATIENT))
  const write = async (count = 1) => {
    for (let call = 0; call < count; call++) await cluster.await(add.fire())
    await cluster.run(100)
  }
  await write()
  const [follower, third] = cluster.followers
  return { cluster, leader, follower, third, write }
}

/** Returns a function that starts the node from the copy. */
function copyOf(node) {
  const putBack = node.disk.copy()
  return () => {
    node.kill()
    putBack()
    return node.start()
  }
}

const closeLink = (cluster, one, other) => cluster.network.close((a, b) => a === one.id && b === other.id)

for (const role of ['leader', 'follower']) {
  t.test(`a ${role} whose copy is one write old stops without a word, and is replaced`, async (t) => {
    const { cluster, write, ...nodes } = await serving()
    const node = nodes[role]
    const rest = cluster.nodes.filter((other) => other !== node).map(({ id }) => id)
    new SimOperator(cluster, [])
    const putBack = copyOf(node)
    await write()
    const sent = cluster.network.drop(({ from }) => from === node.id)
    await putBack()
    await votersBecome(cluster, [...rest, 4])
    t.match(node.log.at(-1), FORGOT)
    t.same(sent(), [])
    await cluster.converged()
    t.same(cluster.nodes.map(totalOn), [2, 2, 2])
  })
}

t.test('a node that has forgotten only its vote is stopped by the candidate that had it', async (t) => {
  const { cluster, leader, follower, third } = await serving()
  const putBack = copyOf(follower)
  const { last } = follower.disk.confirmed
  cluster.network.cut(({ from, message }) => from === third.id && message.type === 'append')
  leader.replica.transferLeadership(third.id)
  await cluster.until(() => third.replica.raft.role === 'leader' && follower.replica.raft.term > last.term)
  await cluster.run(10)
  t.equal(follower.disk.confirmed.last, last)
  leader.crash()
  await putBack()
  await cluster.run(100)
  t.match(follower.log.at(-1), FORGOT)
})

const OUTAGES = {
  'was killed directly after the write': async ({ write, leader, cluster }) => {
    cluster.once('committed', () => cluster.eventLoop.schedule(0, () => leader.kill()))
    void write().catch(() => undefined)
    await cluster.until(() => !leader.up)
  },
  'lost power a second later': async ({ write, leader, cluster }) => {
    await write()
    await cluster.run(1100)
    leader.crash()
  },
}

for (const [name, outage] of Object.entries(OUTAGES)) {
  t.test(`the only member with evidence ${name}, and connects last`, async (t) => {
    const parts = await serving()
    const { cluster, leader, follower, third } = parts
    const putBack = copyOf(follower)
    third.kill()
    await outage(parts)
    await Promise.all([putBack(), third.start()])
    await cluster.run(1200)
    t.equal(cluster.leader, undefined, 'the two that lack the write wait for it')
    await leader.start()
    await cluster.converged()
    t.match(follower.log.at(-1), FORGOT)
    t.same(cluster.nodes.map(totalOn), [2, 2])
  })
}

t.test('a node is found out though it has since restarted, and written more than it forgot', async (t) => {
  const { cluster, leader, follower, third } = await serving({ size: 5 })
  const putBack = copyOf(follower)
  const { add } = await connectToCounter(cluster, PATIENT)
  await cluster.converged()
  const forgotten = follower.run.evidence.mark.writes
  follower.kill()
  await cluster.run(10)
  leader.replica.transferLeadership(third.id)
  await cluster.elected(leader)
  const mend = closeLink(cluster, follower, leader)
  await putBack()
  while (follower.run.evidence.mark.writes <= forgotten) await cluster.await(add.fire())
  await follower.restart()
  await cluster.run(1000)
  t.ok(follower.up)
  mend()
  await cluster.run(100)
  t.match(follower.log.at(-1), FORGOT)
})

t.test('a copy that lacks nothing is no damage, nor are copies of all nodes from one instant', async (t) => {
  const { cluster, follower, write } = await serving()
  await copyOf(follower)()
  await write()
  const putBacks = cluster.nodes.map(copyOf)
  await write(3)
  await Promise.all(putBacks.map((putBack) => putBack()))
  // The simulator's own checks would object to the entries that the nodes now write a second time.
  for (const { disk } of cluster.nodes) disk.hold()
  await cluster.run(100)
  t.equal(cluster.nodes.filter(({ up }) => up).length, 3)
})

t.test('stale messages, lost writes, torn evidence and more restarts than are kept take out no node', async (t) => {
  const { cluster, follower, write } = await serving({ checkpointEntries: 4 })
  const stale = []
  cluster.network.cut((packet) => packet.from === follower.id && stale.push(structuredClone(packet)) < 0)
  for (let run = 0; run < 70; run++) {
    follower.disk.hold()
    await write()
    follower.crash(() => cluster.prng.pick(['lost', 'torn', 'kept']))
    await follower.start()
    cluster.network.inject(stale.slice(0, 5))
    await cluster.run(80)
  }
  follower.kill()
  follower.disk.backend.files.evidence.flip(4096 + 20, 0)
  await follower.start()
  await cluster.converged()
  t.same(cluster.nodes.map(totalOn), [71, 71, 71])
})

t.test('an incarnation is still on record after a power cut that follows its start directly', async (t) => {
  const { cluster, follower } = await serving()
  await follower.restart()
  const { mark } = follower.run.evidence
  await follower.restart()
  t.equal(follower.run.evidence.writesThrough(mark.incarnation), mark.writes)
  await cluster.converged()
})

t.test('two nodes elect a leader when the third stays down', async (t) => {
  const { cluster, leader, follower, third } = await serving()
  leader.crash()
  await Promise.all([follower.restart(), third.restart()])
  const began = cluster.now
  await cluster.elected()
  t.ok(cluster.now - began < 2500)
})

t.test('an entry contradicts a log only if no history can hold both', async (t) => {
  const at = (index, term, stamp = index) => ({ index, term, stamp, data: '' })
  const log = new RaftLog({ ...at(4, 2), membership: {} }, [at(5, 2), at(6, 3), at(7, 4)], 6)
  const possible = [at(0, 0), at(2, 1), at(3, 2), at(4, 2), at(6, 3), { index: 6, term: 3 }, at(7, 3), at(9, 5)]
  const impossible = [at(3, 3), at(4, 1), at(5, 3), at(6, 3, 99), at(7, 2), at(9, 1)]
  t.same(
    [...possible, ...impossible].filter((entry) => contradicts(log, entry)),
    impossible,
  )
})
