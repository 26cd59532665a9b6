import { randomInt } from 'node:crypto'
import { Command, InvalidArgumentError, Option } from 'commander'
import { toMilliseconds } from '../../src/base/duration.js'
import { wholeNumber } from '../../src/cli/options.js'
import { DEFAULT_SEARCH_LIMIT } from '../history/linearizability.js'
import { MAX_SEED } from '../options.js'
import { canBuildFaultyDisk, FAULTY_DISK_NEEDS } from '../process/faulty-disk.js'
import { ROAMING_CLIENTS } from './client-plan.js'
import { FAULTS, needsFaultyDisk } from './faults.js'
import { canRunPython, PYTHON_NEEDS, pythonWorkloadsAmong } from './python.js'
import type { RunOptions } from './run-options.js'
import { WORKLOADS } from './workloads/index.js'

/** The length of a run is limited because the whole history must fit in memory to be checked. */
const MAX_RUN_MS = 3_600_000
/** One client uses the blocking form of the Python library, and one the asyncio form. */
const DEFAULT_PYTHON_CLIENTS = 2

export interface Options extends RunOptions {
  check?: string
  searchLimit: number
  out?: string
  json?: boolean
}

const EXIT_CODES = `
Faults: ${[...FAULTS.keys()].join(', ')}
Workloads: ${[...WORKLOADS.keys()].join(', ')}

Exit status: 0 passed, 1 a violation, 2 bad options or an unreadable history, 3 undecided or the tool failed.`

/** Parses the command line. For --help or a bad option, it prints the message and throws a CommanderError. */
export function parseOptions(args: string[]): Options {
  const forRun = (flags: string, help: string, parse: (text: string) => unknown): Option =>
    new Option(flags, help).argParser(parse).conflicts('check')
  const command = new Command('npm run chaos --')
    .description('Runs real nodes and clients under faults, and checks what the clients saw.')
    .addOption(
      forRun('--seed <n>', "fixes the faults and the clients' choices (default: random)", wholeNumber(0, MAX_SEED)),
    )
    .addOption(
      forRun('--duration <time>', 'how long; longer if a fault has yet to occur', duration).default(60_000, '60s'),
    )
    .addOption(forRun('--faults <list>', 'comma-separated, or none (default: all that fit)', listOf(FAULTS, true)))
    .addOption(forRun('--workloads <list>', 'comma-separated (default: all)', listOf(WORKLOADS, false)))
    .addOption(forRun('--nodes <n>', 'the size of the cluster', wholeNumber(1, 7)).default(3))
    .addOption(forRun('--clients <n>', 'JavaScript clients (default: two more than nodes)', wholeNumber(1, 16)))
    .addOption(forRun('--python-clients <n>', 'Python clients (default: 2, if Python is there)', wholeNumber(0, 16)))
    .option('--check <file>', 'run nothing, and check a saved history or a key-value history in EDN')
    .option('--search-limit <n>', 'positions to try for one key', wholeNumber(0, 15_000_000), DEFAULT_SEARCH_LIMIT)
    .option('--out <folder>', 'where each run makes its own folder (default: .chaos)')
    .option('--json', 'print the result as one JSON object')
    .addHelpText('after', EXIT_CODES)
    .showHelpAfterError('See npm run chaos -- --help.')
    .exitOverride()
    .parse(args, { from: 'user' })

  const given = command.opts<Partial<Options> & Pick<Options, 'duration' | 'nodes' | 'searchLimit'>>()
  const { nodes, clients = nodes + ROAMING_CLIENTS, seed = randomInt(MAX_SEED) } = given
  const hasCompiler = canBuildFaultyDisk()
  const lacking = (fault: string): string | undefined => {
    const { nodes: fewest = 1, pinnedClients } = FAULTS.get(fault)?.needs ?? {}
    if (nodes < fewest) return `--nodes ${fewest} or more`
    if (pinnedClients && clients < ROAMING_CLIENTS + pinnedClients)
      return `--clients ${ROAMING_CLIENTS + pinnedClients} or more`
    if (needsFaultyDisk(fault) && !hasCompiler) return FAULTY_DISK_NEEDS
  }
  const { faults = [...FAULTS.keys()].filter((fault) => !lacking(fault)), workloads = [...WORKLOADS.keys()] } = given
  for (const fault of faults) if (lacking(fault)) command.error(`error: the fault ${fault} needs ${lacking(fault)}`)
  if (!hasCompiler && given.faults === undefined && given.check === undefined) {
    console.error(`Skipping ${[...FAULTS.keys()].filter(needsFaultyDisk).join(', ')}: they need ${FAULTY_DISK_NEEDS}.`)
  }
  const pythonClients = given.check === undefined ? countPythonClients(command, given.pythonClients, workloads) : 0
  return { ...given, seed, clients, pythonClients, faults, workloads }
}

/** Python clients that were asked for must run. Those of the default are left out if they cannot. */
function countPythonClients(command: Command, asked: number | undefined, workloads: string[]): number {
  if (asked === 0) return 0
  if (pythonWorkloadsAmong(workloads).length === 0) {
    const valid = pythonWorkloadsAmong([...WORKLOADS.keys()]).join(', ')
    return asked ? command.error(`error: --python-clients needs one of these workloads: ${valid}`) : 0
  }
  if (canRunPython()) return asked ?? DEFAULT_PYTHON_CLIENTS
  if (asked) command.error(`error: --python-clients needs ${PYTHON_NEEDS}`)
  console.error(`Skipping the Python clients: they need ${PYTHON_NEEDS}.`)
  return 0
}

export function commandFor({ seed, duration, nodes, clients, pythonClients, faults, workloads }: RunOptions): string {
  const time = duration % 1000 === 0 ? `${duration / 1000}s` : `${duration}ms`
  const words = [`npm run chaos -- --seed ${seed} --duration ${time} --nodes ${nodes} --clients ${clients}`]
  words.push(`--python-clients ${pythonClients}`)
  if (faults.length < FAULTS.size) words.push(`--faults ${faults.join() || 'none'}`)
  if (workloads.length < WORKLOADS.size) words.push(`--workloads ${workloads.join()}`)
  return words.join(' ')
}

function duration(text: string): number {
  const ms = toMilliseconds(text) ?? 0
  if (ms >= 1000 && ms <= MAX_RUN_MS) return ms
  throw new InvalidArgumentError('Expected a time from 1s to 1h, such as 30s or 20m.')
}

/**
 * Makes a parser for a comma-separated list of names. The names are returned in the table's order, so that the same
 * choice gives the same schedule however it is written.
 */
function listOf(table: Map<string, unknown>, mayBeNone: boolean): (text: string) => string[] {
  return (text) => {
    if (mayBeNone && text === 'none') return []
    const names = text.split(',').map((name) => name.trim())
    const unknown = names.find((name) => !table.has(name))
    if (unknown === undefined) return [...table.keys()].filter((name) => names.includes(name))
    const valid = `${[...table.keys()].join(', ')}${mayBeNone ? '; or none' : ''}`
    throw new InvalidArgumentError(`${JSON.stringify(unknown)} is not one of: ${valid}.`)
  }
}
