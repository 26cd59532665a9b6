import t from 'tap'
import { MUTANTS } from '#chaos/mutants/bugs.js'
import { faultySource } from '#chaos/mutants/mutant-build.js'
import { Prng } from '#chaos/random.js'
import { runBatch } from '#chaos/sim/batch.js'
import { SimProcess, EventLoop } from '#chaos/sim/event-loop.js'
import { planOf } from '#chaos/sim/plan.js'
import { runSeed } from '#chaos/sim/run.js'
import { Tally } from '#chaos/sim/summary.js'

t.test('a seed passes, and replays exactly', async (t) => {
  const [first, again] = [await runSeed(7), await runSeed(7)]
  t.equal(first.failure, undefined)
  t.equal(again.traceHash, first.traceHash)
})

t.test('seeds pick clusters of one to seven nodes', async (t) => {
  const sizes = new Set(Array.from({ length: 100 }, (_, seed) => planOf(seed).cluster.size))
  t.same([...sizes].sort(), [1, 2, 3, 4, 5, 6, 7])
})

t.test('every planted bug still fits the source', async (t) => {
  for (const bug of MUTANTS) t.doesNotThrow(() => faultySource(bug), bug.name)
})

t.test('a run that outlasts its real time is undecided, and breaks no promise', async (t) => {
  const tally = new Tally()
  for await (const result of runBatch({ seed: 5, runs: 3, jobs: 1, limitMs: 1 })) tally.add(result)
  const { runs, failure, undecided } = tally.summary()
  t.strictSame([runs, failure, undecided.replay], [1, undefined, 'npm run sim -- --seed 5 --runs 1 --trace'])
})

t.test('events run by time and then by age, each after the promises of the last', async (t) => {
  const eventLoop = new EventLoop()
  const prng = new Prng(1)
  const events = Array.from({ length: 500 }, (_, order) => ({ order, at: Math.floor(prng.between(0, 40)) }))
  const seen = []
  for (const event of events) {
    eventLoop.schedule(event.at, async () => {
      for (let hops = event.order % 7; hops > 0; hops--) await undefined
      seen.push({ ...event, at: eventLoop.now })
    })
  }
  t.equal(await eventLoop.runUntil(() => false, 100), false)
  t.strictSame(
    seen,
    events.toSorted((a, b) => a.at - b.at),
  )
})

t.test("a process's timers follow its own clock, and wait while it is paused", async (t) => {
  const eventLoop = new EventLoop()
  const process = new SimProcess(eventLoop, 2)
  const rang = []
  for (const ms of [10, 30]) process.after(ms, () => rang.push([eventLoop.now, process.now()]))
  eventLoop.schedule(6, () => process.pause())
  eventLoop.schedule(50, () => process.resume())
  await eventLoop.runUntil(() => false, 100)
  t.strictSame(rang, [
    [5, 10],
    [50, 100],
  ])
})
