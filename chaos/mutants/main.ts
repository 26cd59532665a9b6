import { availableParallelism, constants } from 'node:os'
import { Command } from 'commander'
import { stopSignal, wholeNumber } from '../../src/cli/options.js'
import { unknownName } from '../../src/spec/problem.js'
import { MAX_SEED, parseOptions } from '../options.js'
import { type Bug, BUGS } from './bugs.js'
import { Copy, faultySource } from './copy.js'

const command = new Command('npm run mutants --')
  .description('Plants bugs one at a time in a temporary copy, and demands that the simulator catches each.')
  .argument('[bugs...]', 'the bugs to plant; all by default')
  .option('--seed <n>', 'the first seed', wholeNumber(0, MAX_SEED), 1)
  .option('--runs <k>', 'how many seeds a bug must pass to survive', wholeNumber(1, MAX_SEED), 1000)
  .option('--jobs <n>', 'bugs tried at once, each in its own copy', wholeNumber(1, 256), availableParallelism())
  .option('--list', 'show each bug, and run nothing')
const { seed, runs, jobs, list } = parseOptions<{ seed: number; runs: number; jobs: number; list?: boolean }>(command)

const names = BUGS.map(({ name }) => name)
for (const name of command.args) if (!names.includes(name)) command.error(`error: ${unknownName('bug', name, names)}`)
const bugs = BUGS.filter(({ name }) => command.args.length === 0 || command.args.includes(name))
// A bug that no longer fits the source should fail now, and not after all the others have run.
bugs.forEach(faultySource)

const width = Math.max(...names.map((name) => name.length))
const copies: Copy[] = []
const stop = stopSignal()
stop.addEventListener('abort', () => process.exit(128 + constants.signals[stop.reason as NodeJS.Signals]))
process.on('exit', () => copies.forEach((copy) => copy.remove()))

async function isCaught(copy: Copy, bug: Bug): Promise<boolean> {
  const say = (verdict: string, detail: string): void =>
    console.log(`${verdict.padEnd(9)}${bug.name.padEnd(width)}  ${detail}`)
  const { failure } = await copy.withBug(bug, () => copy.simulate(seed, runs))
  if (!failure) say('SURVIVED', `${runs} seeds passed`)
  // A seed that fails without the bug says nothing about the bug.
  else if ((await copy.simulate(failure.seed, 1)).failure) say('UNPROVEN', `seed ${failure.seed} fails without it too`)
  else {
    say('caught', `seed ${String(failure.seed).padEnd(4)} ${failure.promise}`)
    return true
  }
  return false
}

if (list) {
  const shown = (mark: string, code: string): string => code.replace(/^/gm, `  ${mark} `)
  for (const bug of bugs)
    console.log(`${bug.name}, in ${bug.file}\n${shown('-', bug.correct)}\n${shown('+', bug.faulty)}`)
} else {
  const waiting = [...bugs]
  let caught = 0
  const lane = async (): Promise<void> => {
    const copy = new Copy()
    copies.push(copy)
    for (let bug = waiting.shift(); bug; bug = waiting.shift()) if (await isCaught(copy, bug)) caught++
  }
  await Promise.all(Array.from({ length: Math.min(jobs, bugs.length) }, lane))
  console.log(`${caught} of ${bugs.length} bugs caught`)
  process.exitCode = caught === bugs.length ? 0 : 1
}
