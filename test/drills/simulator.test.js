import { fileURLToPath } from 'node:url'
import t from 'tap'
import { MUTANTS } from '#chaos/mutants/bugs.js'
import { MutantBuild } from '#chaos/mutants/mutant-build.js'
import { Child } from '#chaos/process/child.js'
import { FAULTS } from '#chaos/sim/faults.js'
import { planOf } from '#chaos/sim/plan.js'
import { runSeed } from '#chaos/sim/run.js'
import { Tally } from '#chaos/sim/summary.js'

const start = (name, ...args) =>
  new Child([process.execPath, fileURLToPath(import.meta.resolve(`#chaos/${name}/main.js`)), ...args])
const sim = (...args) => start('sim', ...args).result()
const mutants = (...args) => start('mutants', ...args).result()
const summaryOf = async (...args) => JSON.parse((await sim('--json', ...args)).stdout)

/** Seeds are chosen by their plans, so that no test depends on how one particular run unfolds. */
function seedAfter(seed, suits) {
  while (!suits(planOf(++seed)));
  return seed
}

t.test('seeds pass, and bring about every kind of fault', async (t) => {
  const kinds = [...Object.keys(FAULTS), 'clock-drift', 'lost-write', 'torn-write'].sort()
  const tally = new Tally()
  for (let seed = 1000; tally.runs < 60 && !tally.stopped;) {
    const missing = kinds.find((kind) => !(kind in tally.summary().faultsByKind))
    if (!missing) break
    const fault = missing in FAULTS ? missing : 'power-cut'
    seed = seedAfter(seed, ({ faults, upheavals, cluster: { size, checkpointEntries }, stormMs, faultEveryMs }) => {
      return (
        [...faults, ...upheavals].includes(fault) &&
        size === 3 &&
        checkpointEntries === 1 &&
        stormMs > 30 * faultEveryMs
      )
    })
    tally.add(await runSeed(seed))
  }
  const { runs, failure, faultsByKind, reached } = tally.summary()
  t.equal(failure, undefined)
  t.strictSame(Object.keys(faultsByKind), kinds)
  t.ok(reached.snapshots > 0 && reached.elections > runs && reached.steps > runs)
})

t.test('the same seeds give the same summary on any number of threads, and with a trace', async (t) => {
  const summary = await summaryOf('--seed=7', '--runs=2', '--jobs=1')
  t.strictSame(await summaryOf('--seed=7', '--runs=2', '--jobs=2'), summary)
  t.ok((await sim('--seed=7', '--runs=2', '--trace')).stdout.includes(summary.traceHash))
  t.not((await runSeed(7)).traceHash, (await runSeed(8)).traceHash)
})

t.test('a failure names its seed, and that seed alone fails in the same way', async (t) => {
  const copy = new MutantBuild()
  t.teardown(() => copy.remove())
  const bug = MUTANTS.find(({ name }) => name === 'write-without-sync')
  await copy.withMutant(bug, async () => {
    const { failure } = await copy.simulate(1, 50)
    t.equal(failure.replay, `npm run sim -- --seed ${failure.seed} --runs 1 --trace`)
    t.strictSame((await copy.simulate(failure.seed, 1)).failure, failure)
  })
})

t.test('a bug that is caught passes the command, and one that survives its seeds fails it', async (t) => {
  t.match(await mutants('--runs=50', 'write-without-sync'), { status: 0, stdout: /^caught +\S+ +seed \d+ +broke: /m })
  // A node that is alone is sent no snapshot.
  const alone = seedAfter(0, ({ cluster }) => cluster.size === 1)
  const survived = await mutants(`--seed=${alone}`, '--runs=1', 'install-old-snapshot')
  t.match(survived, { status: 1, stdout: /^SURVIVED +install-old-snapshot .*--runs/m })
})

t.test('a tool whose reader has gone ends quietly, as if by SIGPIPE', async (t) => {
  for (const args of [
    ['sim', '--trace'],
    ['mutants', '--list'],
  ]) {
    const child = start(...args)
    child.process.stdout.destroy()
    const { status, stderr } = await child.result()
    t.strictSame([status, stderr], [141, ''], args[0])
  }
})

t.test('bad options are refused by name', async (t) => {
  t.match(await sim('--runs', '0'), { status: 2, stderr: /--runs.*whole number from 1/ })
  t.match(await sim('--json', '--trace'), { status: 2, stderr: /cannot be used together/ })
  t.match(await mutants('vote-twise'), { status: 2, stderr: /"vote-twice"/ })
})
