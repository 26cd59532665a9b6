import t from 'tap'
import { EventLoop, SimProcess } from '#chaos/sim/event-loop.js'
import { HeapShrinker } from '#src/node/heap-shrinker.js'

const MINUTE = 60_000

function setUp() {
  const loop = new EventLoop()
  const node = { operations: 0, records: 0, shrinks: 0 }
  const shrinker = new HeapShrinker({
    clock: new SimProcess(loop),
    operations: () => node.operations,
    liveRecords: () => node.records,
    shrink: () => node.shrinks++,
  })
  return { node, shrinker, run: (ms) => loop.runUntil(() => false, ms) }
}

t.test('pauses of less than 30 s between bursts do not shrink the heap, and a minute of quiet does once', async (t) => {
  const { node, run } = setUp()
  for (const pauseMs of [3000, 6000, 10_000, 29_000, 29_000, 29_000, 0]) {
    node.operations += 1000
    await run(pauseMs)
  }
  t.equal(node.shrinks, 0)
  await run(MINUTE)
  t.equal(node.shrinks, 1)
  await run(10 * MINUTE)
  t.equal(node.shrinks, 1)
})

t.test('a trickle of operations counts as quiet', async (t) => {
  const { node, run } = setUp()
  node.operations += 1000
  for (let second = 0; second < 300; second++) {
    node.operations += 10
    await run(1000)
  }
  t.equal(node.shrinks, 1)
})

t.test('a node with many records shrinks only after they have gone, even if no operation deleted them', async (t) => {
  const { node, run } = setUp()
  node.records = 10_001
  await run(10 * MINUTE)
  t.equal(node.shrinks, 0)
  node.records = 10_000
  await run(MINUTE)
  t.equal(node.shrinks, 1)
})

t.test('a node that has stopped does not shrink', async (t) => {
  const { node, shrinker, run } = setUp()
  node.operations += 1000
  await run(MINUTE / 2)
  shrinker.stop()
  await run(10 * MINUTE)
  t.equal(node.shrinks, 0)
})
