// Puts the jobs of tasks that have `sleep` to sleep, and wakes them.
import { toFailure } from '../../api/errors.js'
import type { Formula } from '../../spec/workflow/bindings.js'
import type { Sleep } from '../../spec/workflow/sleep.js'
import type { WorkflowComponents } from './components.js'
import type { Job } from './run.js'
import type { SleepQueue } from './sleepers.js'

type Parts = Pick<WorkflowComponents, 'runs' | 'jobs' | 'taskGrants' | 'work' | 'historyWriter' | 'interpreter'>

export function beginSleep(parts: Parts, job: Job, formula: Formula<Sleep>): void {
  const { runs, jobs, taskGrants, historyWriter, interpreter } = parts
  const { run, taskPlan } = job
  let sleep: Sleep
  try {
    sleep = taskGrants.evaluate(job, formula)
  } catch (error) {
    const { code, message } = toFailure(error)
    return interpreter.abandon(job, { code, message: `sleep: ${message}` }, { isFinal: true, allowsAlternate: false })
  }
  const end = 'until' in sleep ? { wakeAt: sleep.until } : { due: historyWriter.now + sleep.forMs }
  jobs.change(job, { state: 'sleeping', ...end })
  runs.recordEvent(run, taskPlan, { type: 'started' })
}

/**
 * Wakes the jobs of a queue that are due at `time`, as far as the work limit allows. The others stay due, so the leader
 * adds more entries. The first job always wakes, so that other work cannot hold up all sleeps.
 */
export function wakeDue({ jobs, work, interpreter }: Parts, queue: SleepQueue, time: number): void {
  for (let job; (job = queue.first) && queue.nextDue <= time;) {
    const { run, taskPlan } = job
    const { settled } = run
    if (run.isPaused) jobs.change(job, { isTimerHeld: true })
    else {
      interpreter.recordResult(run, taskPlan, 'null', [], job)
      jobs.remove(job)
      interpreter.complete(run, taskPlan, {})
    }
    // The cost is that of the task itself, of the tasks that it may have begun, and of those that were skipped.
    work.spend(Math.max(1, run.settled - settled) + taskPlan.original.successors.length)
    if (work.isSpent) return
  }
}
