// The entry point of `npm run chaos`. It runs a real cluster under faults, or reads a saved history, and then checks
// the history and writes a report.
import { randomBytes } from 'node:crypto'
import { mkdir, writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { CommanderError } from 'commander'
import { printable } from '../../src/api/errors.js'
import { messageOf } from '../../src/base/assert.js'
import { statusAfter } from '../../src/cli/signals.js'
import { EXIT, onOutputClosed } from '../exit.js'
import { type History, HistoryError, readHistory } from '../history/history.js'
import { checkHistory } from './check-history.js'
import { commandFor, type Options, parseOptions } from './options.js'
import { HISTORY_FILE } from './recorder.js'
import { renderReport } from './report/page.js'
import { summarize, summaryLines } from './summary.js'

const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const

const stopper = new AbortController()
onOutputClosed(() => stopper.abort('SIGPIPE'))

class UsageError extends Error {}

/** npm runs a script in the package's root, but the user's paths start from where they typed the command. */
const typedIn = (process.env.npm_lifecycle_event === 'chaos' && process.env.INIT_CWD) || '.'

/** Creates a new output folder for each run, so that repeating a failed run does not overwrite its evidence. */
async function newFolder({ out }: Options, prefix: string): Promise<string> {
  const parent = out === undefined ? resolve('.chaos') : resolve(typedIn, out)
  try {
    await mkdir(parent, { recursive: true })
    // mkdtemp is avoided because only their owner can read the folders that it creates.
    const folder = join(parent, `${prefix}-${randomBytes(4).toString('hex')}`)
    await mkdir(folder)
    return folder
  } catch (cause) {
    throw new UsageError(`--out must be a folder that can be written to: ${messageOf(cause)}`, { cause })
  }
}

async function conclude(options: Options, history: History, historyFile: string, folder: string): Promise<number> {
  const summary = summarize(history, checkHistory(history, options.searchLimit))
  const report = join(folder, 'report.html')
  await writeFile(report, renderReport(history, summary))
  const lines = [...summaryLines(summary), `Report: ${report}`]
  if (summary.verdict !== 'pass' && summary.command !== undefined) {
    if (options.check === undefined) lines.push(`History and logs: ${folder}`)
    lines.push(`To run it again: ${printable(summary.command)}`)
  }
  console.log(options.json ? JSON.stringify({ ...summary, report, history: historyFile }) : lines.join('\n'))
  return EXIT[summary.verdict]
}

/**
 * Performs the run, and shuts it down cleanly on a signal or an uncaught error. Returns the signal, or throws the
 * error.
 */
async function runGuarded(options: Options, folder: string): Promise<NodeJS.Signals | undefined> {
  // run.js is imported late because it loads libp2p and LevelDB, which checking a history does not need.
  const { run } = await import('./run.js')
  const stop = (cause: unknown): void => stopper.abort(cause)
  const events = [...STOP_SIGNALS, 'uncaughtException']
  for (const event of events) process.on(event, stop)
  try {
    await run(options, folder, stopper.signal, console.error)
  } finally {
    // The check that follows never yields to the event loop, so a signal handler would keep Ctrl-C from ending it.
    for (const event of events) process.off(event, stop)
  }
  const signal = [...STOP_SIGNALS, 'SIGPIPE' as const].find((name) => name === stopper.signal.reason)
  if (!signal) stopper.signal.throwIfAborted()
  return signal
}

async function main(options: Options): Promise<number> {
  if (options.check !== undefined) {
    const file = resolve(typedIn, options.check)
    return conclude(options, await readHistory(file), file, await newFolder(options, 'check'))
  }
  const folder = await newFolder(options, `seed-${options.seed}`)
  const file = join(folder, HISTORY_FILE)
  console.error(commandFor(options))
  const signal = await runGuarded(options, folder)
  if (signal) {
    console.error(`Stopped by ${signal}. To check what was recorded: npm run chaos -- --check ${file}`)
    return statusAfter(signal)
  }
  console.error('Checking the history.')
  return conclude(options, await readHistory(file), file, folder)
}

try {
  process.exitCode = await main(parseOptions(process.argv.slice(2)))
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage
  else if (error instanceof UsageError || error instanceof HistoryError) {
    console.error(`error: ${printable(error.message)}`)
    process.exitCode = EXIT.usage
  } else {
    console.error('The chaos tool failed:', error)
    process.exitCode = EXIT.undecided
  }
}
