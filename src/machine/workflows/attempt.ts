import type { Stage } from '../../spec/workflow/plan.js'
import { quote } from '../../wire/errors.js'
import type { AttemptId } from '../../wire/workflow-operations.js'
import type { Candidate, TaskRow } from './rows.js'
import type { Job, Run } from './run.js'
import type { Runs } from './runs.js'

/** What the cluster still knows of an attempt that a worker speaks of. */
export interface Attempt {
  run: Run
  stage: Stage
  task: TaskRow
  fence: number
  /** Another worker may have it, to carry out its decision. */
  job: Job | undefined
  /** Only for the worker that began it. */
  candidate: Candidate | undefined
}

export function findAttempt(runs: Runs, [number, index, fence]: AttemptId, identity: string): Attempt | undefined {
  const run = runs.byNumber.get(number)
  const [stage, task] = [run?.stages[index], run?.tasks[index]]
  if (!run || !stage || !task || fence === 0) return undefined
  const job = run.jobs.find((one) => one.stage === stage && one.row.fence === fence)
  const candidate = task.candidates.find((one) => one.fence === fence && one.identity === identity)
  return { run, stage, task, fence, job, candidate }
}

/** Why its result cannot be the task's. */
export function obstacleTo({ run, stage, candidate }: Attempt): string | undefined {
  if (run.tasks[stage.original.index]?.output != null) return 'the task has settled'
  if (!run.isLive) return 'the run has ended'
  if (!candidate) return 'the attempt has ended'
  if (candidate.basis !== run.basisOf(stage)) return 'its data has changed since it began'
  const rival = run.rivalOf(stage)
  return rival && `its data has gone to ${quote(rival.name)}`
}
