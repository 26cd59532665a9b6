// Starts child runs, and gives their results to their parents. README.md in this folder explains the rules.
import { quote, toFailure } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import { childIdOf } from '../../../api/runs.js'
import { assertDefined } from '../../../base/assert.js'
import type { WorkflowPlan } from '../../../spec/workflow/plan.js'
import { runBytes } from '../../memory/workflow-sizes.js'
import type { WorkflowComponents } from '../components.js'
import type { RunRow } from '../rows.js'
import { type Job, type Run, timeoutDueOf } from '../run.js'
import { startRun } from '../run-starter.js'
import { checkGrowth } from '../values.js'
import { endWithFailure, endWithResult, followParent } from './endings.js'
import { rootOf } from './families.js'
import { checkFamilyBytes, checkRoomForChild } from './family-limits.js'

/** Starting a child takes about this many units of work, besides those for its tasks and its input. */
const UNITS_PER_CHILD = 8

/** Starts the job's child, and leaves the job `delegated`. A child that cannot be started opens an incident. */
export function beginChild(components: WorkflowComponents, job: Job): void {
  const { runs, jobs, historyWriter, work } = components
  work.spend(UNITS_PER_CHILD)
  const { run, taskPlan } = job
  const workflow = assertDefined(taskPlan.task.run, "the child's workflow")
  let child: Run
  try {
    child = start(components, job, workflow)
  } catch (error) {
    const cause = `a run of ${quote(workflow)} cannot be started: ${toFailure(error).message}`
    return endWithFailure(components, job, cause, { isFault: true })
  }
  // A late result of an earlier attempt must not end the task, and perhaps the run, while the child is at work.
  for (const earlier of taskPlan.fallbackChain)
    if (run.tasks[earlier.index]?.candidates.length) runs.change(run, earlier, { candidates: [] })
  const { attempts, child: previous } = run.taskOf(taskPlan)
  if (taskPlan.repeat && previous !== undefined) removeIfReleased(components, runs.get(previous))
  const attempt = attempts + 1
  runs.change(run, taskPlan, { attempts: attempt, child: child.row.id })
  const due = timeoutDueOf(taskPlan, historyWriter.now)
  jobs.change(job, { state: 'delegated', attempt, due, child: child.row.number })
  runs.recordEvent(run, taskPlan, { type: 'started', attempt })
}

function start(components: WorkflowComponents, job: Job, workflow: string): Run {
  const { runs, counters, memory } = components
  const { run, taskPlan } = job
  const above = run.owner.link?.row
  checkRoomForChild(components, run)
  const input = inputFor(components, job)
  let id = childIdOf(counters.next('fence'))
  // Cluster version 1 let users choose such ids.
  while (runs.get(id)) id = childIdOf(counters.next('fence'))
  memory.update()
  let bytes = 0
  const parent = {
    admit: (row: RunRow, plan: WorkflowPlan) => checkFamilyBytes(components, run, (bytes = runBytes(row, plan))),
    link: ({ row }: Run) =>
      runs.families.add({
        run: row.number,
        parent: run.row.number,
        parentId: run.row.id,
        task: taskPlan.name,
        item: run.item?.index ?? null,
        job: job.row.id,
        root: rootOf(run),
        depth: (above?.depth ?? 0) + 1,
        bytes,
        ticket: job.row.ticket,
        isUnderGrant: job.row.ticket !== null || above?.isUnderGrant === true,
        state: 'awaited',
      }),
  }
  const { traceparent } = run.row
  return runs.findByNumber(startRun(components, { workflow, id, input, traceparent, startedBy: undefined, parent }))
}

function inputFor({ settings, work }: WorkflowComponents, { run, taskPlan }: Job): string {
  if (!taskPlan.childInput) return run.row.input
  const bindings = run.bindings(settings.version)
  try {
    return taskPlan.childInput(bindings)
  } finally {
    work.spendOnSteps(bindings.takeSteps())
  }
}

/** Passes a change in the parent on to the job's child and, once the child is finished, ends the job. */
export function advanceChild(components: WorkflowComponents, job: Job): void {
  const { runs, interpreter } = components
  const child = runs.findByNumber(assertDefined(job.row.child, "the job's child"))
  const { stopping } = job.row
  if (child.isLive && stopping)
    interpreter.stop(child, 'cancelled', { cause: `its parent ${quote(job.run.row.id)} stopped it: ${stopping.cause}` })
  if (child.isLive) followParent(components, child)
  else if (!child.isAtWork) takeResult(components, job, child)
}

/** A child that is done gives its result even if it was about to be cancelled, because its effects have happened. */
function takeResult(components: WorkflowComponents, job: Job, child: Run): void {
  const { memory, work } = components
  const { run, taskPlan, row } = job
  const { id, status, history } = child.row
  if (status !== 'done') {
    const { cause } = history.at(-1) ?? {}
    const ending = `${status === 'failed' ? 'failed' : 'was cancelled'}${cause === undefined ? '' : `: ${cause}`}`
    release(components, child)
    return endWithFailure(components, job, row.stopping?.cause ?? `its child run ${quote(id)} ${ending}`)
  }
  const output = outputOf(child)
  work.spendOnSteps(output.length)
  try {
    // A run that has been stopped can open no incident for this task, and needs the output in order to undo it.
    if (!run.hasStopped(taskPlan)) {
      checkGrowth(run, output.length)
      memory.checkValues([output])
    }
  } catch (error) {
    components.runs.families.release(child, 'kept')
    const cause = `its child run ${quote(id)} is done, and keeps an output that has no room here`
    return endWithFailure(components, job, `${cause}: ${toFailure(error).message}`, { isFault: true })
  }
  release(components, child)
  endWithResult(components, job, output)
}

/** Returns the run's `output` map as JSON, without parsing the outputs. */
function outputOf(run: Run): string {
  const done = run.taskPlans.filter((taskPlan) => taskPlan.original === taskPlan && run.stateOf(taskPlan) === 'done')
  return `{${done.map((one) => `${JSON.stringify(one.name)}:${run.taskOf(one).output ?? 'null'}`).join(',')}}`
}

/** Lets a child be removed, and removes the oldest ended runs of a family that has too many. */
function release(components: WorkflowComponents, child: Run): void {
  const { families } = components.runs
  families.release(child, 'released')
  const { released } = assertDefined(families.of(child), "the child's family")
  const excess = released.size - LIMITS.endedDescendants
  for (const run of released.take(-Infinity, excess, ({ isRemovable }) => isRemovable))
    removeIfReleased(components, run)
}

function removeIfReleased({ runs, work }: WorkflowComponents, run: Run | undefined): void {
  if (run?.link?.row.state !== 'released' || !run.isRemovable) return
  work.spend(run.rowCount)
  runs.remove(run)
}
