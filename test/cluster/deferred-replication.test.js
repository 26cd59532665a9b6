import t from 'tap'
import { ClientHost } from '#chaos/sim/client-host.js'
import { SimCluster } from '#chaos/sim/cluster.js'
import { DEFAULT_RAFT_SETTINGS } from '#src/raft/types.js'
import { connectToCounter, only, totalOn } from '../support/sim.js'

const { deferMs } = DEFAULT_RAFT_SETTINGS

async function writing(options) {
  const cluster = new SimCluster(options)
  const leader = await cluster.elected()
  const { add } = await connectToCounter(cluster, only(leader))
  cluster.latencyMs = () => 0.05
  cluster.diskLatencyMs = () => 0.1
  await cluster.run(200)
  const appends = []
  cluster.network.drop(({ to, message }) => void (message.type === 'append' && appends.push(to)))
  async function write(count = 1) {
    const began = cluster.now
    for (let made = 0; made < count; made++) await cluster.await(add.fire())
    return cluster.now - began
  }
  const countsByFollower = () => cluster.followers.map(({ id }) => appends.filter((to) => to === id).length)
  return { cluster, write, countsByFollower }
}

for (const size of [3, 5]) {
  t.test(`of ${size} nodes, a write costs little more than one append to each that its majority needs`, async (t) => {
    const { cluster, write, countsByFollower } = await writing({ size })
    await write(100)
    const sent = countsByFollower().reduce((a, b) => a + b)
    t.ok(sent < 1.2 * 100 * (size >> 1), `${sent} appends`)
    await cluster.run(deferMs + 1)
    t.equal(new Set(cluster.nodes.map(({ disk }) => disk.confirmed.last.index)).size, 1, 'and soon all have it')
  })
}

t.test('when the follower that was kept up to date dies, one write waits for the other, and no more', async (t) => {
  const { cluster, write } = await writing()
  await write(3)
  const [prompt] = cluster.followers.toSorted((a, b) => b.disk.confirmed.last.index - a.disk.confirmed.last.index)
  prompt.crash(undefined, true)
  t.ok((await write()) < deferMs + 2)
  t.ok((await write(5)) < deferMs)
})

t.test('a follower that has a client applies each write at once', async (t) => {
  const { cluster, write } = await writing()
  for (const follower of cluster.followers) await cluster.connect(only(follower))
  await cluster.run(100)
  for (let total = 1; total <= 5; total++) {
    await write()
    await cluster.run(1)
    t.same(cluster.followers.map(totalOn), [total, total])
  }
})

t.test('a client that left a leader for being slow comes back to it', async (t) => {
  const cluster = new SimCluster()
  const leader = await cluster.elected()
  const host = cluster.newHost()
  const { add } = await connectToCounter(cluster, {}, host)
  await cluster.run(200)
  const unblock = host.block((node) => node === leader)
  await cluster.await(add.fire())
  unblock()
  await cluster.run(500)
  const sentTo = new Set()
  host.drops = ({ node, text }) => void (text.includes('"batch"') && sentTo.add(node.name))
  await cluster.await(add.fire())
  t.same([...sentTo], [leader.name])
})

t.test('a client whose move to the leader has failed tries again later', async (t) => {
  const cluster = new SimCluster()
  const leader = await cluster.elected()
  const host = cluster.newHost()
  const { dial } = host
  let isReachable = false
  host.dial = (endpoint, events) =>
    dial(endpoint === leader.endpoint && !isReachable ? 'unreachable:1' : endpoint, events)
  const { add } = await connectToCounter(cluster, { endpoints: [cluster.followers[0].endpoint] }, host)
  const sentTo = []
  host.drops = ({ node, text }) => void (text.includes('"batch"') && sentTo.push(node.name))
  await cluster.await(add.fire())
  isReachable = true
  await cluster.run(2500)
  await cluster.await(add.fire())
  t.same(sentTo, [cluster.followers[0].name, leader.name])
})

t.test("a client stays on a follower to which the leader's address leads", async (t) => {
  const cluster = new SimCluster()
  const leader = await cluster.elected()
  const [first, second] = cluster.followers
  const host = cluster.newHost()
  const { dial } = host
  const dialled = []
  host.dial = (endpoint, events) => {
    dialled.push(endpoint)
    return dial(endpoint === leader.endpoint ? second.endpoint : endpoint, events)
  }
  await connectToCounter(cluster, { endpoints: [first.endpoint] }, host)
  await cluster.run(10_000)
  t.same(dialled, [first.endpoint, leader.endpoint])
})

for (const size of [2, 3, 4, 5]) {
  t.test(`of ${size} nodes, those that may stand still to sync never include one that a majority needs`, async (t) => {
    const { cluster, write } = await writing({ size })
    const blockedUntil = new Map()
    let most = 0
    cluster.network.drop(({ from, to, message }) => {
      if (message.mayBlock) blockedUntil.set(to, message.entries.at(-1).index)
      if (message.type === 'ack' && message.index >= blockedUntil.get(from)) blockedUntil.delete(from)
      most = Math.max(most, blockedUntil.size)
    })
    cluster.diskLatencyMs = () => cluster.prng.pick([0.1, 0.1, 0.1, 0.1, 8, 40])
    await write(200)
    t.equal(most, size % 2 === 1 ? size >> 1 : 0)
  })
}

t.test('no follower may stand still while the other is down', async (t) => {
  const { cluster, write } = await writing()
  cluster.followers.at(-1).crash(undefined, true)
  await cluster.run(200)
  let permits = 0
  cluster.network.drop(({ message }) => void (message.mayBlock && permits++))
  await write(20)
  t.equal(permits, 0)
})

t.test('a checkpoint keeps the entries that a spare follower has yet to be sent', async (t) => {
  const { cluster, write } = await writing({ checkpointEntries: 1 })
  await write(100)
  await cluster.converged()
  t.notMatch(cluster.nodes.flatMap(({ log }) => log).join(), 'installing a snapshot')
})

t.test('a client far from the cluster stays on the leader', async (t) => {
  const cluster = new SimCluster()
  await cluster.elected()
  const host = new ClientHost({ ...cluster.context, latencyMs: () => 115 }, cluster.nodes, 1)
  await cluster.connect({}, host)
  await cluster.run(2000)
  const pinged = new Set()
  host.drops = ({ node, text }) => void (text.includes('"ping"') && pinged.add(node))
  await cluster.run(20_000)
  t.same(pinged.size, 1)
})
