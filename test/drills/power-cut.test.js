// One story on four builds: a node elects itself, confirms some writes, and loses all that it has not synced.
// The node is alone and writes too little for a checkpoint, so no other sync can make up for a missing one.
import { join } from 'node:path'
import { connect } from 'petrel'
import t from 'tap'
import { MUTANTS } from '#chaos/mutants/bugs.js'
import { MutantBuild } from '#chaos/mutants/mutant-build.js'
import { eventually } from '#chaos/process/child.js'
import { ProcessCluster } from '#chaos/process/cluster.js'
import { buildFaultyDisk, FaultyDisk } from '#chaos/process/faulty-disk.js'
import { Prng } from '#chaos/random.js'
import { witnessedTerm } from '#chaos/real/disk-faults.js'
import { COUNTER_PROTOCOL } from '#chaos/real/workloads/counters.js'
import { NEEDS_FAULTY_DISK } from '../support/faulty-disk.js'
import { spawnFor } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

const ADDITIONS = 5
const bugNamed = (wanted) => MUTANTS.find(({ name }) => name === wanted)
const WITNESS_WITHOUT_SYNC = {
  name: 'witness-without-sync',
  file: 'src/storage/head-copy.ts',
  correct: '    await this.file.sync()\n',
  faulty: '',
}

async function withClient(endpoints, work) {
  const client = await connect({ endpoints, maxStall: 0 })
  return work(client).finally(() => client.close())
}

/** What is left after the power cut: whether the witness has the vote, and the count or else the node's complaint. */
async function afterPowerCut(t, build, library) {
  const { dir, nodes, endpoints } = await ProcessCluster.found(await temporaryFolder(t), 1)
  const [{ folder, configFile }] = nodes
  const dataFolder = join(folder, 'data')
  const disk = new FaultyDisk(library, dataFolder, dir)
  disk.markSynced()
  const command = [process.execPath, join(build, 'dist/src/cli/main.js'), 'serve', '--config', configFile]
  const serve = () => spawnFor(t, command, { env: { ...process.env, ...disk.env } })

  const first = serve()
  const [, term] = await first.prints(/"term":(\d+),"role":"leader"/)
  await first.prints(/"serving"/)
  await withClient(endpoints, async (client) => {
    await client.createSession('counter', COUNTER_PROTOCOL, { force: true })
    for (let done = 0; done < ADDITIONS; done++) await client.action('counter', 'add').fire()
  })
  await first.stop('SIGKILL')
  disk.cutPower(new Prng(1), () => 'lost')
  const witnessed = witnessedTerm(dataFolder) >= Number(term)

  const second = serve()
  await eventually(() => second.stdout.includes('"serving"') || second.process.exitCode !== null)
  if (second.process.exitCode !== null) return { witnessed, refusal: (await second.result()).stderr }
  const count = await withClient(endpoints, (client) => client.getSession('counter')).then(
    ({ marking }) => marking.count,
    ({ code }) => code,
  )
  await second.stop()
  return { witnessed, count }
}

t.test('a power cut shows each missing sync', NEEDS_FAULTY_DISK, async (t) => {
  const library = buildFaultyDisk(await temporaryFolder(t))
  const copy = new MutantBuild()
  t.teardown(() => copy.remove())
  const run = () => afterPowerCut(t, copy.folder, library)

  t.strictSame(await run(), { witnessed: true, count: ADDITIONS }, 'the real build loses nothing')
  t.strictSame(
    await copy.withMutant(bugNamed('journal-without-sync'), run),
    { witnessed: true, count: 'NOT_FOUND' },
    "without the journal's sync, confirmed writes are gone",
  )
  t.strictSame(
    await copy.withMutant(WITNESS_WITHOUT_SYNC, run),
    { witnessed: false, count: ADDITIONS },
    "without the witness's sync, it has forgotten the vote",
  )
  t.match(
    await copy.withMutant(bugNamed('write-without-sync'), run),
    { witnessed: true, refusal: /is damaged: the log breaks off/ },
    "without the LevelDB batch's sync, the node finds its log broken",
  )
})
