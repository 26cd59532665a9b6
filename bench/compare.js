// Compares Petrel with etcd, ZooKeeper and NATS. docs/performance.md describes the method.
import { mkdirSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { resolve } from 'node:path'
import { Command } from 'commander'
import { parseOptions } from '#chaos/options.js'
import { Reaper } from '#chaos/process/reaper.js'
import { wholeNumber } from '#src/cli/options.js'
import { DEFAULT_RAFT_SETTINGS } from '#src/raft/types.js'
import { FIGURES, printComparison } from './compare/table.js'
import { MESSAGE_FIGURES, MESSAGE_PARTS, printMessages } from './messages/table.js'
import { installClients, PEERS } from './peers/programs.js'
import { hardware, rounded } from './support/figures.js'
import { someOf } from './support/options.js'
import { printWorkflows, WORKFLOW_FIGURES, WORKFLOW_PARTS } from './workflows/table.js'

/** Each contest has its own rounds and its own table of results. */
const CONTESTS = [
  {
    folder: 'compare',
    systems: ['petrel', 'etcd', 'zookeeper'],
    parts: Object.keys(FIGURES),
    titles: FIGURES,
    print: printComparison,
  },
  {
    folder: 'messages',
    systems: ['petrel', 'nats'],
    parts: MESSAGE_PARTS,
    titles: MESSAGE_FIGURES,
    print: printMessages,
  },
  { folder: 'workflows', systems: ['petrel'], parts: WORKFLOW_PARTS, titles: WORKFLOW_FIGURES, print: printWorkflows },
]

const { rounds, systems, profile, ...options } = parseOptions(
  new Command('npm run bench --')
    .option('--rounds <count>', 'how often each system is started afresh', wholeNumber(1, 100), 3)
    .option('--seconds <count>', 'how long each workload is measured', wholeNumber(1, 600), 3)
    .option('--strikes <count>', 'how often a round kills or freezes a leader or primary', wholeNumber(1, 100), 3)
    .option('--warm <seconds>', 'the warm-up (default: 5 to 60, by system)', wholeNumber(0, 600))
    .addOption(someOf('--systems', ['petrel', ...Object.keys(PEERS)]))
    .addOption(
      someOf(
        '--figures',
        CONTESTS.flatMap(({ parts }) => parts),
      ),
    )
    .option('--profile <folder>', "write CPU profiles of Petrel's nodes and client there"),
)

function isInstalled(name) {
  if (name === 'petrel') return true
  const version = PEERS[name].version()
  console.log(version ? `${name} ${version}` : `${name} is missing and skipped: ${PEERS[name].remedy}`)
  return version !== undefined
}

async function runRound({ folder, parts }, name, onSample) {
  const script = fileURLToPath(new URL(`${folder}/round.js`, import.meta.url))
  const figures = options.figures.filter((figure) => parts.includes(figure))
  const nodeFlags = profile && name === 'petrel' ? ['--cpu-prof', `--cpu-prof-dir=${resolve(profile)}`] : []
  const plan = { ...options, figures, name, nodeFlags, matchedTimeoutMs: DEFAULT_RAFT_SETTINGS.electionTimeoutMs }
  const reaper = new Reaper()
  const command = [process.execPath, ...nodeFlags, script, JSON.stringify(plan)]
  const { status, stderr } = await reaper.spawn(command, { onLine: (line) => onSample(JSON.parse(line)) }).result()
  await reaper.close()
  if (nodeFlags.length > 0) console.error(stderr.trim())
  if (status !== 0) throw new Error(`the round of ${name} failed:\n${stderr}`)
}

// The folder is created here, because Node reports no error if it cannot create the folder for a profile.
if (profile) mkdirSync(profile, { recursive: true })
console.log(hardware())
const contests = CONTESTS.filter(({ parts }) => parts.some((part) => options.figures.includes(part)))
const present = systems.filter((name) => contests.some((contest) => contest.systems.includes(name))).filter(isInstalled)
if (present.some((name) => name in PEERS)) installClients()
const results = contests.map((contest) => ({ contest, samples: [] }))
for (const { contest, samples } of results) {
  for (let round = 1; round <= rounds; round++) {
    for (const name of present.filter((one) => contest.systems.includes(one))) {
      console.error(`round ${round} of ${rounds}: ${name}`)
      await runRound(contest, name, (sample) => {
        const { figure, client, place, value } = sample
        console.error(`  ${client}${place ? ` (${place})` : ''}: ${contest.titles[figure].title}: ${rounded(value)}`)
        samples.push(sample)
      })
    }
  }
}
for (const { contest, samples } of results) if (samples.length > 0) contest.print(samples)
if (results.every(({ samples }) => samples.length === 0)) process.exitCode = 1
