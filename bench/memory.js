// Compares the machine's estimate of its memory with the heap that it really takes. docs/memory.md has the figures.
import { setTimeout as sleep } from 'node:timers/promises'
import { Command } from 'commander'
import { parseOptions } from '#chaos/options.js'
import { MIB } from '#src/api/memory.js'
import { wholeNumber } from '#src/cli/options.js'
import { Machine } from '#src/machine/machine.js'
import { BudgetedMachine } from '../test/support/budgeted-machine.js'
import { FILLERS } from '../test/support/fillers.js'
import { RUNNING_FILLERS } from '../test/support/running-fillers.js'
import { hardware, printTable } from './support/figures.js'

/** The measurement has this much noise, since it includes the machine's own objects and compiled code. */
const NOISE = 0.03

const { budget, only } = parseOptions(
  new Command('npm run bench:memory --')
    .option('--budget <MiB>', 'how much to fill with each kind of record', wholeNumber(4, 1024), 12)
    .option('--only <text>', 'only the kinds whose names contain this', ''),
)

async function heapBytes() {
  globalThis.gc()
  // The optimizing compiler's thread keeps objects alive until it has finished.
  await sleep(50)
  globalThis.gc()
  return process.memoryUsage().heapUsed
}

/** Measures the heap that the machine in `holder` keeps alive, by dropping the machine and collecting garbage. */
async function bytesFreedWith(holder) {
  const before = await heapBytes()
  holder.machine = undefined
  return before - (await heapBytes())
}

const restore = (records) => ({ machine: new Machine(records) })

const rows = []
let worst = 0
for (const [name, fill] of Object.entries({ ...FILLERS, ...RUNNING_FILLERS })) {
  if (!name.includes(only)) continue
  const stage = await BudgetedMachine.within(budget * MIB)
  await fill(await stage.caller(), stage)
  const [records, estimate] = [stage.records(), stage.used]
  // A restored state shares fewer strings among its rows, and one that has been running has looser tables.
  const ratios = [(await bytesFreedWith(stage)) / estimate, (await bytesFreedWith(restore(records))) / estimate]
  worst = Math.max(worst, ...ratios)
  rows.push([name, String(records.size), (estimate / MIB).toFixed(1), ...ratios.map((ratio) => ratio.toFixed(2))])
}

console.log(hardware())
printTable([['filled with', 'records', 'estimate, MiB', 'heap / estimate', 'after a restore'], ...rows])
if (worst > 1 + NOISE) {
  console.error('\nan estimate is below the heap that its records take')
  process.exitCode = 1
}
