// A run in memory: its jobs, its fan-outs and their items. These objects refer to each other, so they share a file.
import type { RunPhase } from '../../api/runs.js'
import type { Outputs } from '../../api/views/workflows.js'
import { assertDefined } from '../../base/assert.js'
import { SortedMap } from '../../base/sorted-map.js'
import { Bindings, type BindingSource } from '../../spec/workflow/bindings.js'
import type { TaskPlan, WorkflowPlan } from '../../spec/workflow/plan.js'
import {
  type ChildRow,
  type ChunkRow,
  type FanOutRow,
  firstOfChunk,
  ITEMS_PER_CHUNK,
  type ListRow,
} from './delegation/rows.js'
import type { DataRow, JobRow, RunGrantRow, RunRow, TaskRow, VersionRow } from './rows.js'
import type { Mailbox } from './waiting/mailbox.js'

/** A deployed version of a workflow, with its compiled plan. */
export interface Version {
  row: VersionRow
  plan: WorkflowPlan
  /** The numbers of this version's runs that are live, and that have ended and are still kept. */
  running: number
  ended: number
}

export interface Job {
  row: JobRow
  run: Run
  taskPlan: TaskPlan
  /** The log time at which the job began to wait or to run. It is only for metrics, and a restored job has none. */
  phaseSince?: number | undefined
}

/** Whether the job's task is waiting for it. A revoked attempt or a rollback is not current, and only has to end. */
export const isCurrent = ({ row: { duty, state } }: Job): boolean =>
  duty === 'commit' || (duty === 'run' && state !== 'revoked')

/** Whether the job's worker works under a grant, which is the job's own or that of a whole run. */
export const isProtected = ({ row, run }: Job): boolean =>
  row.ticket !== null || (row.duty !== 'rollback' && run.isUnderGrant)

/** Whether a worker may be working on the job, or has yet to carry out its commit. */
export const isWorking = ({ row: { duty, state } }: Job): boolean =>
  duty === 'commit' || (duty === 'run' && (state === 'running' || state === 'revoked'))

/** Whether the job stands for all the items of its task, and is not the job of one item. */
export const isFanOut = ({ row, taskPlan }: Job): boolean => taskPlan.fanOut !== undefined && row.item === undefined

/** Returns the log time at which the job's repetition runs out of time. A commit or a rollback never does. */
export const deadlineOf = (job: Job): number =>
  job.row.deadline !== undefined && job.row.duty === 'run' && isCurrent(job) && !job.row.stopping
    ? job.row.deadline
    : Infinity

/** Returns the log time at which an attempt that begins now times out, or null if its task has no timeout. */
export const timeoutDueOf = ({ timeoutMs }: TaskPlan, now: number): number | null =>
  timeoutMs === null ? null : now + timeoutMs

/** Whether the job has locked its task's data objects. The lock is not stored, but follows from the job's state. */
const holdsData = (job: Job): boolean =>
  job.row.duty === 'commit' || (isCurrent(job) && job.row.state !== 'paused' && job.row.state !== 'barred')

/** A child's row, together with the run that waits for the child. */
export interface ChildLink {
  row: ChildRow
  /** It is undefined once the parent has the child's result, because the parent may then be removed first. */
  parent: Run | undefined
}

/** The rows of one run, and the facts that follow from them. `Runs` and `Jobs` make all changes. */
export class Run {
  /** The rows of the run's tasks, at the indexes of their plans. */
  tasks: (TaskRow | undefined)[] = []
  /** The run's jobs, in order of id. */
  jobs: Job[] = []
  // Most runs have none of the next five fields. With `declare`, a field takes no memory until it is set.
  declare data: Map<string, DataRow> | undefined
  declare mailbox: Mailbox | undefined
  declare grant: RunGrantRow | undefined
  /** The run's fan-outs, by the name of the task. */
  declare fanOuts: Map<string, FanOut> | undefined
  /** It is set if the run is a child run. */
  declare link: ChildLink | undefined
  /** The number of jobs for which `isWorking` is true in the run's items and in all the runs below it. */
  workingBelow = 0
  /** The number of tasks that are done or skipped, not counting alternates. */
  settled = 0
  /** The total length of the run's input, outputs, progress and data, in characters. */
  length = 0

  constructor(
    readonly row: RunRow,
    /** Only `Runs.moveTo` changes this, when the run is migrated. */
    public version: Version,
  ) {}

  get taskPlans(): TaskPlan[] {
    return this.version.plan.taskPlans
  }

  /** This object, if it stands for one item of a fan-out and not for a real run. */
  get item(): ItemRun | undefined {
    return undefined
  }

  /** The real run. It differs from this object only for an item. */
  get owner(): Run {
    return this
  }

  /** The run that waits for this item or child run. */
  get parent(): Run | undefined {
    return this.link?.parent
  }

  get isLive(): boolean {
    return this.row.status === 'running'
  }

  /** Whether the run has neither ended nor been stopped. A stopped run stays live while its tasks are being undone. */
  get isGoingForward(): boolean {
    return this.isLive && !this.row.ending
  }

  /** Stopping a run ends its pause, so that its tasks can be undone. */
  get isPaused(): boolean {
    return this.row.paused === true && this.isGoingForward
  }

  get phase(): RunPhase | null {
    if (!this.isLive) return null
    if (this.row.ending) return 'undoing'
    if (this.isPaused) return 'paused'
    return this.lacksGrant ? 'acquiring' : null
  }

  /** Whether the run's tasks must wait, because the run or one above it does not hold what its workflow uses. */
  get lacksGrant(): boolean {
    return (this.grant !== undefined && this.grant.state !== 'held') || this.parent?.lacksGrant === true
  }

  /** Whether no attempt may begin for now. */
  get mustWait(): boolean {
    return this.lacksGrant || this.isPaused
  }

  /** The runs whose own grants protect this run's tasks. */
  get holders(): Run[] {
    const above = this.parent?.holders ?? []
    return this.grant ? [this, ...above] : above
  }

  /** Whether the run's tasks work under the grant of a whole run, or under that of a task which started a child run. */
  get isUnderGrant(): boolean {
    return this.holders.length > 0 || this.owner.link?.row.isUnderGrant === true
  }

  /** Whether nothing needs the rows of this ended run any more. */
  get isRemovable(): boolean {
    return this.jobs.length === 0 && !this.grant && !this.parent
  }

  /** Whether any task is under way, or has an attempt that has yet to stop. A rollback does not count. */
  get isAtWork(): boolean {
    return this.jobs.some(({ row }) => row.duty !== 'rollback')
  }

  /** Whether a worker may be working under the run's grant, or has yet to carry out a commit under it. */
  get isUsingGrant(): boolean {
    return this.workingBelow > 0 || this.jobs.some(isWorking)
  }

  /** Whether the task may get no further attempt, because the run has been stopped and is undoing. */
  hasStopped(taskPlan: TaskPlan): boolean {
    return this.row.ending !== undefined && !taskPlan.isUndoTask
  }

  /** An upper bound on the number of rows that removing the run deletes. */
  get rowCount(): number {
    let count = 1 + this.tasks.length + (this.data?.size ?? 0) + (this.mailbox?.size ?? 0) + (this.link ? 1 : 0)
    for (const { chunks } of this.fanOuts?.values() ?? []) count += 2 + chunks.size
    return count
  }

  /** Returns the fan-out of a task, or of the task for which it is an alternate. */
  fanOutOf({ original }: TaskPlan): FanOut | undefined {
    return this.owner.fanOuts?.get(original.name)
  }

  /** Stores a task's row. The list grows by `concat`, because an assignment would leave room for 16 more rows. */
  putTask(task: TaskRow): TaskRow {
    const missing = task.stage + 1 - this.tasks.length
    if (missing > 0) this.tasks = this.tasks.concat(new Array<undefined>(missing))
    return (this.tasks[task.stage] = task)
  }

  taskOf(taskPlan: TaskPlan): TaskRow {
    return assertDefined(this.tasks[taskPlan.index], 'the task')
  }

  /** A task that a restart has reset has no state, like one that has no row. */
  stateOf(taskPlan: TaskPlan): Exclude<TaskRow['state'], 'reset'> | undefined {
    const state = this.tasks[taskPlan.index]?.state
    return state === 'reset' ? undefined : state
  }

  /** Returns the task's current job. The task may also have earlier jobs that have yet to end. */
  jobOf(taskPlan: TaskPlan): Job | undefined {
    return this.jobs.find((job) => job.taskPlan === taskPlan && isCurrent(job))
  }

  outputsOf(taskPlans: TaskPlan[]): Outputs {
    const done = taskPlans.filter((taskPlan) => taskPlan.original === taskPlan && this.stateOf(taskPlan) === 'done')
    return Object.fromEntries(
      done.map((taskPlan) => [taskPlan.name, JSON.parse(this.taskOf(taskPlan).output ?? 'null')]),
    )
  }

  bindings(clusterVersion: number): Bindings {
    return new Bindings(clusterVersion, this.bindingSource())
  }

  bindingSource(): BindingSource {
    const rowOf = (task: string) => this.tasks[assertDefined(this.version.plan.byName.get(task), 'the stage').index]
    return {
      textOf: (task) => {
        if (task === undefined) return this.row.input
        const row = rowOf(task)
        return row?.state === 'done' ? (row.output ?? 'null') : undefined
      },
      isSkipped: (task) => rowOf(task)?.state === 'skipped',
      isWaiting: (task) => {
        const row = rowOf(task)
        return !row || row.state === 'reset' || row.incident?.kind === 'condition'
      },
    }
  }

  dataVersionOf({ objects }: TaskPlan): number {
    return objects.reduce((sum, name) => sum + (this.data?.get(name)?.version ?? 0), 0)
  }

  /**
   * Returns another task that has locked a data object which this task needs. A task never conflicts with its
   * alternates.
   */
  conflictingTaskOf(taskPlan: TaskPlan): TaskPlan | undefined {
    if (taskPlan.objects.length === 0) return undefined
    return this.jobs.find(
      (job) =>
        holdsData(job) && job.taskPlan.fallbackChain !== taskPlan.fallbackChain && taskPlan.excludes(job.taskPlan),
    )?.taskPlan
  }
}

/** The rows of one task that runs for each element of a list. `FanOutStore` makes all changes. */
export class FanOut {
  /** The open items, by index. */
  readonly items = new SortedMap<ItemRun>()
  readonly chunks = new Map<number, ChunkRow>()
  /** The ids of the items' open incidents. */
  readonly incidents = new SortedMap<number>()
  list: ListRow | undefined
  /** The task's job while the task is under way. */
  job: Job | undefined
  /** The parsed values that the items' expressions share. They are not stored. */
  shared: BindingSource['shared']

  constructor(
    readonly row: FanOutRow,
    readonly run: Run,
  ) {}

  get taskPlan(): TaskPlan {
    return assertDefined(this.run.version.plan.byName.get(this.row.task), 'the task of a fan-out')
  }

  /** The fan-out that has the list. For an undo task, it is that of the task which is undone. */
  get source(): FanOut {
    const { undoes } = this.taskPlan
    return undoes ? assertDefined(this.run.fanOutOf(undoes), 'the fan-out that is undone') : this
  }

  /** Whether any item has had its effect, or may have. */
  get hasEffect(): boolean {
    return this.row.done + this.row.doubtful > 0
  }

  resultOf(index: number): string | undefined {
    return this.chunks.get(firstOfChunk(index))?.results[index % ITEMS_PER_CHUNK] ?? undefined
  }

  fenceOf(index: number): number | undefined {
    return this.chunks.get(firstOfChunk(index))?.fences[index % ITEMS_PER_CHUNK]
  }

  isDoubtful(index: number): boolean {
    return this.chunks.get(firstOfChunk(index))?.doubtful.includes(index) ?? false
  }

  /** Returns the task, or the alternate, that has had the item's effect or may have. */
  supplierOf(index: number): TaskPlan {
    const alternate = this.chunks.get(firstOfChunk(index))?.alternates.find((one) => one.index === index)
    return (alternate && this.run.version.plan.byName.get(alternate.task)) ?? this.taskPlan
  }

  /** Returns the list of all results as JSON. Every item must have its result. */
  joinResults(): string {
    const parts: string[] = []
    for (let first = 0; first < this.row.total; first += ITEMS_PER_CHUNK)
      parts.push(assertDefined(this.chunks.get(first), 'the results').results.join(','))
    return `[${parts.join(',')}]`
  }
}

/**
 * One open item, seen as a run of its own. It has its own task rows and jobs, and shares everything else with the real
 * run. All the code for attempts therefore works on items too, at a cost that does not depend on the other items.
 */
export class ItemRun extends Run {
  constructor(
    readonly fanOut: FanOut,
    readonly index: number,
  ) {
    super(fanOut.run.row, fanOut.run.version)
    // The fan-out's job locks the objects that the items read, so those cannot change while an item is open.
    this.data = fanOut.run.data
  }

  override get item(): ItemRun {
    return this
  }

  override get owner(): Run {
    return this.fanOut.run
  }

  override get parent(): Run {
    return this.fanOut.run
  }

  /** The item's element of the list, as JSON. */
  get element(): string {
    return assertDefined(this.fanOut.source.list?.elements[this.index], 'the element')
  }

  override hasStopped(): boolean {
    return this.fanOut.job?.row.stopping !== undefined
  }

  override bindingSource(): BindingSource {
    const item = { element: this.element, index: this.index }
    return { ...this.owner.bindingSource(), item, shared: (this.fanOut.shared ??= new Map()) }
  }
}
