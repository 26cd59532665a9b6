// The entry point of `npm run sim`. It runs a range of seeds and prints a summary.
import { availableParallelism } from 'node:os'
import { Command } from 'commander'
import { wholeNumber } from '../../src/cli/options.js'
import { EXIT, onOutputClosed } from '../exit.js'
import { MAX_SEED, parseOptions } from '../options.js'
import { type BatchOptions, runBatch } from './batch.js'
import { type RunResult, runSeed } from './run.js'
import { Tally } from './summary.js'

const PROGRESS_EVERY_MS = process.stderr.isTTY ? 250 : 10_000

interface Options extends BatchOptions {
  json?: boolean
  trace?: boolean
}

onOutputClosed()
const command = new Command('npm run sim --')
  .description('Runs Petrel on a simulated clock, network and disk, under faults that each seed picks.')
  .option('--seed <n>', 'the first seed', wholeNumber(0, MAX_SEED), 1)
  .option('--runs <k>', 'how many consecutive seeds to run', wholeNumber(1, MAX_SEED), 100)
  .option('--jobs <n>', 'threads; the results do not depend on it', wholeNumber(1, 256), availableParallelism())
  .option('--json', 'print the summary as one JSON object')
  .option('--trace', 'print the plan of each run, and every fault, entry and outcome')
const options = parseOptions<Options>(command)
if (options.json && options.trace) command.error('error: --json and --trace cannot be used together')

async function* traced({ seed, runs }: Options): AsyncGenerator<RunResult> {
  for (let at = 0; at < runs; at++) yield runSeed(seed + at, console.log)
}

const figure = (value: number): string => Math.round(value).toLocaleString('en-US')
const listed = (counts: Record<string, number>): string =>
  Object.entries(counts)
    .map(([name, count]) => `${name} ${figure(count)}`)
    .join(', ')

const tally = new Tally()
let shownAt = performance.now()
for await (const result of options.trace ? traced(options) : runBatch(options)) {
  tally.add(result)
  if (tally.stopped) break
  if (options.trace || performance.now() - shownAt < PROGRESS_EVERY_MS) continue
  shownAt = performance.now()
  process.stderr.write(`${figure(tally.runs)} of ${figure(options.runs)} passed${process.stderr.isTTY ? '\r' : '\n'}`)
}
if (process.stderr.isTTY) process.stderr.clearLine(0)

const summary = tally.summary()
const { runs, simulatedSeconds, failure, undecided } = summary
if (options.json) console.log(JSON.stringify(summary))
else {
  const speed = (1000 * simulatedSeconds) / performance.now()
  const threads = options.trace ? 1 : Math.min(options.jobs, options.runs)
  const verdict = failure ? 'and the last FAILED' : undecided ? 'and the last is UNDECIDED' : 'all passed'
  console.log(`seeds:     ${options.seed} to ${options.seed + runs - 1}, ${verdict}`)
  console.log(`simulated: ${figure(simulatedSeconds)} s, at ${figure(speed)} times real time with --jobs ${threads}`)
  console.log(`reached:   ${listed(summary.reached)}`)
  console.log(`faults:    ${figure(summary.faults)} (${listed(summary.faultsByKind)})`)
  console.log(`trace:     ${summary.traceHash}`)
}
if (failure) {
  console.error(`\nSeed ${failure.seed} BROKE the promise "${failure.promise}" at ${failure.atMs.toFixed(3)} ms:`)
  console.error(`  ${failure.message}`)
  for (const [frame] of tally.stopped?.failure?.stack?.matchAll(/^ {4}at .*/gm) ?? []) console.error(frame)
  console.error(`Replay it with: ${failure.replay}`)
  process.exitCode = EXIT.violation
} else if (undecided) {
  console.error(`\nSeed ${undecided.seed} is undecided: ${undecided.message}. It may loop, or this host may be busy.`)
  console.error(`Replay it, with no time limit, with: ${undecided.replay}`)
  process.exitCode = EXIT.undecided
}
