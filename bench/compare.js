// Petrel, etcd and ZooKeeper side by side. docs/performance.md has the method.
import { mkdirSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { resolve } from 'node:path'
import { Command } from 'commander'
import { parseOptions } from '#chaos/options.js'
import { Janitor } from '#chaos/process/janitor.js'
import { wholeNumber } from '#src/cli/options.js'
import { DEFAULT_RAFT_SETTINGS } from '#src/raft/types.js'
import { FIGURES, printComparison } from './compare/table.js'
import { installClients, PEERS } from './peers/programs.js'
import { hardware, rounded } from './support/figures.js'
import { someOf } from './support/options.js'

const ROUND = fileURLToPath(new URL('compare/round.js', import.meta.url))

const { rounds, systems, profile, ...options } = parseOptions(
  new Command('npm run bench --')
    .option('--rounds <count>', 'how often each system is started afresh', wholeNumber(1, 100), 3)
    .option('--seconds <count>', 'how long each workload is measured', wholeNumber(1, 600), 3)
    .option('--strikes <count>', 'how often a round kills or freezes the leader', wholeNumber(1, 100), 3)
    .option('--warm <seconds>', 'the warm-up (default: Petrel 40, etcd 5, ZooKeeper 60)', wholeNumber(0, 600))
    .addOption(someOf('--systems', ['petrel', ...Object.keys(PEERS)]))
    .addOption(someOf('--figures', Object.keys(FIGURES)))
    .option('--profile <folder>', "write CPU profiles of Petrel's nodes and client there"),
)

function isInstalled(name) {
  if (name === 'petrel') return true
  const version = PEERS[name].version()
  console.log(version ? `${name} ${version}` : `${name} is missing and skipped: ${PEERS[name].remedy}`)
  return version !== undefined
}

async function runRound(name, onSample) {
  const nodeFlags = profile && name === 'petrel' ? ['--cpu-prof', `--cpu-prof-dir=${resolve(profile)}`] : []
  const plan = { ...options, name, nodeFlags, matchedTimeoutMs: DEFAULT_RAFT_SETTINGS.electionTimeoutMs }
  const janitor = new Janitor()
  const command = [process.execPath, ...nodeFlags, ROUND, JSON.stringify(plan)]
  const { status, stderr } = await janitor.spawn(command, { onLine: (line) => onSample(JSON.parse(line)) }).result()
  await janitor.close()
  if (nodeFlags.length > 0) console.error(stderr.trim())
  if (status !== 0) throw new Error(`the round of ${name} failed:\n${stderr}`)
}

// Node would say nothing of a folder that it cannot make.
if (profile) mkdirSync(profile, { recursive: true })
console.log(hardware())
const present = systems.filter(isInstalled)
if (present.some((name) => name in PEERS)) installClients()
const samples = []
for (let round = 1; round <= rounds; round++) {
  for (const name of present) {
    console.error(`round ${round} of ${rounds}: ${name}`)
    await runRound(name, (sample) => {
      const { figure, client, place, value } = sample
      console.error(`  ${client}${place ? ` (${place})` : ''}: ${FIGURES[figure].title}: ${rounded(value)}`)
      samples.push(sample)
    })
  }
}
if (samples.length > 0) printComparison(samples)
else process.exitCode = 1
