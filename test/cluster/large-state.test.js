import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { Machine } from '#src/machine/machine.js'
import { only } from '../support/sim.js'

const LOCKS = 6000

async function holding(cluster) {
  const client = await cluster.connect(only(await cluster.elected()))
  await cluster.await(Promise.all(Array.from({ length: LOCKS }, (_, at) => client.lock(`${at}`).acquire())))
  return client
}

t.test('a large snapshot is built over several turns, and a transfer that begins meanwhile is ignored', async (t) => {
  const cluster = new SimCluster({ checkpointEntries: 2, restores: 0 })
  await cluster.elected()
  const [laggard] = cluster.followers
  laggard.crash()
  await holding(cluster)
  const chunks = []
  cluster.network.drop((packet) => void (packet.message.type === 'snapshot-chunk' && chunks.push(packet)))
  await laggard.restart()
  const { restore } = Machine.prototype
  let steps = 0
  t.capture(Machine.prototype, 'restore', function* () {
    for (const step of restore.call(this)) {
      if (steps++ === 0) laggard.replica.receiver.onChunk(chunks[0].from, { ...chunks[0].message, transfer: 99 })
      yield step
    }
  })
  await cluster.until(() => laggard.log.includes('installing a snapshot'))
  t.ok(steps >= 2)
  await cluster.converged()
  await laggard.restart()
  await cluster.converged()
  t.equal(laggard.replica.machine.views.list().length, LOCKS)
})

/** Makes each call of `target[method]` take time, and adds up `amountOf(...its arguments)` for each of the replica's turns. */
function slowDown(replica, target, method, amountOf, msPerCall = 6) {
  const { clock } = replica.options
  const [now, turn, work] = [clock.now.bind(clock), replica.turn.bind(replica), target[method].bind(target)]
  const byTurn = [0]
  let spentMs = 0
  clock.now = () => now() + spentMs
  replica.turn = () => {
    byTurn.push(0)
    turn()
  }
  target[method] = (...given) => {
    byTurn[byTurn.length - 1] += amountOf(...given)
    spentMs += msPerCall
    return work(...given)
  }
  return byTurn
}

for (const [pace, msPerCall, mostRows] of [
  ['quick', 0, 4096],
  ['slow', 6, 256],
]) {
  t.test(
    `a ${pace} node encodes the rows that the end of one lease changes over several turns, and saves all`,
    async (t) => {
      // Only cluster version 1 ends a large lease in a single entry.
      const cluster = new SimCluster({ size: 1, restores: 0, hashes: 0, version: 1 })
      const client = await holding(cluster)
      const { replica, disk } = cluster.leader
      const { store } = replica.machine
      const rows = slowDown(replica, store, 'encode', (count) => (count === Infinity ? 0 : count), msPerCall)
      await cluster.await(client.close())
      await cluster.run(10_000)
      const [first, ...later] = rows.filter(Boolean)
      t.equal(first, 4096)
      t.equal(Math.max(...later), mostRows)
      t.same(
        disk.confirmed.load().records.map(([key]) => key),
        ['counters:"all"'],
      )
    },
  )
}

t.test('the end of a lease that is spread over many entries leaves none of its rows on the disk', async (t) => {
  const cluster = new SimCluster({ size: 1, restores: 0, hashes: 0 })
  const client = await holding(cluster)
  await cluster.await(client.close())
  await cluster.run(10_000)
  t.same(
    cluster.leader.disk.confirmed.load().records.map(([key]) => key),
    ['calendar:"all"', 'counters:"all"', 'settings:"all"'],
  )
})

t.test('a node that is behind ends its turn after one slow entry, and goes on in the next', async (t) => {
  const cluster = new SimCluster({ restores: 0, hashes: 0 })
  const client = await cluster.connect(only(await cluster.elected()))
  const [laggard] = cluster.followers
  laggard.crash()
  for (let at = 0; at < 20; at++) await cluster.await(client.lock(`${at}`).acquire())
  await laggard.restart()
  const { replica } = laggard
  const entriesByTurn = slowDown(replica, replica.machine, 'apply', () => 1)
  await cluster.converged()
  t.equal(Math.max(...entriesByTurn), 1)
  t.match(entriesByTurn.join(''), /1{20}/)
  t.equal(replica.machine.views.list().length, 20)
})

t.test('changed rows are encoded ahead of a comparison of hashes', async (t) => {
  const cluster = new SimCluster({ size: 1, restores: 0, hashes: 0, hashIntervalMs: 10_000, checkpointEntries: 4096 })
  const client = await cluster.connect()
  const { store } = (await cluster.elected()).replica.machine
  const [hash, left] = [store.hash.bind(store), []]
  await cluster.run(7000)
  await cluster.await(Promise.all(Array.from({ length: 1500 }, (_, at) => client.lock(`${at}`).acquire())))
  t.ok(store.dirtyCount > 3000)
  store.hash = () => (left.push(store.dirtyCount), hash())
  await cluster.run(4500)
  t.ok(left.length > 0 && Math.max(...left) < 1100, `${left}`)
})
