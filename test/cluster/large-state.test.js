import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { Machine } from '#src/machine/machine.js'
import { Store } from '#src/machine/store.js'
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

t.test('the rows that the end of one lease changes are encoded over several turns, and all are saved', async (t) => {
  const cluster = new SimCluster({ size: 1, restores: 0, hashes: 0 })
  const client = await holding(cluster)
  const node = cluster.leader
  const { encode } = Store.prototype
  const slices = []
  t.capture(Store.prototype, 'encode', function (count) {
    if (this === node.replica.machine.store) slices.push(Math.min(count, this.dirtyCount))
    encode.call(this, count)
  })
  await cluster.await(client.close())
  await cluster.run(10_000)
  t.ok(slices.length > 2 && Math.max(...slices) < LOCKS, `${slices}`)
  t.same(
    node.disk.confirmed.load().records.map(([key]) => key),
    ['counters:"all"'],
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
  const { clock } = replica.options
  const [now, turn, apply] = [clock.now.bind(clock), replica.turn.bind(replica), replica.machine.apply]
  const entriesByTurn = []
  let slowness = 0
  clock.now = () => now() + slowness
  replica.turn = () => {
    entriesByTurn.push(0)
    turn()
  }
  replica.machine.apply = function (...entry) {
    entriesByTurn[entriesByTurn.length - 1]++
    slowness += 6
    return apply.apply(this, entry)
  }
  await cluster.converged()
  t.equal(Math.max(...entriesByTurn), 1)
  t.match(entriesByTurn.join(''), /1{20}/)
  t.equal(replica.machine.views.list().length, 20)
})
