// `petrel check` looks for faults in a model, or proves that it has none. It needs no cluster. The checker is in src/spec/check.
import { totalmem } from 'node:os'
import type { Command } from 'commander'
import { assertDefined, messageOf } from '../../base/assert.js'
import type { Progress } from '../../petri/search/budget.js'
import { checkNet, type CheckOptions, checkProtocol } from '../../spec/check/check.js'
import { throwWithLine } from '../../spec/check/definition-checker.js'
import { checkForAll } from '../../spec/check/for-all.js'
import type { Report } from '../../spec/check/report.js'
import { checkWorkflows } from '../../spec/check/workflows.js'
import { DefinitionError } from '../../spec/definition-error.js'
import { describeReport } from '../check-report.js'
import { type Model, readModelFile } from '../model-file.js'
import { JSON_OPTION, PARAM_OPTION, parseParams, repeated, wholeNumber } from '../options.js'
import { printError, counted, report } from '../output.js'

interface CheckFlags {
  json?: boolean
  maxStates?: number
  forAll?: string[]
  param?: string[]
}

const EXIT = { clean: 0, finding: 1, unusable: 2, undecided: 3 }
const STEPS_IN_TEXT = 200
const DEFAULT_MAX_STATES = 5_000_000
const PROOF_WORK = 1_500_000_000
/** This much work counts about three million states of a small net. An explicit `--max-states` lifts the limit. */
const COUNTING_WORK = 1_800_000_000
/** This limit keeps every index into the packed states within 32 bits. */
const MAX_BYTES = 4 * 2 ** 30
const PROGRESS_MS = { first: 1000, terminal: 250, log: 5000 }

export function defineCheck(command: Command): void {
  command
    .argument('[workflows...]', 'more workflows, whose runs may wait for each other')
    .option(...JSON_OPTION)
    .option(
      '--max-states <count>',
      `stop after this many states (default: ${DEFAULT_MAX_STATES})`,
      wholeNumber(1, 100_000_000),
    )
    .option(
      '--for-all <param>',
      'prove the protocol for every value of this param from 1 up; may be repeated',
      repeated(String),
    )
    .option(...PARAM_OPTION)
    .addHelpText('after', '\nExit status: 0 clean, 1 a finding, 2 unusable input, 3 neither a finding nor a proof.')
    // Commander exits with 1 on a mistyped option, which a script would mistake for a finding.
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? EXIT.clean : EXIT.unusable))
    .action(async (file: string, others: string[], flags: CheckFlags) => {
      process.exitCode = await check([file, ...others], flags)
    })
}

/** Returns the exit status. */
async function check(files: string[], flags: CheckFlags): Promise<number> {
  const progress = new ProgressLine()
  let reports: Report[]
  try {
    const params = parseParams(flags.param)
    const inputs = await Promise.all(files.map(async (file) => ({ file, model: await readModelFile(file, params) })))
    reports = checkInputs(inputs, flags, progress)
  } catch (error) {
    progress.clear()
    printError(messageOf(error))
    return EXIT.unusable
  }
  progress.clear()
  const findings = [...new Set(reports.flatMap((one) => one.findings))]
  if (reports.length > 1) report({ workflows: reports, findings }, flags.json, () => reports.flatMap(describeReport))
  else for (const one of reports) report(one, flags.json, describeReport)
  if (findings.length > 0) return EXIT.finding
  return reports.some(({ undecided }) => undecided.length > 0) ? EXIT.undecided : EXIT.clean
}

/** A group has no net and so no report. This function prints that it is valid. */
function checkInputs(inputs: { file: string; model: Model }[], flags: CheckFlags, progress: ProgressLine): Report[] {
  const { json, maxStates, forAll } = flags
  const options: CheckOptions = {
    states: maxStates ?? DEFAULT_MAX_STATES,
    proofWork: PROOF_WORK,
    countingWork: maxStates === undefined ? COUNTING_WORK : undefined,
    bytes: Math.min(MAX_BYTES, Math.min(totalmem(), process.constrainedMemory() || Infinity) / 4),
    traceSteps: json ? undefined : STEPS_IN_TEXT,
    onProgress: (state) => progress.show(state),
  }
  for (const { file, model } of inputs) {
    if (forAll && model.kind !== 'protocol')
      throw new Error(`${file}: --for-all needs a protocol, since nothing else has params`)
    if (inputs.length > 1 && model.kind !== 'workflow')
      throw new Error(`${file}: only workflows can be checked together`)
  }
  const { file, model } = assertDefined(inputs[0], 'the first file')
  switch (model.kind) {
    case 'net':
      return [checkNet(model.net, options)]
    case 'workflow':
      return checkWorkflows(
        inputs.flatMap((one) => (one.model.kind === 'workflow' ? one.model.workflow : [])),
        options,
      )
    case 'group':
      report({ group: model.settings, findings: [] }, json, ({ group }) => [
        `${group.name}: a valid group, which has no net to explore`,
      ])
      return []
    case 'protocol':
      try {
        return [forAll ? checkForAll(model.protocol, forAll, options) : checkProtocol(model.protocol, options)]
      } catch (error) {
        if (error instanceof DefinitionError) throwWithLine(error, model.text, file)
        throw error
      }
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
