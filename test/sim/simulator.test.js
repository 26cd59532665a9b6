import { fileURLToPath } from 'node:url'
import t from 'tap'
import { BUGS } from '#chaos/mutants/bugs.js'
import { Copy, faultySource } from '#chaos/mutants/copy.js'
import { Child } from '#chaos/process/child.js'
import { FAULTS } from '#chaos/sim/faults.js'
import { planOf } from '#chaos/sim/plan.js'
import { Dice } from '#chaos/sim/random.js'
import { SimProcess, Timeline } from '#chaos/sim/time.js'

const tool =
  (name) =>
  (...args) =>
    new Child([process.execPath, fileURLToPath(import.meta.resolve(`#chaos/${name}/main.js`)), ...args]).result()
const sim = tool('sim')
const mutants = tool('mutants')
const summaryOf = async (...args) => JSON.parse((await sim('--json', ...args)).stdout)

t.test('a few dozen seeds pass, and bring about every kind of fault', async (t) => {
  const { runs, failure, faultsByKind, reached } = await summaryOf('--seed=1001', '--runs=30', '--jobs=1')
  t.strictSame([failure, runs], [undefined, 30])
  t.strictSame(Object.keys(faultsByKind), [...Object.keys(FAULTS), 'clock-drift', 'lost-write', 'torn-write'].sort())
  t.ok(reached.snapshots > 0 && reached.elections > runs && reached.steps > 10 * runs)
})

t.test('the same seeds give the same summary on any number of threads, and with a trace', async (t) => {
  const summary = await summaryOf('--seed=7', '--runs=6', '--jobs=1')
  t.strictSame(await summaryOf('--seed=7', '--runs=6', '--jobs=3'), summary)
  t.ok((await sim('--seed=7', '--runs=6', '--trace')).stdout.includes(summary.traceHash))
  t.not((await summaryOf('--seed=8', '--runs=6')).traceHash, summary.traceHash)
})

t.test('seeds pick clusters of one to seven nodes', async (t) => {
  const sizes = new Set(Array.from({ length: 100 }, (_, seed) => planOf(seed).cluster.size))
  t.same([...sizes].sort(), [1, 2, 3, 4, 5, 6, 7])
})

t.test('a failure names its seed, and that seed alone fails in the same way', async (t) => {
  const copy = new Copy()
  t.teardown(() => copy.remove())
  const bug = BUGS.find(({ name }) => name === 'expiry-grants-no-waiter')
  await copy.withBug(bug, async () => {
    const { failure } = await copy.simulate(1, 50)
    t.equal(failure.replay, `npm run sim -- --seed ${failure.seed} --runs 1 --trace`)
    t.strictSame((await copy.simulate(failure.seed, 1)).failure, failure)
  })
})

t.test('every planted bug still fits the source', async (t) => {
  for (const bug of BUGS) t.doesNotThrow(() => faultySource(bug), bug.name)
})

t.test('a bug that survives its seeds fails the command', async (t) => {
  const { status, stdout } = await mutants('--runs=1', 'acknowledge-before-sync', 'install-old-snapshot')
  t.equal(status, 1)
  t.match(stdout, /^caught +acknowledge-before-sync +seed 1 +a committed entry is synced on a majority$/m)
  t.match(stdout, /^SURVIVED +install-old-snapshot /m)
})

t.test('bad options are refused by name', async (t) => {
  t.match(await sim('--runs', '0'), { status: 2, stderr: /--runs.*whole number from 1/ })
  t.match(await sim('--json', '--trace'), { status: 2, stderr: /cannot be used together/ })
  t.match(await mutants('vote-twise'), { status: 2, stderr: /"vote-twice"/ })
})

t.test('events run by time and then by age, each after the promises of the last', async (t) => {
  const timeline = new Timeline()
  const dice = new Dice(1)
  const events = Array.from({ length: 500 }, (_, order) => ({ order, at: Math.floor(dice.between(0, 40)) }))
  const seen = []
  for (const event of events) {
    timeline.schedule(event.at, async () => {
      for (let hops = event.order % 7; hops > 0; hops--) await undefined
      seen.push({ ...event, at: timeline.now })
    })
  }
  t.equal(await timeline.runUntil(() => false, 100), false)
  t.strictSame(
    seen,
    events.toSorted((a, b) => a.at - b.at),
  )
})

t.test("a process's timers follow its own clock, and wait while it is paused", async (t) => {
  const timeline = new Timeline()
  const process = new SimProcess(timeline, 2)
  const rang = []
  for (const ms of [10, 30]) process.after(ms, () => rang.push([timeline.now, process.now()]))
  timeline.schedule(6, () => process.pause())
  timeline.schedule(50, () => process.resume())
  await timeline.runUntil(() => false, 100)
  t.strictSame(rang, [
    [5, 10],
    [50, 100],
  ])
})
