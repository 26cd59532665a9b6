// Repeats a task that has `until`. README.md in this folder explains the rules.
import { type Failure, toFailure } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import { describePeriod } from '../../../base/duration.js'
import { Bindings } from '../../../spec/workflow/bindings.js'
import type { TaskPlan } from '../../../spec/workflow/plan.js'
import type { RepeatPlan } from '../../../spec/workflow/repeat.js'
import type { EventDetails } from '../history-writer.js'
import type { RepeatState, TaskRow } from '../rows.js'
import type { Run } from '../run.js'
import type { TaskContext } from '../task-context.js'

/** Returns the state of a repetition that begins now, with all its time and all its repeats available. */
export function beginRepetition({ timeoutMs }: RepeatPlan, before: RepeatState | undefined, now: number): RepeatState {
  const state = before ?? { iteration: 1, first: 1, deadline: null, previous: null, others: [], forgotten: 0 }
  return { ...state, first: state.iteration, deadline: timeoutMs === null ? null : now + timeoutMs }
}

/**
 * Tests a task's `until` against the result that has just been recorded. Returns false if the task is done. Otherwise
 * the result is set aside, and the task is repeated or, if that is not possible, fails.
 */
export function repeatUnlessSatisfied(
  context: TaskContext,
  run: Run,
  taskPlan: TaskPlan,
  about: EventDetails,
): boolean {
  const { runs, jobs, historyWriter, interpreter } = context
  const [plan, { repeat, history, winner }] = [taskPlan.repeat, run.taskOf(taskPlan)]
  if (!plan || !repeat) return false
  const output = run.taskOf(taskPlan.original).output ?? 'null'
  const outcome = evaluate(context, run, taskPlan.name, plan, output)
  if (outcome === true) return false
  const others = repeat.others.filter((fence) => fence !== winner)
  runs.change(run, taskPlan.original, { output: null })
  runs.change(run, taskPlan, {
    state: 'active',
    attempts: 0,
    failures: 0,
    repeat: { ...repeat, iteration: repeat.iteration + 1, previous: output, others },
    // The history keeps only the iteration that has just ended, so that it does not grow with the repeats.
    history: history.slice(history.findLastIndex(({ type }) => type === 'repeated') + 1),
  })
  runs.recordEvent(run, taskPlan, { type: 'repeated', ...about })
  const fail = (cause: string, kind?: 'until'): void =>
    interpreter.fail(run, taskPlan, { cause }, { isFinal: true, allowsAlternate: kind === undefined, kind })
  const count = repeat.iteration + 1 - repeat.first
  // A condition that cannot be evaluated shows a fault in the run's values, which running an alternate would hide.
  if (run.hasStopped(taskPlan)) runs.change(run, taskPlan, { state: 'stopped' })
  else if (outcome !== false) fail(`until: ${outcome.message}`, 'until')
  else if (count >= plan.maxRepeats) fail(`until was still false when it had reached maxRepeats (${count})`)
  else if ((repeat.deadline ?? Infinity) <= historyWriter.now) fail(outOfTime(taskPlan).message)
  // Even without `every` the next job waits for a timer, so that one entry never runs two iterations of a task.
  else jobs.add(run, taskPlan, 'paused', historyWriter.now + plan.everyMs)
  return true
}

function evaluate({ settings, work }: TaskContext, run: Run, name: string, { until }: RepeatPlan, output: string) {
  const { source } = run.bindings(settings.version)
  const textOf = (task: string | undefined) => (task === name ? output : source.textOf(task))
  const bindings = new Bindings(settings.version, { ...source, textOf })
  try {
    return until(bindings)
  } catch (error) {
    return toFailure(error)
  } finally {
    work.spendOnSteps(bindings.takeSteps())
  }
}

export const outOfTime = ({ repeat }: TaskPlan): Failure => ({
  code: 'TIMEOUT',
  message: `until did not become true within the timeout of ${describePeriod(repeat?.timeoutMs ?? 0)}`,
})

/** Returns the state of a repetition after a worker's attempt with this fence has begun. */
export function withAttempt(repeat: RepeatState, fence: number): RepeatState {
  const all = [...repeat.others, fence]
  const forgotten = all.at(-LIMITS.adoptable - 1) ?? repeat.forgotten
  return { ...repeat, others: all.slice(-LIMITS.adoptable), forgotten }
}

/**
 * Tells whether an attempt from before the task's latest result supplied the result of an earlier iteration. Such an
 * attempt must never be answered as refused:
 *
 * 1. A transaction's result is accepted, and its worker crashes before it gets the reply.
 * 2. Another worker carries out the commit, and later iterations get their results.
 * 3. The first worker returns and reports again. If it were refused, it would roll back what has been committed.
 */
export function earlierOutcomeOf({ repeat, winner }: TaskRow, fence: number): 'won' | 'forgotten' | undefined {
  if (!repeat || fence >= (winner ?? 0) || repeat.others.includes(fence)) return undefined
  return fence > repeat.forgotten ? 'won' : 'forgotten'
}

/** Whether this person completed the previous iteration with this output, and has not claimed the task since. */
export function completedPreviously(task: TaskRow, by: string, token: string | undefined, output: string): boolean {
  const own = task.history.findLast((event) => event.by === by && event.token === token)
  return own?.type === 'repeated' && task.repeat?.previous === output
}
