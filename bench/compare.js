// Compares Petrel with other systems. docs/performance.md describes the method.
import { mkdirSync } from 'node:fs'
import { resolve } from 'node:path'
import { Command } from 'commander'
import { parseOptions } from '#chaos/options.js'
import { wholeNumber } from '#src/cli/options.js'
import { CONTESTS, entriesOf } from './compare/contests.js'
import { measureStartUp } from './compare/start-up.js'
import { installClients, SYSTEMS } from './compare/systems.js'
import { printResults } from './compare/table.js'
import { runContest } from './compare/turns.js'
import { hardware } from './support/figures.js'
import { someOf } from './support/options.js'

const FIGURES = Object.assign({}, ...CONTESTS.map(({ figures }) => figures))

const { systems, figures, profile, ...options } = parseOptions(
  new Command('npm run bench --')
    .addOption(someOf('--figures', [...Object.keys(FIGURES), 'startUp']))
    .addOption(someOf('--systems', Object.keys(SYSTEMS)))
    .option('--turns <count>', 'how many turns each system gets at a figure', wholeNumber(1, 100), 5)
    .option('--seconds <count>', 'how long a turn is measured', wholeNumber(1, 60), 1)
    .option('--warm <seconds>', 'the warm-up for each workload (default: 4 to 30)', wholeNumber(0, 600))
    .option('--connections <count>', 'how many connections the workers share', wholeNumber(1, 32), 16)
    .option('--profile <folder>', "write CPU profiles of Petrel's nodes and client there"),
)

function isInstalled(name) {
  if (name === 'petrel') return true
  const version = SYSTEMS[name].version()
  console.log(version ? `${name} ${version}` : `${name} is missing and skipped: ${SYSTEMS[name].remedy}`)
  return version !== undefined
}

// The folder is created here, because Node reports no error if it cannot create the folder for a profile.
if (profile) mkdirSync(profile, { recursive: true })
const nodeFlags = profile ? ['--cpu-prof', `--cpu-prof-dir=${resolve(profile)}`] : []

console.log(hardware())
const rows = figures.flatMap((figure) => FIGURES[figure] ?? [])
const needed = systems.filter((name) => entriesOf(rows).some(({ system }) => system === name))
if (needed.some((name) => name !== 'petrel')) installClients()
const present = needed.filter(isInstalled)

/** Maps each entry of a row to its samples, of which there is one for each turn. */
const samples = new Map()
for (const contest of CONTESTS) {
  const chosen = Object.entries(contest.figures)
    .filter(([figure]) => figures.includes(figure))
    .map(([figure, own]) => ({ figure, entries: entriesOf(own).filter(({ system }) => present.includes(system)) }))
  const failed = await runContest(chosen, { ...options, nodeFlags, timeoutMs: contest.timeoutMs }, samples)
  if (failed) process.exitCode = 1
}
const startUp = figures.includes('startUp') && systems.includes('petrel') ? await measureStartUp(options.turns) : []
if (samples.size + startUp.length > 0) printResults(rows, samples, startUp)
else process.exitCode = 1
