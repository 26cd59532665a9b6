import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { SimProcess } from '#chaos/sim/event-loop.js'
import { Machine } from '#src/machine/machine.js'
import { Proposer } from '#src/replica/proposer.js'
import { SnapshotReceiver } from '#src/replica/snapshot-receiver.js'
import { RaftGroup } from '../support/raft-group.js'
import { connectToCounter, only, totalOn, watch } from '../support/sim.js'

t.test('commands that cannot be placed pile up only so far', async (t) => {
  const proposer = new Proposer(new RaftGroup().node(1), { now: () => 0 }, 5, () => undefined)
  for (let count = 0; count < 40; count++) proposer.add('x'.repeat(1024 * 1024))
  t.equal(proposer.propose(Infinity, 0).flatMap(({ commands }) => commands).length, 17)
})

t.test('a snapshot is gathered in order, and an older transfer cannot displace a newer', async (t) => {
  const receiver = new SnapshotReceiver({
    disk: { stage() {} },
    send() {},
    whenDone() {},
    createMachine: () => new Machine(),
  })
  const lease = (id) => [`lease:${id}`, JSON.stringify({ id, deadline: id, replies: [] })]
  function offer(transfer, number, ...ids) {
    receiver.onChunk(1, { term: 1, transfer, number, records: ids.map(lease) })
    return receiver.build()?.machine.store.hash()
  }
  offer(2, 0, 1)
  t.equal(offer(2, 2), undefined, 'the end does not count before the middle')
  offer(1, 0, 9)
  offer(2, 1, 2)
  offer(2, 1, 2)
  t.equal(offer(2, 2), new Machine([1, 2].map(lease)).store.hash())
})

t.test('a node whose records do not match its checkpoint does not start', async (t) => {
  const cluster = new SimCluster({ size: 1, checkpointEntries: 2 })
  const { add } = await connectToCounter(cluster)
  for (let call = 0; call < 5; call++) await cluster.await(add.fire())
  const node = cluster.leader
  node.crash()
  const { stored, disk } = await node.disk.open(new SimProcess(cluster.eventLoop))
  const { hardState, checkpoint, base, records } = stored
  const [lost] = records.find(([key]) => key.startsWith('lease'))
  await cluster.await(
    disk.write({ hardState, entries: [], checkpoint: { at: checkpoint, base, changes: [[lost, null]] } }),
  )
  await node.restart()
  await t.rejects(cluster.run(0), /the state at index \d+ has the hash/)
})

t.test('a second snapshot is not staged over one that is still being installed', async (t) => {
  const cluster = new SimCluster({ checkpointEntries: 4 })
  const { add } = await connectToCounter(cluster, only(await cluster.elected()))
  const [laggard] = cluster.followers
  laggard.crash()
  for (let call = 0; call < 20; call++) await cluster.await(add.fire())
  const chunks = []
  cluster.network.drop((packet) => void (packet.message.type === 'snapshot-chunk' && chunks.push(packet)))
  await laggard.restart()
  const landed = []
  laggard.disk.onLanded = ({ kind }) => landed.push(kind)
  await cluster.until(() => laggard.log.includes('installing a snapshot'))
  laggard.disk.hold()
  cluster.network.inject([{ ...chunks[0], message: { ...chunks[0].message, transfer: 99 } }])
  await cluster.run(10)
  laggard.disk.release()
  await cluster.run(100)
  t.equal(landed.filter((kind) => kind === 'stage').length, 2)
  laggard.restart()
  await cluster.converged()
  t.equal(totalOn(laggard), 20)
})

t.test("a follower's read waits until it has applied what the leader had committed", async (t) => {
  const cluster = new SimCluster()
  const { add } = await connectToCounter(cluster, only(await cluster.elected()))
  const [behind] = cluster.followers
  const reader = await cluster.connect(only(behind))
  const heal = cluster.network.drop(({ to, message }) => to === behind.id && message.entries?.length > 0)
  await cluster.await(add.fire())
  const read = watch(reader.getSession('counter'))
  await cluster.run(100)
  heal()
  await cluster.await(read.settled)
  t.equal(read.value.marking.total, 1)
})

t.test("the answer to a read from before a node's restart confirms none after it", async (t) => {
  const cluster = new SimCluster()
  await cluster.elected()
  const [node] = cluster.followers
  const answers = []
  cluster.network.drop((packet) => packet.message.type === 'read-reply' && answers.push(packet) > 0)
  node.replica.read(() => undefined)
  await cluster.until(() => answers.length > 0)
  await node.restart()
  let confirmed = false
  node.replica.read(() => (confirmed = true))
  await cluster.run(200)
  node.replica.raft.step(answers[0].from, answers[0].message)
  await cluster.run(200)
  t.notOk(confirmed)
})

t.test('many large answers reach a client in frames of bounded size', async (t) => {
  const cluster = new SimCluster({ size: 1 })
  await cluster.elected()
  const host = cluster.newHost()
  const client = await cluster.connect({}, host)
  const places = Object.fromEntries(Array.from({ length: 100 }, (_, at) => [`${at}`.padEnd(1000, 'x'), 0]))
  await cluster.await(client.createSession('s', { protocol: 'p', places }))
  let longest = 0
  host.drops = ({ text }) => void (longest = Math.max(longest, text.length))
  const answers = await cluster.await(Promise.all(Array.from({ length: 30 }, () => client.getSession('s'))))
  t.equal(answers.length, 30)
  t.ok(longest < 1.5 * 1024 * 1024)
})
