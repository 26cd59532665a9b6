// Puts the jobs of tasks that have `sleep` to sleep, and wakes them.
import { toFailure } from '../../../api/errors.js'
import type { Formula } from '../../../spec/workflow/bindings.js'
import type { Sleep } from '../../../spec/workflow/sleep.js'
import type { Job } from '../run.js'
import type { TaskContext } from '../task-context.js'
import { hasRoomToWake, needsRoomToWake } from './dormancy.js'
import type { SleepQueue } from './sleepers.js'

/** The start of a sleep is not recorded in the history, because that event would add a tenth to a sleeping run. */
export function beginSleep(context: TaskContext, job: Job, formula: Formula<Sleep>): void {
  const { jobs, taskGrants, historyWriter, interpreter } = context
  let sleep: Sleep
  try {
    sleep = taskGrants.evaluate(job, formula)
  } catch (error) {
    const { code, message } = toFailure(error)
    return interpreter.abandon(job, { code, message: `sleep: ${message}` }, { isFinal: true, allowsAlternate: false })
  }
  const end = 'until' in sleep ? { wakeAt: sleep.until } : { due: historyWriter.now + sleep.forMs }
  jobs.change(job, { state: 'sleeping', ...end })
}

/**
 * Wakes the jobs of a queue that are due at `time`, as far as the work limit allows. The others stay due, so the leader
 * adds more entries. The first job is always dealt with, so that other work cannot hold up all sleeps.
 */
export function wakeDue(context: TaskContext, queue: SleepQueue, time: number): void {
  const { jobs, work, memory } = context
  for (let job; (job = queue.first) && queue.nextDue <= time;) {
    memory.update()
    const { overdue } = jobs.sleepers
    if (queue === overdue && !hasRoomToWake(context)) return
    // A job that has only just become due may not pass those that are waiting for memory.
    const mustWait = queue !== overdue && needsRoomToWake(job.run) && (overdue.size > 0 || !hasRoomToWake(context))
    if (job.run.isPaused) jobs.change(job, { isTimerHeld: true })
    else if (mustWait) jobs.change(job, { isOverdue: true })
    else wake(context, job)
    work.spend()
    if (work.isSpent) return
  }
}

function wake({ jobs, work, interpreter }: TaskContext, job: Job): void {
  const { run, taskPlan } = job
  const { settled } = run
  interpreter.recordResult(run, taskPlan, 'null', [], job)
  jobs.remove(job)
  interpreter.complete(run, taskPlan, {})
  // The entry is charged for the tasks that may have begun, and for those that were skipped.
  work.spend(taskPlan.original.successors.length + Math.max(0, run.settled - settled - 1))
}
