// Reads the history of one workflow run, and holds the rules that all runs must obey.
import { callText, fieldsText } from '../../../history/format.js'
import { type Finding, groupBy, numberIn, type Operation } from '../../../history/operation.js'

class BrokenRule extends Error {
  constructor(
    readonly culprit: Operation,
    message: string,
  ) {
    super(message)
  }
}

/** Ends the enclosing `findingsOf` with a violation unless the condition holds. */
export function demand(condition: unknown, culprit: Operation, message: string): asserts condition {
  if (!condition) throw new BrokenRule(culprit, message)
}

/** Runs `rules`, and returns the first demand that fails as a finding. `context` is shown with it in the report. */
export function findingsOf(context: Operation[], rules: () => void): Finding[] {
  try {
    rules()
    return []
  } catch (error) {
    if (!(error instanceof BrokenRule)) throw error
    const { culprit } = error
    const message = `${error.message}: see ${callText(culprit)} on key ${JSON.stringify(culprit.key)}`
    const shown = [...new Set([culprit, ...context])].sort((a, b) => a.call - b.call)
    return [{ kind: 'violation', check: 'workflows', message, at: culprit.call, culprits: [culprit], context: shown }]
  }
}

export const succeeded = (operations: Operation[], f: string): Operation[] =>
  operations.filter((operation) => operation.f === f && operation.status === 'ok')

/** The item or the iteration of a task that an attempt is for. */
interface Part {
  index?: number
  iteration?: number
}

/**
 * The calls of a run that has ended. A handler may run more than once, and even after its run has ended. Each attempt
 * therefore returns a value of its own, so that the run's output shows which attempt the cluster has _accepted_.
 */
export class RunRecord {
  readonly output: Record<string, unknown>

  constructor(
    readonly operations: Operation[],
    /** The call that started the run. Its input is the run's input. */
    readonly start: Operation,
    /** The first call that returned the run's result. */
    readonly result: Operation,
  ) {
    this.output = JSON.parse(String(result.output.output)) as Record<string, unknown>
  }

  attempts(task: string, part: Part = {}): Operation[] {
    const wanted = Object.entries({ task, ...part })
    return this.operations.filter(
      ({ f, input }) => f === 'attempt' && wanted.every(([name, value]) => input[name] === value),
    )
  }

  /** Returns the attempt that gave `value`, which by default is the task's output. */
  accepted(task: string, part: Part = {}, value = this.output[task]): Operation {
    const attempt = this.attempts(task, part).find(({ output }) => 'value' in output && output.value === value)
    const what = `${task} ${fieldsText({ ...part })}`.trim()
    demand(attempt, this.result, `the result of ${what} is missing, or none of its attempts gave it`)
    demand(attempt.return <= this.result.return, attempt, `the run ended before ${what} did`)
    return attempt
  }

  /** Returns the task's output, which must be a list of the given length. */
  list(task: string, length: number): unknown[] {
    const list = this.output[task]
    demand(Array.isArray(list) && list.length === length, this.result, `${task} must have ${length} results`)
    return list
  }

  /**
   * Demands that the `later` attempts began at least `pauseMs` after the `accepted` attempt had ended, and that the
   * accepted work was not handed out again after them.
   */
  demandOrder(accepted: Operation, later: Operation[], pauseMs = 0): void {
    const { task, key } = accepted.input
    const rivals = this.attempts(String(task)).filter(({ input }) => input.key === key)
    for (const next of later) {
      const gapMs = next.call - accepted.return
      demand(gapMs >= 0, next, `${next.input.task} began before ${task} had ended`)
      const early = `${next.input.task} began ${gapMs.toFixed(1)} ms after ${task}, and had to wait ${pauseMs} ms`
      demand(gapMs >= pauseMs, next, early)
      for (const rival of rivals) {
        const isOlder = numberIn(rival.input, 'fence') < numberIn(next.input, 'fence')
        demand(isOlder, rival, `${task} was handed out again after it was done`)
      }
    }
  }
}

/** Demands that all attempts at one task, item or iteration have one idempotency key, which no others have. */
function demandKeys(attempts: Operation[]): void {
  const workOf = ({ input }: Operation): string => [input.task, input.index, input.iteration].join()
  for (const attempt of attempts) {
    for (const other of attempts) {
      const hasSameKey = attempt.input.key === other.input.key
      if (workOf(attempt) === workOf(other)) demand(hasSameKey, other, 'the same work was done under two keys')
      else demand(!hasSameKey, other, 'different work was done under one key')
    }
  }
}

/** What one workload demands of its runs. */
export interface RunRules {
  /** The statuses with which a run may end. The default is `done` alone. */
  endsAs?: string[]
  checkRun(run: RunRecord): void
}

/** Returns the record of the run that these calls belong to, or undefined if nobody saw the run end. */
export function recordOf(operations: Operation[]): RunRecord | undefined {
  const start = operations.find(({ f }) => f === 'start')
  const [result] = succeeded(operations, 'result')
  return start && result && new RunRecord(operations, start, result)
}

/** Checks each run of a workload. The key of a call is the id of its run. */
export function checkRuns(operations: Operation[], rules: RunRules): Finding[] {
  const isAudited = succeeded(operations, 'audit').length > 0
  return [...groupBy(operations, ({ key }) => key).values()].flatMap((ofRun) =>
    findingsOf(ofRun, () => {
      const run = recordOf(ofRun)
      for (const start of succeeded(ofRun, 'start')) demand(run || !isAudited, start, 'a run was started, and is lost')
      if (!run) return
      const { status } = run.result.output
      demand(run.start.status !== 'fail', run.start, 'a run exists although its start was not applied')
      demand((rules.endsAs ?? ['done']).includes(String(status)), run.result, `the run ended as ${status}`)
      rules.checkRun(run)
      demandKeys(ofRun.filter(({ f }) => f === 'attempt'))
    }),
  )
}
