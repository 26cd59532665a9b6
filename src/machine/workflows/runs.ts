import { PetrelError, quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { Writes } from '../../api/workflow-operations.js'
import { assertDefined } from '../../base/assert.js'
import { KeyedList } from '../../base/keyed-list.js'
import { ShardedMap } from '../../base/sharded-map.js'
import { SortedMap } from '../../base/sorted-map.js'
import type { TaskPlan } from '../../spec/workflow/plan.js'
import { Heap } from '../core/heap.js'
import type { MemoryBudget } from '../memory/budget.js'
import { shortened } from '../memory/sizing.js'
import { DATA_SIZING, runSizing, TASK_SIZING } from '../memory/workflow-sizes.js'
import type { Store, Table } from '../store.js'
import { Families } from './delegation/families.js'
import { FanOutStore } from './delegation/fan-out-store.js'
import type { HistoryWriter, EventInput } from './history-writer.js'
import type { DataRow, EventRow, RunRow, TaskRow } from './rows.js'
import { isFanOut, type ItemRun, type Job, Run, type Version } from './run.js'
import type { WorkflowVersions } from './versions.js'
import { SignalStore } from './waiting/signal-store.js'

const MIN_RETENTION_EXTENSION_MS = 1000
/** The approximate number of rows of ended runs that one entry's expiry, or one operation, may delete. */
export const ROWS_PER_STEP = 4000

const ROUTINE_EVENTS: EventRow['type'][] = ['started', 'prepared', 'done']

/** Orders runs by the end of their retention. The number breaks ties, so that every replica stops at the same run. */
const byRemoval = (a: RunRow, b: RunRow): number => (a.removeAt ?? 0) - (b.removeAt ?? 0) || a.number - b.number

/** The lists of a row are replaced and never changed, so all empty lists can be one object. */
const EMPTY_LIST = Object.freeze([]) as never[]

function shareEmptyLists(task: TaskRow): TaskRow {
  if (task.candidates.length === 0) task.candidates = EMPTY_LIST
  if (task.history.length === 0) task.history = EMPTY_LIST
  return task
}

/** Turns a task's id, which is `RUN/STAGE`, into a number that no other task has. */
function numberOfTaskId(id: string | number): number {
  const text = String(id)
  const slash = text.indexOf('/')
  return Number(text.slice(0, slash)) * LIMITS.workflowTasks + Number(text.slice(slash + 1))
}

/** Stores all runs with their tasks and data objects, and removes each run when its retention has passed. */
export class Runs {
  readonly byNumber = new KeyedList<Run>(({ row }) => row.number)
  readonly incidents = new SortedMap<{ run: Run; taskPlan: TaskPlan }>()
  readonly signals: SignalStore
  readonly families: Families
  readonly fanOuts: FanOutStore
  /** The items and the ended child runs that have changed. The set is empty between operations. */
  readonly changedBelow = new Set<Run>()
  /** The `delegated` jobs that may have a step to take. The set is empty between operations. */
  readonly delegating = new Set<Job>()
  /** The runs that have changed while they are undoing or have a grant. The set is empty between operations. */
  readonly changed = new Set<Run>()
  /** The total length of the values of all runs, in characters. */
  length = 0
  private readonly byId = new ShardedMap<string, Run>()
  private readonly removals = new Heap<Run, RunRow>(byRemoval)
  private readonly runTable: Table<RunRow>
  private readonly taskTable: Table<TaskRow>
  private readonly dataTable: Table<DataRow>
  private readonly itemTable: Table<TaskRow>

  constructor(
    store: Store,
    private readonly versions: WorkflowVersions,
    private readonly historyWriter: HistoryWriter,
    private readonly memory: MemoryBudget,
  ) {
    this.runTable = store.table<RunRow>(
      'run',
      ({ number }) => number,
      (row) => void this.track(row),
      runSizing((row) => versions.find(row.workflow, row.version).plan),
      Number,
    )
    this.taskTable = store.table<TaskRow>(
      'task',
      ({ run, stage }) => `${run}/${stage}`,
      (task) => {
        const run = this.findByNumber(task.run)
        this.index(run.putTask(shareEmptyLists(task)), run, 1)
      },
      TASK_SIZING,
      numberOfTaskId,
    )
    this.dataTable = store.table<DataRow>(
      'data',
      ({ run, name }) => `${run}/${name}`,
      (row) => this.trackData(this.findByNumber(row.run), row),
      DATA_SIZING,
    )
    this.signals = new SignalStore(store, (number) => this.findByNumber(number))
    this.families = new Families(store, (number) => this.findByNumber(number))
    this.fanOuts = new FanOutStore(store, this.families, (number) => this.findByNumber(number))
    this.itemTable = store.table<TaskRow>(
      'item-task',
      ({ run, stage, item }) => `${run}/${stage}/${item}`,
      (task) => {
        const item = this.holderOf(task)
        this.index(item.putTask(task), item, 1)
      },
      TASK_SIZING,
    )
  }

  get nextDue(): number {
    return this.removals.first?.key.removeAt ?? Infinity
  }

  get(id: string): Run | undefined {
    return this.byId.get(id)
  }

  find(id: string): Run {
    const run = this.byId.get(id)
    if (!run) throw new PetrelError('NOT_FOUND', `there is no run with the id ${quote(id)}`)
    return run
  }

  findByNumber(number: number): Run {
    return assertDefined(this.byNumber.get(number), 'the run')
  }

  /** Returns the run, or the item, that a stored task or job belongs to. */
  holderOf({ run: number, stage, item }: Pick<TaskRow, 'run' | 'stage' | 'item'>): Run {
    const run = this.findByNumber(number)
    if (item === undefined) return run
    const fanOut = run.fanOutOf(assertDefined(run.taskPlans[stage], 'the stage'))
    return this.fanOuts.itemOf(assertDefined(fanOut, 'the fan-out'), item)
  }

  add(row: RunRow): Run {
    this.runTable.save(row)
    return this.track(row)
  }

  end(run: Run, status: 'done' | 'failed' | 'cancelled', about?: Omit<EventInput, 'type'>): void {
    const { row, version } = run
    row.status = status
    this.endDormancy(run)
    this.historyWriter.record(row, { type: status, ...about })
    if (this.memory.isEnforced) row.taskCount = run.tasks.filter(Boolean).length
    version.running--
    version.ended++
    delete row.ending
    delete row.paused
    this.retainFor(run, version.plan.retentionMs)
    this.noteChange(run)
  }

  /** Marks a run as stopped. It stays live until `end` gives it the status. */
  beginUndoing(run: Run, status: 'failed' | 'cancelled', about: Omit<EventInput, 'type'>): void {
    run.row.ending = status
    this.recordRunEvent(run, { type: 'undoing', ...about })
    this.noteChange(run)
  }

  /** Makes a run that has ended live again. */
  reopen(run: Run, about: Omit<EventInput, 'type'>): void {
    const { row, version } = run
    Object.assign(row, { status: 'running', removeAt: null, restarts: (row.restarts ?? 0) + 1 })
    delete row.taskCount
    this.removals.delete(run)
    version.running++
    version.ended--
    this.recordRunEvent(run, { type: 'restarted', ...about })
  }

  /** Gives a live run another version. Each task's row moves to the task's new index, or is deleted if it has none. */
  moveTo(run: Run, version: Version, changes: Partial<RunRow>): void {
    const { row, tasks, taskPlans, version: before } = run
    const moved = taskPlans.flatMap(({ name, index }) => {
      const task = tasks[index]
      if (!task) return []
      this.index(task, run, -1)
      this.taskTable.delete(task)
      const stage = version.plan.byName.get(name)?.index
      return stage === undefined ? [] : { ...task, stage }
    })
    tasks.length = 0
    this.endDormancy(run)
    for (const [name, fanOut] of run.fanOuts ?? [])
      if (!version.plan.byName.get(name)?.fanOut) this.fanOuts.remove(fanOut)
    run.version = version
    this.runTable.save(Object.assign(row, changes, { version: version.row.version }))
    for (const task of moved) {
      this.index((tasks[task.stage] = task), run, 1)
      this.taskTable.save(task)
    }
    version.running++
    before.running--
    this.versions.prune(row.workflow, before)
  }

  recordRunEvent(run: Run, eventInput: EventInput): EventRow {
    const event = this.historyWriter.record(run.row, eventInput)
    this.runTable.save(run.row)
    return event
  }

  noteChange(run: Run): void {
    if (run.item ?? (run.parent && !run.isLive)) this.changedBelow.add(run)
    if (!run.item && (run.row.ending ?? run.grant)) this.changed.add(run)
    // A revoked grant is released when the last worker below its run has stopped.
    for (let above = run.parent; above; above = above.parent)
      if (above.grant?.state === 'revoked') this.changed.add(above)
  }

  /** Makes the run's open items and children follow a change in the run, such as a stop or a pause. */
  passDown(run: Run): void {
    for (const job of run.jobs) if (job.row.state === 'delegated') this.passDownFrom(job)
  }

  passDownFrom(job: Job): void {
    const fanOut = isFanOut(job) && job.run.fanOutOf(job.taskPlan)
    if (fanOut) this.fanOuts.change(fanOut, { sweep: -1 })
    this.delegating.add(job)
  }

  /** Deletes the rows of an item that has no job. */
  removeItem(item: ItemRun): void {
    for (const task of item.tasks) {
      if (!task) continue
      this.index(task, item, -1)
      this.itemTable.delete(task)
    }
    item.fanOut.items.delete(item.index)
  }

  /** Changes a task's row, and creates the row first if the task has none. */
  change(run: Run, taskPlan: TaskPlan, changes: Partial<TaskRow>): TaskRow {
    const task =
      run.tasks[taskPlan.index] ??
      run.putTask({
        run: run.row.number,
        stage: taskPlan.index,
        state: 'active',
        attempts: 0,
        failures: 0,
        candidates: [],
        winner: null,
        output: null,
        progress: null,
        incident: null,
        history: [],
      })
    if (run.item) task.item = run.item.index
    this.index(task, run, -1)
    shareEmptyLists(Object.assign(task, changes))
    this.endDormancy(run)
    this.index(task, run, 1)
    this.saveTask(task)
    this.noteChange(run)
    return task
  }

  /** Adds an event to a task's history. */
  recordEvent(run: Run, taskPlan: TaskPlan, eventInput: EventInput): EventRow {
    const task = run.taskOf(taskPlan)
    this.saveTask(task)
    // An item's rows are deleted when it closes, so the run's history gets those of its events that are not routine.
    if (run.item && (eventInput.cause !== undefined || !ROUTINE_EVENTS.includes(eventInput.type)))
      this.recordEvent(run.owner, taskPlan.original, { ...eventInput, index: run.item.index })
    // A worker's name is shortened when memory is short. A person's name is not, because it identifies a repeated
    // completion.
    const { by } = eventInput
    const isShortened = by !== undefined && taskPlan.kind === 'worker' && this.memory.isNearCeiling
    return this.historyWriter.record(task, isShortened ? { ...eventInput, by: shortened(by) } : eventInput)
  }

  writeData(run: Run, writes: Writes): void {
    for (const { name, value } of writes) {
      const row = { run: run.row.number, name, version: (run.data?.get(name)?.version ?? 0) + 1, value }
      this.trackData(run, row)
      this.dataTable.save(row)
    }
  }

  /** Removes the runs whose retention has passed. A run that still has a job is kept for another retention period. */
  expire(): void {
    // Cluster version 1 removes all the runs that are due in one entry.
    let rowsLeft = this.memory.isEnforced ? ROWS_PER_STEP : Infinity
    for (let run; rowsLeft > 0 && this.nextDue <= this.historyWriter.now && (run = this.removals.first?.owner);) {
      rowsLeft -= run.rowCount
      if (run.isRemovable) this.remove(run)
      else this.retainFor(run, Math.max(MIN_RETENTION_EXTENSION_MS, run.version.plan.retentionMs))
    }
  }

  /** Lowers what the run is charged in advance, until any of its tasks changes. See dormancy.ts. */
  makeDormant({ row }: Run, bytes: number): void {
    row.dormantBytes = bytes
    this.runTable.save(row)
  }

  private endDormancy({ row }: Run): void {
    if (row.dormantBytes === undefined) return
    delete row.dormantBytes
    this.runTable.save(row)
  }

  private saveTask(task: TaskRow): void {
    const table = task.item === undefined ? this.taskTable : this.itemTable
    table.save(task)
  }

  private retainFor(run: Run, forMs: number): void {
    run.row.removeAt = this.historyWriter.now + forMs
    this.removals.set(run, run.row)
    this.runTable.save(run.row)
  }

  /** Deletes a run and all its rows. The run must have ended, and must have no job. */
  remove(run: Run): void {
    const { row, version } = run
    this.removals.delete(run)
    for (const task of run.tasks) if (task) this.taskTable.delete(task)
    for (const object of run.data?.values() ?? []) this.dataTable.delete(object)
    this.signals.removeAllOf(run)
    for (const fanOut of run.fanOuts?.values() ?? []) this.fanOuts.remove(fanOut)
    this.families.remove(run)
    this.runTable.delete(row)
    this.byId.delete(row.id)
    this.byNumber.delete(run)
    this.length -= run.length
    version.ended--
    this.versions.prune(row.workflow, version)
  }

  private track(row: RunRow): Run {
    const run = new Run(row, this.versions.find(row.workflow, row.version))
    run.version[run.isLive ? 'running' : 'ended']++
    // All runs of a workflow share one string for its name.
    row.workflow = run.version.row.name
    this.byId.set(row.id, run)
    this.byNumber.add(run)
    this.grow(run, row.input.length)
    if (row.removeAt !== null) this.removals.set(run, row)
    return run
  }

  private trackData(run: Run, row: DataRow): void {
    run.data ??= new Map()
    this.grow(run, row.value.length - (run.data.get(row.name)?.value.length ?? 0))
    run.data.set(row.name, row)
  }

  private index({ stage: index, state, output, progress, incident, repeat }: TaskRow, run: Run, change: 1 | -1): void {
    const taskPlan = assertDefined(run.taskPlans[index], 'the stage')
    if (taskPlan.isNeeded && (state === 'done' || state === 'skipped')) run.settled += change
    this.grow(run, change * ((output?.length ?? 0) + (progress?.length ?? 0) + (repeat?.previous?.length ?? 0)))
    if (incident && change > 0) this.incidents.add(incident.id, { run, taskPlan })
    else if (incident) this.incidents.delete(incident.id)
    if (incident && change > 0) run.item?.fanOut.incidents.add(incident.id, incident.id)
    else if (incident) run.item?.fanOut.incidents.delete(incident.id)
  }

  private grow(run: Run, length: number): void {
    run.length += length
    this.length += length
  }
}
