import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { HeapShrinker } from '#src/node/heap-shrinker.js'
import { only } from '../support/sim.js'

const SECOND = 1000

/** Gives the node a shrinker that records the times at which it would shrink the heap. */
function shrinkerOn(cluster, node) {
  const times = []
  const clock = node.replica.readScheduler.clock
  return { times, shrinker: new HeapShrinker(node.replica, clock, () => times.push(cluster.now)) }
}

function holdMany(cluster, client, length) {
  return cluster.await(Promise.all(Array.from({ length }, (_, at) => client.lock(`burst-${at}`).acquire())))
}

async function burst(cluster, client) {
  const grants = await holdMany(cluster, client, 100)
  await cluster.await(Promise.all(grants.map((grant) => grant.release())))
}

async function setUp(settings) {
  const cluster = new SimCluster({ restores: 0, hashes: 0, ...settings })
  const leader = await cluster.elected()
  return { cluster, leader, client: await cluster.connect(only(leader)), ...shrinkerOn(cluster, leader) }
}

t.test('shorter pauses between bursts do not shrink the heap, and 30 s of only renewals do once', async (t) => {
  const { cluster, client, shrinker, times } = await setUp()
  await cluster.await(client.lock('kept').acquire())
  for (const pauseMs of [6 * SECOND, 29 * SECOND, 29 * SECOND]) {
    await burst(cluster, client)
    shrinker.request()
    await cluster.run(pauseMs)
  }
  t.equal(times.length, 0)
  await cluster.run(2 * SECOND)
  t.equal(times.length, 1)
  await cluster.run(60 * SECOND)
  t.equal(times.length, 1)
})

t.test('the records that go with an expired lease count as a burst', async (t) => {
  const { cluster, leader, shrinker, times } = await setUp()
  const host = cluster.newHost()
  await holdMany(cluster, await cluster.connect({ ...only(leader), ttl: '2s' }, host), 100)
  shrinker.request()
  await cluster.run(20 * SECOND)
  host.crash()
  await cluster.run(29 * SECOND)
  t.equal(times.length, 0)
  await cluster.run(5 * SECOND)
  t.equal(times.length, 1)
})

t.test('neither end of a snapshot transfer shrinks its heap until the transfer is over', async (t) => {
  const { cluster, leader, client, ...sending } = await setUp({ checkpointEntries: 8, snapshotChunkBytes: 512 })
  const [absent] = cluster.followers
  absent.kill()
  await holdMany(cluster, client, 100)
  await cluster.run(40 * SECOND)
  const mend = cluster.network.cut(({ message }) => message.type === 'snapshot-ack')
  absent.restart()
  await cluster.run(SECOND)
  const ends = [sending, shrinkerOn(cluster, absent)]
  const counts = () => ends.map(({ times }) => times.length)
  t.same([leader.replica.idleForMs, absent.replica.idleForMs], [0, 0])
  for (const { shrinker } of ends) shrinker.request()
  t.same(counts(), [0, 0])
  mend()
  await cluster.run(70 * SECOND)
  t.same(counts(), [1, 1])
})

t.test('a node with over 10,000 records does not shrink its heap', async (t) => {
  for (const [size, expected] of [
    [10_000, 1],
    [10_001, 0],
  ]) {
    let shrinks = 0
    new HeapShrinker({ idleForMs: Infinity, machine: { store: { size } } }, undefined, () => shrinks++).request()
    t.equal(shrinks, expected)
  }
})

t.test('a shrinker that has stopped ignores both earlier and later requests', async (t) => {
  const { cluster, client, shrinker, times } = await setUp()
  await burst(cluster, client)
  shrinker.request()
  shrinker.stop()
  shrinker.request()
  await cluster.run(40 * SECOND)
  t.equal(times.length, 0)
})
