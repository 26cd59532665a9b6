import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { cutPower, lockOn, only, restartAll } from '../support/sim.js'

/** The names of a burst leave more slack than is ignored, and fill no interval. */
const SETTINGS = { checkpointEntries: 512, restores: 0, hashes: 0 }
const count = (node, line) => node.log.filter((logged) => logged === line).length
const shrinks = (node) => count(node, 'gave back unused space')
const installs = (node) => count(node, 'installing a snapshot')
const mentionsBurst = (node) => JSON.stringify(node.disk.confirmed.load()).includes('burst-')

function holdMany(cluster, client, length = 400) {
  return cluster.await(Promise.all(Array.from({ length }, (_, at) => client.lock(`burst-${at}`.padEnd(80)).acquire())))
}

async function burst(cluster, client) {
  const grants = await holdMany(cluster, client)
  await cluster.await(Promise.all(grants.map((grant) => grant.release())))
}

t.test('a node with only renewals gives back its slack once, and keeps what is live', async (t) => {
  const cluster = new SimCluster(SETTINGS)
  const client = await cluster.connect({ ttl: '2s' })
  await cluster.await(client.lock('kept').acquire())
  await burst(cluster, client)
  // A follower that no commit waits for gets its entries a little later.
  await cluster.run(100)
  t.ok(cluster.nodes.every(mentionsBurst))
  await cluster.run(7000)
  t.notOk(cluster.nodes.some(mentionsBurst))
  await cluster.run(20_000)
  t.same(cluster.nodes.map(shrinks), [1, 1, 1])
  t.same(cluster.nodes.map(installs), [0, 0, 0])
  cutPower(cluster)
  restartAll(cluster)
  t.equal(lockOn(await cluster.elected(), 'kept').holders, 1)
})

t.test('a busy node waits until it is quiet', async (t) => {
  const cluster = new SimCluster(SETTINGS)
  const client = await cluster.connect()
  await burst(cluster, client)
  for (let call = 0; call < 160; call++) {
    await cluster.await(client.lock('busy').run(() => undefined))
    await cluster.run(50)
  }
  t.same(cluster.nodes.map(shrinks), [0, 0, 0])
  await cluster.run(7000)
  t.same(cluster.nodes.map(shrinks), [1, 1, 1])
})

t.test('records that go with an expired lease are given back, though no command follows', async (t) => {
  const cluster = new SimCluster(SETTINGS)
  const host = cluster.newHost()
  await holdMany(cluster, await cluster.connect({ ttl: '2s' }, host))
  await cluster.run(7000)
  t.ok(cluster.leader.disk.confirmed.load().records.length > 800)
  host.crash()
  await cluster.run(9000)
  t.notOk(cluster.nodes.some(mentionsBurst))
})

t.test('the leader keeps the log that a slow follower lacks', async (t) => {
  const cluster = new SimCluster({ ...SETTINGS, maxAppendsInFlight: 1 })
  const leader = await cluster.elected()
  const [slow] = cluster.followers
  const client = await cluster.connect(only(leader))
  const mend = cluster.network.cut(({ to, message }) => to === slow.id && message.entries?.length > 0)
  await burst(cluster, client)
  await cluster.run(10_000)
  t.equal(shrinks(leader), 0)
  mend()
  await cluster.run(7000)
  t.notOk(cluster.nodes.some(mentionsBurst))
  t.equal(installs(slow), 0)
})

for (const [name, downMs, snapshots] of [
  ['a follower that restarts catches up from the log', 10_000, 0],
  ['a follower that stays down holds nothing up, and catches up by snapshot', 17_000, 1],
]) {
  t.test(name, async (t) => {
    const cluster = new SimCluster(SETTINGS)
    const leader = await cluster.elected()
    const [absent] = cluster.followers
    await cluster.run(100)
    absent.kill()
    await burst(cluster, await cluster.connect(only(leader)))
    await cluster.run(downMs)
    t.equal(mentionsBurst(leader), snapshots === 0)
    absent.restart()
    await cluster.run(0)
    await cluster.converged()
    t.equal(installs(absent), snapshots)
    await cluster.run(7000)
    t.notOk(mentionsBurst(leader))
  })
}

t.test('a leader that restarts after a burst catches up from the log of the next', async (t) => {
  const cluster = new SimCluster(SETTINGS)
  const former = await cluster.elected()
  await burst(cluster, await cluster.connect())
  former.kill()
  await cluster.run(10_000)
  former.restart()
  await cluster.run(0)
  await cluster.converged()
  t.equal(installs(former), 0)
})

t.test('many changed records are saved before their interval ends, and the log stays', async (t) => {
  const cluster = new SimCluster({ ...SETTINGS, size: 1 })
  const first = cluster.nodes[0].disk.confirmed.load().base.index
  await holdMany(cluster, await cluster.connect(), 5200)
  await cluster.run(10)
  const { records, base } = cluster.leader.disk.confirmed.load()
  t.ok(records.length >= 8192)
  t.equal(base.index, first)
})
