import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { reportHeaps } from '#chaos/sim/heaps.js'
import { MIB } from '#src/api/memory.js'
import { Machine } from '#src/machine/machine.js'
import { explicitHeapBytes, heapBytesWithin } from '#src/node/heap-limit.js'

/** `heaps` has each node's heap in MiB, which it takes up when it starts. */
async function clusterWith(heaps, options) {
  const cluster = new SimCluster(options)
  reportHeaps(cluster, ({ name }) => heaps[name] * MIB)
  await cluster.elected()
  const settled = async () => {
    await cluster.run(3000)
    const { smallestHeapBytes, budgetBytes } = cluster.reference.memory.view()
    return [smallestHeapBytes, budgetBytes].map((bytes) => bytes && Math.round(bytes / MIB))
  }
  return { cluster, settled }
}

t.test("the budget follows the smallest voter's heap through restarts and changes of members", async (t) => {
  const heaps = { n1: 4096, n2: 1024, n3: 256 }
  const { cluster, settled } = await clusterWith(heaps)
  t.same(await settled(), [256, 48])
  const { committed } = cluster
  await cluster.run(10_000)
  t.equal(cluster.committed, committed, 'nodes stop reporting once the state is right')

  heaps.n3 = 512
  await cluster.nodes[2].restart()
  t.same(await settled(), [512, 125])
  cluster.nodes[2].kill()
  t.same(await settled(), [512, 125], 'a voter that is down still counts')
  const { admin } = await cluster.connect()
  await cluster.await(admin.removeMember('n3'))
  t.same(await settled(), [1024, 278])
  await cluster.await(admin.setLimits({ memoryBytes: 100 * MIB }))
  t.same(await settled(), [1024, 100], 'an operator can lower it')
  await cluster.await(admin.setLimits({ memoryBytes: 1000 * MIB }))
  t.same(await settled(), [1024, 278], 'but not raise it')
})

t.test('no heap is reported before the upgrade', async (t) => {
  const { cluster, settled } = await clusterWith({ n1: 256, n2: 256, n3: 256 }, { version: 1 })
  t.same(await settled(), [null, null])
  const { admin } = await cluster.connect()
  await t.rejects(cluster.await(admin.setLimits({ memoryBytes: MIB })), { message: /petrel upgrade/ })
  await cluster.await(admin.upgrade())
  t.same(await settled(), [256, 48])
})

t.test('a late report cannot bring back a voter, and a restored cluster forgets the old ones', async (t) => {
  const machine = Machine.forNewCluster()
  const report = (member, heapBytes, voters, revision) =>
    machine.apply(0, [{ type: 'report-heap', client: '', member, heapBytes, voters, revision }])
  report(1, 900, [1, 2], 7)
  report(3, 100, [1, 2, 3], 6)
  t.equal(machine.memory.heaps.smallest, 900)
  machine.resetForNewCluster(0, 0)
  report(5, 2000, [5], 0)
  t.equal(machine.memory.heaps.smallest, 2000)
})

t.test('a heap is sized from an explicit flag, or else from the container', async (t) => {
  t.equal(explicitHeapBytes('--enable-source-maps', []), undefined)
  t.equal(explicitHeapBytes('--max_old_space_size=300', []), 300 * MIB)
  t.equal(explicitHeapBytes('--max-old-space-size=300', ['--max-old-space-size=400']), 400 * MIB)
  t.same(
    [256, 512, 2048, 32_768].map((size) => heapBytesWithin(size * MIB) / MIB),
    [96, 256, 1536, 24_576],
  )
})
