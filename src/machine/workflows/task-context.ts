import type { Failure } from '../../api/errors.js'
import type { Writes } from '../../api/workflow-operations.js'
import type { TaskPlan } from '../../spec/workflow/plan.js'
import type { Counters } from '../core/counters.js'
import type { Settings } from '../core/settings.js'
import type { WorkLimit } from '../core/work-limit.js'
import type { MemoryBudget } from '../memory/budget.js'
import type { EventDetails, HistoryWriter } from './history-writer.js'
import type { JobRevocation } from './job-revocation.js'
import type { Jobs } from './jobs.js'
import type { Job, Run } from './run.js'
import type { Runs } from './runs.js'
import type { TaskGrants } from './task-grants.js'

export interface FailureOptions {
  /** Whether the failure uses up all the attempts that the task has left. The default is false. */
  isFinal?: boolean
  /** Whether the task's alternate may run once the attempts are used up. The default is true. */
  allowsAlternate?: boolean
  /** The kind of the incident, if the failure opens one. By default the incident is about the task's attempts. */
  kind?: 'until'
}

/** The ways in which an attempt can end. `RunInterpreter` implements and explains them. */
export interface TaskOutcomes {
  abandon(job: Job, error: Failure, options?: FailureOptions): void
  fail(run: Run, taskPlan: TaskPlan, about: EventDetails, options?: FailureOptions): void
  recordResult(run: Run, taskPlan: TaskPlan, output: string, writes: Writes, winner?: Job): void
  complete(run: Run, taskPlan: TaskPlan, about: EventDetails): void
}

/** What the code for sleeps, signals and repeats works with. The interpreter calls that code, which reports back. */
export interface TaskContext {
  settings: Settings
  counters: Counters
  memory: MemoryBudget
  work: WorkLimit
  historyWriter: HistoryWriter
  runs: Runs
  jobs: Jobs
  taskGrants: TaskGrants
  revocation: JobRevocation
  interpreter: TaskOutcomes
}

/** Begins the jobs whose work is done by items or by a child run. `Delegation` implements this. */
export interface Delegator {
  begin(job: Job): void
  settleNext(): boolean
}
