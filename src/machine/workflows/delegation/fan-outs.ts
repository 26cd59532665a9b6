// Runs a task for each element of a list. README.md in this folder explains the rules.
import { toFailure } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import { assertDefined } from '../../../base/assert.js'
import type { FanOutPlan } from '../../../spec/workflow/fan-out.js'
import type { TaskPlan } from '../../../spec/workflow/plan.js'
import { listBytes, OPEN_ITEM_BYTES, sharedBytesOf } from '../../memory/delegation-sizes.js'
import type { WorkflowComponents } from '../components.js'
import type { FanOut, ItemRun, Job } from '../run.js'
import { beginIfNeeded, giveUpUndo } from '../undo/undoing.js'
import { endWithFailure, endWithResult, followParent } from './endings.js'
import { checkFamilyBytes } from './family-limits.js'
import { ITEMS_PER_CHUNK } from './rows.js'

const planOf = ({ taskPlan }: Pick<Job, 'taskPlan'>): FanOutPlan => assertDefined(taskPlan.fanOut, 'the fan-out')

/** Works out the task's list, and leaves the job `delegated`. A fault in the list opens an incident. */
export function beginFanOut(components: WorkflowComponents, job: Job): void {
  const { runs, jobs } = components
  const { run, taskPlan } = job
  let fanOut: FanOut
  try {
    fanOut = prepare(components, job)
  } catch (error) {
    return endWithFailure(components, job, `forEach: ${toFailure(error).message}`, { isFault: true })
  }
  const { attempts: attempt } = runs.change(run, taskPlan, { attempts: run.taskOf(taskPlan).attempts + 1 })
  fanOut.job = job
  jobs.change(job, { state: 'delegated', attempt })
  runs.recordEvent(run, taskPlan, { type: 'started', attempt })
  runs.delegating.add(job)
}

/** Stores the job's fan-out, or takes up an earlier one with the same list. A refusal changes nothing. */
function prepare(components: WorkflowComponents, job: Job): FanOut {
  const { runs, counters, memory, work } = components
  const { run, taskPlan } = job
  const undone = taskPlan.undoes && run.fanOutOf(taskPlan.undoes)
  const elements = undone?.list?.elements ?? evaluateList(components, job)
  let fanOut = run.fanOutOf(taskPlan)
  const isResumed = fanOut && (undone !== undefined || isSameList(fanOut.list?.elements, elements))
  const sharedBytes = sharedBytesOf(run, taskPlan)
  const bytes = listBytes(elements) + sharedBytes
  const familyBytes = run.link ? bytes + Math.min(elements.length, planOf(job).concurrency) * OPEN_ITEM_BYTES : 0
  // Undoing is what lets a stopped run end and free its memory, so it is never refused.
  if (!undone && run.link) checkFamilyBytes(components, run, familyBytes)
  if (!undone && !isResumed) memory.checkGrowth(bytes)
  if (fanOut && !isResumed) {
    // The earlier results belong to other elements, so the items must not have the same idempotency keys as before.
    work.spend(fanOut.chunks.size)
    runs.fanOuts.remove(fanOut)
    runs.change(run, taskPlan, { generation: (run.taskOf(taskPlan).generation ?? 0) + 1 })
  }
  if (!fanOut || !isResumed) {
    fanOut = runs.fanOuts.add(run, taskPlan, elements.length, counters.last('fence'))
    if (!undone) runs.fanOuts.storeList(fanOut, elements)
  }
  // A person who retries the incident about results that are too large wants the remaining items to run.
  const allowance = isTooLarge(fanOut, 0) ? fanOut.row.length : 0
  runs.fanOuts.change(fanOut, { cursor: 0, givenUp: 0, sweep: null, allowance, sharedBytes, familyBytes })
  return fanOut
}

function evaluateList({ settings, work }: WorkflowComponents, job: Job): string[] {
  const bindings = job.run.bindings(settings.version)
  try {
    const elements = planOf(job).elements(bindings)
    work.spendOnSteps(listBytes(elements))
    return elements
  } catch (error) {
    // Finding that a list is too large takes as long as storing the largest one.
    if (toFailure(error).code === 'LIMIT') work.spendOnSteps(LIMITS.runBytes)
    throw error
  } finally {
    work.spendOnSteps(bindings.takeSteps())
  }
}

const isSameList = (first: string[] | undefined, second: string[]): boolean =>
  first?.length === second.length && first.every((element, index) => element === second[index])

/** The results of an undo task are not kept, so they are never too large. */
const isTooLarge = ({ run, row, taskPlan }: FanOut, allowance: number): boolean =>
  !taskPlan.undoes && run.length + row.length + 1 > LIMITS.runBytes + allowance

/** Takes the steps that are open to a fan-out, and yields after each. It finds its place from the stored rows. */
export function* advanceFanOut(components: WorkflowComponents, job: Job): Generator<undefined, undefined> {
  const { runs, memory, work } = components
  const fanOut = assertDefined(job.run.fanOutOf(job.taskPlan), 'the fan-out')
  const { row, items } = fanOut
  for (; row.sweep !== null; yield) {
    const item = items.above(row.sweep)
    runs.fanOuts.change(fanOut, { sweep: item?.index ?? null })
    if (item) followParent(components, item)
  }
  const isEnding = (): boolean =>
    row.cursor === row.total || job.row.stopping !== undefined || isTooLarge(fanOut, row.allowance)
  // A fan-out may always have one open item, so that its run can end however short memory is.
  const hasRoom = (): boolean => items.size === 0 || (items.size < planOf(job).concurrency && !memory.isFull)
  for (; !isEnding() && !job.run.mustWait && hasRoom(); yield) {
    openNext(components, fanOut)
    memory.update()
  }
  if (items.size > 0 || !isEnding()) return
  work.spendOnSteps(row.length)
  finish(components, job, fanOut)
}

/** Opens the next item that has work to do, unless many items in a row have none. An undo task goes backwards. */
function openNext(components: WorkflowComponents, fanOut: FanOut): void {
  const { runs, interpreter } = components
  const { row, taskPlan, source } = fanOut
  for (const end = Math.min(row.total, row.cursor + ITEMS_PER_CHUNK); row.cursor < end;) {
    const index = taskPlan.undoes ? row.total - 1 - row.cursor : row.cursor
    runs.fanOuts.change(fanOut, { cursor: row.cursor + 1 })
    if (fanOut.resultOf(index) !== undefined) continue
    if (!taskPlan.undoes) return interpreter.begin(runs.fanOuts.itemOf(fanOut, index), taskPlan)
    if (source.resultOf(index) !== undefined || source.isDoubtful(index))
      return beginIfNeeded(components, runs.fanOuts.itemOf(fanOut, index), taskPlan)
  }
}

/** Closes an item that has nothing left to do, and keeps only its outcome. */
export function closeIfIdle({ runs }: WorkflowComponents, item: ItemRun): void {
  const { fanOut, index } = item
  const { taskPlan, job } = fanOut
  if (item.jobs.length > 0 || fanOut.items.get(index) !== item) return
  const { state, output } = item.taskOf(taskPlan)
  if (state === 'incident' && !item.hasStopped()) return
  const rows = taskPlan.fallbackChain.flatMap((one) => item.tasks[one.index] ?? [])
  if (state === 'done' || state === 'skipped') {
    const fence = Math.max(...rows.map(({ winner }) => winner ?? 0))
    runs.fanOuts.storeResult(fanOut, index, (!taskPlan.undoes && output) || 'null', fence)
  } else if (taskPlan.undoes) runs.fanOuts.change(fanOut, { givenUp: fanOut.row.givenUp + 1 })
  else if (rows.some(({ doubts }) => doubts)) runs.fanOuts.setDoubtful(fanOut, index, true)
  const hasEffect = (one: TaskPlan): boolean =>
    state === 'done' ? item.stateOf(one) === 'done' : (item.tasks[one.index]?.doubts ?? 0) > 0
  const supplier = taskPlan.undo && taskPlan.fallbackChain.findLast(hasEffect)
  if (supplier) runs.fanOuts.setSupplier(fanOut, index, supplier)
  runs.removeItem(item)
  runs.delegating.add(assertDefined(job, "the fan-out's job"))
}

function finish(components: WorkflowComponents, job: Job, fanOut: FanOut): void {
  const { runs } = components
  const { run, taskPlan, row } = job
  const { total, done, givenUp, length } = fanOut.row
  runs.fanOuts.change(fanOut, { sharedBytes: 0, familyBytes: 0 })
  fanOut.job = fanOut.shared = undefined
  if (row.stopping) return endWithFailure(components, job, row.stopping.cause)
  if (isTooLarge(fanOut, 0)) {
    const next = done < total ? 'retry the incident to run the other items, or complete it' : 'complete the incident'
    const cause =
      `forEach: the results of ${done} of the ${total} items take ${length} bytes, which would make the run larger ` +
      `than ${LIMITS.runBytes} bytes; they are kept, and "petrel run items" lists them; ${next} with a smaller output`
    return endWithFailure(components, job, cause, { isFault: true })
  }
  if (givenUp > 0) {
    components.revocation.finish(job)
    return giveUpUndo(components, run, taskPlan, { cause: `${givenUp} of its items were not undone` })
  }
  if (!taskPlan.undo) runs.fanOuts.dropList(fanOut)
  endWithResult(components, job, taskPlan.undoes ? 'null' : fanOut.joinResults())
}
