// The entry point of `npm run mutants`. It applies each mutant in turn, and checks that the simulator catches it.
import { availableParallelism } from 'node:os'
import { Command } from 'commander'
import { messageOf } from '../../src/base/assert.js'
import { wholeNumber } from '../../src/cli/options.js'
import { unknownName } from '../../src/spec/spelling.js'
import { EXIT, onOutputClosed } from '../exit.js'
import { MAX_SEED, parseOptions } from '../options.js'
import { type Mutant, MUTANTS } from './bugs.js'
import { MutantBuild, faultySource } from './mutant-build.js'

onOutputClosed()
const command = new Command('npm run mutants --')
  .description('Plants bugs one at a time in a temporary copy, and demands that the simulator catches each.')
  .argument('[bugs...]', 'the bugs to plant; all by default')
  .option('--seed <n>', 'the first seed', wholeNumber(0, MAX_SEED), 1)
  .option('--runs <k>', 'how many seeds a bug must pass to survive', wholeNumber(1, MAX_SEED), 1000)
  .option('--jobs <n>', 'bugs tried at once, each in its own copy', wholeNumber(1, 256), availableParallelism())
  .option('--list', 'show each bug, and run nothing')
const { seed, runs, jobs, list } = parseOptions<{ seed: number; runs: number; jobs: number; list?: boolean }>(command)

const names = MUTANTS.map(({ name }) => name)
for (const name of command.args) if (!names.includes(name)) command.error(`error: ${unknownName('bug', name, names)}`)
const mutants = MUTANTS.filter(({ name }) => command.args.length === 0 || command.args.includes(name))

const width = Math.max(...names.map((name) => name.length))

type Verdict = 'caught' | 'SURVIVED' | 'UNPROVEN' | 'UNDECIDED'

async function tryMutant(copy: MutantBuild, mutant: Mutant): Promise<[Verdict, detail: string]> {
  const { failure, undecided } = await copy.withMutant(mutant, () => copy.simulate(seed, runs))
  if (undecided) return ['UNDECIDED', `seed ${undecided.seed}: ${undecided.message}`]
  if (!failure) return ['SURVIVED', `${runs} seeds passed; try more with --runs`]
  // The failing seed is run again without the mutant. If it fails then too, the failure says nothing about the mutant.
  const control = await copy.simulate(failure.seed, 1)
  if (control.undecided) return ['UNDECIDED', `seed ${failure.seed}, without the bug: ${control.undecided.message}`]
  if (control.failure) return ['UNPROVEN', `seed ${failure.seed} fails without it too: ${control.failure.replay}`]
  return ['caught', `seed ${String(failure.seed).padEnd(4)} broke: ${failure.promise}`]
}

async function tryAll(): Promise<number> {
  // Every mutant is checked against the source first, so that an outdated one fails now and not after a long run.
  mutants.forEach(faultySource)
  const waiting = [...mutants]
  const verdicts: Verdict[] = []
  const lane = async (): Promise<void> => {
    const copy = new MutantBuild()
    for (let mutant = waiting.shift(); mutant; mutant = waiting.shift()) {
      const [verdict, detail] = await tryMutant(copy, mutant)
      verdicts.push(verdict)
      console.log(`${verdict.padEnd(10)}${mutant.name.padEnd(width)}  ${detail}`)
    }
    await copy.remove()
  }
  await Promise.all(Array.from({ length: Math.min(jobs, mutants.length) }, lane))
  console.log(`${verdicts.filter((verdict) => verdict === 'caught').length} of ${mutants.length} bugs caught`)
  if (verdicts.includes('SURVIVED') || verdicts.includes('UNPROVEN')) return EXIT.violation
  return verdicts.includes('UNDECIDED') ? EXIT.undecided : EXIT.pass
}

if (list) {
  const shown = (mark: string, code: string): string => code.replace(/^/gm, `  ${mark} `)
  for (const mutant of mutants)
    console.log(`${mutant.name}, in ${mutant.file}\n${shown('-', mutant.correct)}\n${shown('+', mutant.faulty)}`)
} else {
  process.exitCode = await tryAll().catch((error: unknown) => {
    console.error(`error: ${messageOf(error)}`)
    // Exiting at once is safe, because each copy's reaper process stops its simulator and removes its folder.
    process.exit(EXIT.undecided)
  })
}
