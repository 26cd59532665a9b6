// `petrel check` searches the states of a model for faults. It needs no cluster. The search is in src/spec/check.
import { totalmem } from 'node:os'
import type { Command } from 'commander'
import { ACTION_KINDS } from '../../api/protocol.js'
import { messageOf } from '../../base/assert.js'
import type { Progress } from '../../petri/search/budget.js'
import { checkNet, type CheckOptions, checkProtocol } from '../../spec/check/check.js'
import { throwWithLine } from '../../spec/check/definition-checker.js'
import { describeFinding } from '../../spec/check/describe.js'
import type { Report } from '../../spec/check/report.js'
import { DefinitionError } from '../../spec/definition-error.js'
import { type Model, readModelFile } from '../model-file.js'
import { JSON_OPTION, PARAM_OPTION, parseParams, wholeNumber } from '../options.js'
import { printError, counted, report } from '../output.js'

interface CheckFlags {
  json?: boolean
  maxStates: number
  param?: string[]
}

const EXIT = { clean: 0, finding: 1, unusable: 2, undecided: 3 }
const STEPS_IN_TEXT = 200
const NAMES_OF_A_KIND = 30
/** This limit keeps every index into the packed states within 32 bits. */
const MAX_BYTES = 4 * 2 ** 30
const PROGRESS_MS = { first: 1000, terminal: 250, log: 5000 }

const STOPS: Record<NonNullable<Report['stopped']>, string> = {
  states: 'stopped at --max-states',
  memory: 'stopped before the states outgrew the memory',
  work: 'stopped at the limit on work',
  overflow: `stopped because a place would hold more than ${Number.MAX_SAFE_INTEGER} tokens`,
  unbounded: 'stopped because the states have no end',
  cutoff: 'left out the higher values of a counter',
}

export function defineCheck(command: Command): void {
  command
    .option(...JSON_OPTION)
    .option('--max-states <count>', 'stop after this many states', wholeNumber(1, 100_000_000), 5_000_000)
    .option(...PARAM_OPTION)
    .addHelpText('after', '\nExit status: 0 clean, 1 a finding, 2 unusable input, 3 stopped early with no finding.')
    // Commander exits with 1 on a mistyped option, which a script would mistake for a finding.
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? EXIT.clean : EXIT.unusable))
    .action(async (file: string, flags: CheckFlags) => {
      process.exitCode = await check(file, flags)
    })
}

/** Returns the exit status. */
async function check(file: string, flags: CheckFlags): Promise<number> {
  let result: Report
  try {
    const model = await readModelFile(file, parseParams(flags.param))
    if (model.kind === 'group') {
      report({ group: model.settings, findings: [] }, flags.json, ({ group }) => [
        `${group.name}: a valid group, which has no net to explore`,
      ])
      return EXIT.clean
    }
    result = checkModel(file, model, flags)
  } catch (error) {
    printError(messageOf(error))
    return EXIT.unusable
  }
  report(result, flags.json, describe)
  return result.findings.length > 0 ? EXIT.finding : result.complete ? EXIT.clean : EXIT.undecided
}

function checkModel(file: string, model: Exclude<Model, { kind: 'group' }>, { json, maxStates }: CheckFlags): Report {
  const progress = new ProgressLine()
  const options: CheckOptions = {
    states: maxStates,
    bytes: Math.min(MAX_BYTES, Math.min(totalmem(), process.constrainedMemory() || Infinity) / 4),
    traceSteps: json ? undefined : STEPS_IN_TEXT,
    onProgress: (state) => progress.show(state),
  }
  try {
    return model.kind === 'net' ? checkNet(model.net, options) : checkProtocol(model.protocol, options)
  } catch (error) {
    if (error instanceof DefinitionError && model.kind === 'protocol') throwWithLine(error, model.text, file)
    throw error
  } finally {
    progress.clear()
  }
}

/**
 * Shows the progress of a search on stderr. On a terminal it rewrites one line, and otherwise it adds a line now and
 * then.
 */
class ProgressLine {
  private due = performance.now() + PROGRESS_MS.first
  private onScreen = false

  show({ phase, done, total }: Progress): void {
    if (performance.now() < this.due) return
    const { isTTY } = process.stderr
    this.due = performance.now() + (isTTY ? PROGRESS_MS.terminal : PROGRESS_MS.log)
    const text =
      phase === 'states'
        ? `checking: ${counted(total, 'state')} found, ${figure(total - done)} still to explore`
        : `checking: looking for dead ends among ${counted(total, 'state')}`
    process.stderr.write(isTTY ? `\r\x1b[K${text}` : `${text}\n`)
    this.onScreen = isTTY
  }

  clear(): void {
    if (this.onScreen) process.stderr.write('\r\x1b[K')
  }
}

const figure = (count: number): string => count.toLocaleString('en-US')

function describe(result: Report): string[] {
  const { findings, warnings, stopped } = result
  const sizes = [
    counted(result.places, 'place'),
    counted(result.transitions, result.source === 'net' ? 'transition' : 'action'),
    counted(result.states, 'state'),
    counted(result.edges, 'edge'),
    `at most ${counted(result.maxTokens, 'token')} in a place${stopped ? ' so far' : ''}`,
  ]
  const kinds = [...ACTION_KINDS, null].flatMap((kind) => {
    const names = Object.keys(result.kinds).filter((name) => result.kinds[name] === kind)
    const more = names.length > NAMES_OF_A_KIND ? ` and ${names.length - NAMES_OF_A_KIND} more` : ''
    return names.length > 0 ? [`  ${kind ?? 'undecided'}: ${names.slice(0, NAMES_OF_A_KIND).join(', ')}${more}`] : []
  })
  const blocks = [...findings, ...warnings.map((warning) => ({ ...warning, message: `warning: ${warning.message}` }))]
  const verdict = [
    findings.length > 0 ? counted(findings.length, 'finding') : stopped ? 'undecided: no finding so far' : 'clean',
    ...(warnings.length > 0 ? [counted(warnings.length, 'warning')] : []),
    ...(stopped ? [`the search ${STOPS[stopped]}`] : []),
  ]
  return [
    `${result.name}: ${sizes.join(', ')}`,
    ...kinds,
    ...result.notes.map((note) => `  note: ${note}`),
    ...blocks.flatMap((block, at) => [
      ...(block.kind === 'dead-action' && blocks[at - 1]?.kind === block.kind ? [] : ['']),
      ...describeFinding(block),
    ]),
    '',
    verdict.join('; '),
  ]
}
