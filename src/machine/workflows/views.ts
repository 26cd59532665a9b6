import { checkCovered, checkRole, covers, type Scope } from '../../api/admin.js'
import type { ListItems, ListQueryOf, Sections } from '../../api/lists.js'
import { inboxKeyOf } from '../../api/messaging.js'
import type { TaskState } from '../../api/runs.js'
import type {
  Backlog,
  IncidentView,
  ItemView,
  RunEvent,
  RunResult,
  RunSummary,
  TaskView,
  WorkflowSummary,
  WorkflowView,
  WorkItemView,
} from '../../api/views/workflows.js'
import { assertDefined } from '../../base/assert.js'
import { compareText, omit } from '../../base/collections.js'
import type { TaskPlan } from '../../spec/workflow/plan.js'
import { above, entriesOf, keyAt, type Listing, merged, sectionedListing, singleListing } from '../core/listing.js'
import { dataOf, parsed, taskInputOf } from './assignments.js'
import type { WorkflowComponents } from './components.js'
import {
  countItemIncidents,
  describeDelegation,
  itemIncidentIdsOf,
  listItems,
  parentFieldOf,
} from './delegation/views.js'
import { backlogOf } from './dispatch/backlog.js'
import type { EventRow, JobState } from './rows.js'
import type { Job, Run } from './run.js'
import { isUndone } from './undo/effects.js'
import { grantViewOf, listGrantIncidents, notUndoneFieldOf } from './undo/views.js'
import { describeWaits, keptSignalsOf } from './waiting/views.js'

const TASK_STATE_OF: Record<JobState, TaskState> = {
  paused: 'retrying',
  barred: 'blocked',
  blocked: 'blocked',
  queued: 'queued',
  listed: 'offered',
  listening: 'listening',
  sleeping: 'sleeping',
  delegated: 'running',
  running: 'running',
  revoked: 'running',
  lost: 'recovering',
}

/** Returns why the run has ended or, while it is undoing, why it was stopped. */
function causeOf({ row: { history, ending }, isLive }: Run): string | null {
  if (ending) return history.findLast(({ type }) => type === 'undoing')?.cause ?? null
  return isLive ? null : (history.at(-1)?.cause ?? null)
}

/** Returns the run's result, or undefined while the run is live. */
export function resultOf(run: Run): RunResult | undefined {
  const { status } = run.row
  return status === 'running'
    ? undefined
    : { status, output: run.outputsOf(run.taskPlans), cause: causeOf(run), ...notUndoneFieldOf(run) }
}

const countIncidents = (run: Run): number =>
  run.tasks.filter((task) => task?.incident).length + (run.grant?.incident ? 1 : 0) + countItemIncidents(run)

/** Returns the state of a task that has not begun. It is `waiting` only as long as the task may still begin. */
function stateBeforeBeginning(run: Run, taskPlan: TaskPlan): TaskState {
  const isAlternate = taskPlan !== taskPlan.original
  if (isAlternate && ['done', 'skipped'].includes(run.stateOf(taskPlan.original) ?? '')) return 'skipped'
  if (taskPlan.isUndoTask) return run.isLive ? 'waiting' : 'skipped'
  if (run.isLive && !run.owner.row.ending) return 'waiting'
  return isAlternate ? 'skipped' : 'stopped'
}

function summaryOf(run: Run): RunSummary {
  const { row, phase } = run
  const { id, number, workflow, version, status, history } = row
  return {
    id,
    number,
    workflow,
    version,
    status,
    phase,
    startedAt: history[0]?.at ?? 0,
    ...(row.schedule && { schedule: row.schedule }),
    endedAt: status === 'running' ? null : (history.at(-1)?.at ?? null),
    ...parentFieldOf(run),
    incidents: countIncidents(run),
  }
}

/** Lists the events of a run and of its tasks, in the order in which they happened. */
function listHistory({ row, taskPlans, tasks }: Run): Listing<RunEvent> {
  return (after) => {
    const last = keyAt(after, 0, -Infinity)
    function* eventsOf(history: EventRow[] = [], task?: string): Generator<EventRow & RunEvent> {
      for (const event of history) if (event.order > last) yield task === undefined ? event : { ...event, task }
    }
    const histories = [
      eventsOf(row.history),
      ...(row.formerTasks ?? []).map(({ name, history }) => eventsOf(history, name)),
      ...taskPlans.map(({ index, name }) => eventsOf(tasks[index]?.history, name)),
    ]
    return entriesOf(
      merged(histories, ({ order }) => order),
      ({ order }) => [order],
      (event) => [omit(omit(event, 'order'), 'given')],
    )
  }
}

export interface WorkflowCounts {
  /** All runs, including those that have ended and are still kept. */
  runs: number
  /** What the runs' values take of the limit `workflowBytes`. */
  bytes: number
  incidents: number
  workers: number
  /** The task names for which some workflow has a task queue. */
  queuedTasks: number
  /** The roles whose worklists have items. */
  worklists: number
}

/** Everything that code outside the machine can read of workflows. No method changes the state. */
export class WorkflowViews {
  constructor(private readonly components: WorkflowComponents) {}

  counts(): WorkflowCounts {
    const { runs, workers, jobs } = this.components
    return {
      runs: runs.byNumber.size,
      bytes: runs.length,
      incidents: runs.incidents.size + this.components.runGrants.incidents.size,
      workers: workers.size,
      queuedTasks: jobs.taskQueues.size,
      worklists: jobs.worklists.size,
    }
  }

  /** Counts the attempts and decisions that wait for a worker. The cost grows with the number of task queues. */
  countQueuedJobs(): number {
    let count = 0
    for (const { versions, flows } of this.components.jobs.sortedTaskQueues) {
      count += flows?.queued ?? 0
      for (const { ready, needGrant } of versions) count += ready.size + needGrant.size
    }
    return count
  }

  /** Whether the inbox with this key belongs to a worker, and not to a group's instance or a channel's receiver. */
  isWorkerInbox(inbox: string): boolean {
    return this.components.workers.get(inbox) !== undefined
  }

  /** Whether the lease's `work` operation with this sequence number has a worker that may still be given jobs. */
  isWorking(lease: number, seq: number): boolean {
    return this.components.workers.get(inboxKeyOf(lease, { seq }))?.row.stopping === false
  }

  /** Whether the work item with this id is on the role's worklist. */
  isListed(role: string, id: number): boolean {
    return this.components.jobs.worklists.get(role)?.get(id) !== undefined
  }

  describe(scope: Scope, name: string, version: number | undefined): WorkflowView {
    checkCovered(scope, name)
    const { row, plan } = this.components.versions.find(name, version)
    return { ...this.summarize(name), version: row.version, definition: plan.definition }
  }

  listWorkflows(scope: Scope): Listing<WorkflowSummary> {
    return (after) => {
      const last = keyAt(after, 0, '')
      return entriesOf(
        this.components.versions.sortedNames.from((name) => name <= last),
        (name) => [name],
        (name) => (covers(scope, name) ? [this.summarize(name)] : []),
      )
    }
  }

  listRuns(scope: Scope, { workflow, status, before = Infinity }: ListQueryOf<'runs'>): Listing<RunSummary> {
    const { byNumber } = this.components.runs
    const fits = (run: Run): boolean =>
      (workflow ?? run.row.workflow) === run.row.workflow &&
      (status === 'incident' ? countIncidents(run) > 0 : (status ?? run.row.status) === run.row.status) &&
      covers(scope, run.row.workflow)
    function* below(number: number): Generator<Run> {
      for (let run = byNumber.below(number); run; run = byNumber.below(run.row.number)) yield run
    }
    return (after) =>
      entriesOf(
        below(keyAt(after, 0, before)),
        ({ row }) => [row.number],
        (run) => (fits(run) ? [summaryOf(run)] : []),
      )
  }

  listRun(scope: Scope, id: string, section?: string): Listing<ListItems['run']> {
    const run = this.components.runs.find(id)
    const { row, taskPlans } = run
    checkCovered(scope, row.workflow)
    const head = singleListing(() => ({
      ...summaryOf(run),
      input: parsed(row.input),
      output: run.outputsOf(taskPlans),
      cause: causeOf(run),
      ...notUndoneFieldOf(run),
      ...grantViewOf(run),
      tasks: Object.fromEntries(taskPlans.map((taskPlan) => [taskPlan.name, this.describeTask(run, taskPlan)])),
      data: dataOf(run, [...new Set(taskPlans.flatMap(({ objects }) => objects))]),
      ...keptSignalsOf(run),
    }))
    return sectionedListing<Sections['run']>({ head, history: listHistory(run) }, section)
  }

  listItems(scope: Scope, query: ListQueryOf<'items'>): Listing<ItemView> {
    const run = this.components.runs.find(query.runId)
    checkCovered(scope, run.row.workflow)
    return listItems(run, query, (item, taskPlan) => this.describeTask(item, taskPlan))
  }

  listWorklist(scope: Scope, { role, after: start, ids }: ListQueryOf<'worklist'>): Listing<WorkItemView> {
    checkRole(scope, role)
    const worklist = this.components.jobs.worklists.get(role)
    const jobsAbove = (last: number): Iterable<Job> =>
      ids
        ? [...new Set(ids)].sort((a, b) => a - b).flatMap((id) => (id > last && worklist?.get(id)) || [])
        : above(worklist, last, ({ row }) => row.id)
    const itemsOf = (job: Job): WorkItemView[] => {
      const { row, run, taskPlan } = job
      if (!covers(scope, run.row.workflow)) return []
      return [{ id: row.id, ...taskInputOf(job), form: taskPlan.task.form ?? null, claimedBy: row.claim?.by ?? null }]
    }
    return (after) => entriesOf(jobsAbove(keyAt(after, 0, start)), ({ row }) => [row.id], itemsOf)
  }

  listIncidents(scope: Scope, { after: start, runId }: ListQueryOf<'incidents'>): Listing<IncidentView> {
    const { runs } = this.components
    const incidentOf = ({ run, taskPlan }: Omit<Job, 'row'>) =>
      assertDefined(run.taskOf(taskPlan).incident, 'the incident')
    const idOf = (task: Omit<Job, 'row'>): number => incidentOf(task).id
    function* tasksAbove(last: number): Iterable<Omit<Job, 'row'>, undefined> {
      if (runId === undefined) return void (yield* above(runs.incidents, last, idOf))
      const run = runs.get(runId)
      const own = run?.tasks.flatMap((task) => task?.incident?.id ?? []).filter((id) => id > last) ?? []
      for (const id of merged([own.sort((a, b) => a - b).values(), ...itemIncidentIdsOf(run, last)], Number))
        yield assertDefined(runs.incidents.get(id), 'the incident')
    }
    const itemsOf = (task: Omit<Job, 'row'>): IncidentView[] => {
      const [{ id, kind = 'attempts' as const, cause, at }, { id: run, workflow }] = [incidentOf(task), task.run.row]
      const about = { task: task.taskPlan.name, ...(task.run.item && { index: task.run.item.index }) }
      return covers(scope, workflow) ? [{ id, runId: run, workflow, ...about, kind, cause, at }] : []
    }
    return (after) => {
      const last = keyAt(after, 0, start)
      const ofTasks = entriesOf(tasksAbove(last), (task) => [idOf(task)], itemsOf)
      const ofRuns = listGrantIncidents(this.components, scope, runId, last)
      return merged([ofTasks, ofRuns], ({ position }) => Number(position[0]))
    }
  }

  listBacklog(scope: Scope, { tasks }: ListQueryOf<'backlog'>): Listing<Backlog> {
    const { jobs, workers } = this.components
    const wanted = tasks && new Set(tasks)
    return (after) => {
      const last = { workflow: keyAt(after, 0, ''), task: keyAt(after, 1, '') }
      return entriesOf(
        jobs.sortedTaskQueues.from(
          ({ workflow, task }) => (compareText(workflow, last.workflow) || compareText(task, last.task)) <= 0,
        ),
        ({ workflow, task }) => [workflow, task],
        (taskQueue) =>
          (wanted?.has(taskQueue.task) ?? true) && covers(scope, taskQueue.workflow)
            ? [backlogOf(taskQueue, workers.serving(taskQueue.workflow, taskQueue.task))]
            : [],
      )
    }
  }

  // The next two methods ignore scopes. They are for inspecting a machine that serves no clients, as the simulator
  // does.

  getRun(id: string): Run | undefined {
    return this.components.runs.get(id)
  }

  allRuns(): Run[] {
    return [...this.components.runs.byNumber]
  }

  private summarize(name: string): WorkflowSummary {
    const all = [...this.components.versions.allOf(name)]
    const { version, retired } = assertDefined(all.at(-1), 'a version').row
    const total = (key: 'running' | 'ended'): number => all.reduce((sum, one) => sum + one[key], 0)
    return { name, version, running: total('running'), ended: total('ended'), retired }
  }

  private describeTask(run: Run, taskPlan: TaskPlan): TaskView {
    const state = isUndone(run, taskPlan) ? 'undone' : (run.stateOf(taskPlan) ?? stateBeforeBeginning(run, taskPlan))
    const { attempts = 0 } = run.tasks[taskPlan.index] ?? {}
    const { state: jobState = 'queued', claim, worker = null } = run.jobOf(taskPlan)?.row ?? {}
    const isHeldBack = run.isPaused && (jobState === 'barred' || jobState === 'paused')
    return {
      state: state !== 'active' ? state : claim ? 'claimed' : isHeldBack ? 'paused' : TASK_STATE_OF[jobState],
      after: taskPlan.after.map(({ name }) => name),
      standsInFor: taskPlan.fallbackChain[taskPlan.fallbackChain.indexOf(taskPlan) - 1]?.name ?? null,
      ...(taskPlan.undoes && { undoes: taskPlan.undoes.name }),
      attempts,
      by: claim?.by ?? this.components.workers.get(worker)?.row.name ?? null,
      rollbacks: run.jobs.filter((job) => job.taskPlan === taskPlan && job.row.duty === 'rollback').length,
      ...describeDelegation(run, taskPlan),
      ...describeWaits(run, taskPlan, this.components.historyWriter),
    }
  }
}
