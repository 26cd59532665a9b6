// Measures Petrel alone, with much state, many clients and too much work. docs/performance.md describes the method.
import { Command } from 'commander'
import { parseOptions } from '#chaos/options.js'
import { wholeNumber } from '#src/cli/options.js'
import { endings } from './scale/endings.js'
import { fanOut } from './scale/fan-out.js'
import { flow } from './scale/flow.js'
import { backlog, sessions, waiters, waitingRuns } from './scale/growth.js'
import { held, soak } from './scale/held.js'
import { clients, overload } from './scale/many-clients.js'
import { memory } from './scale/memory.js'
import { mixes, steps } from './scale/mixes.js'
import { sleepers, timers } from './scale/sleepers.js'
import { storm } from './scale/storm.js'
import { hardware, printTable } from './support/figures.js'
import { someOf } from './support/options.js'

const SCENES = {
  sessions,
  waiters,
  backlog,
  'waiting-runs': waitingRuns,
  flow,
  mixes,
  steps,
  endings,
  held,
  clients,
  storm,
  overload,
  memory,
  sleepers,
  timers,
  'fan-out': fanOut,
  soak,
}

const { scenes, ...options } = parseOptions(
  new Command('npm run bench:scale --')
    .addOption(someOf('--scenes', Object.keys(SCENES)))
    .option(
      '--waiters <count>',
      'the larger size of mixes, steps, endings, timers and fan-out',
      wholeNumber(1000, 100_000),
      100_000,
    )
    .option('--runs <count>', 'how many runs sleep in sleepers', wholeNumber(1000, 1_000_000), 1_000_000)
    .option('--minutes <count>', 'how long the soak runs', wholeNumber(1, 1440), 10),
)

console.log(hardware())
for (const name of scenes) printTable([[name, ''], ...(await SCENES[name](options))])
