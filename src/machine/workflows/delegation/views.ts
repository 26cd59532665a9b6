// The parts of views and assignments that tell of items and child runs.
import { PetrelError, quote } from '../../../api/errors.js'
import type { ListQueryOf } from '../../../api/lists.js'
import type { Assignment, ItemView, RunSummary, TaskView } from '../../../api/views/workflows.js'
import { unknownNameCheaply } from '../../../spec/spelling.js'
import type { TaskPlan } from '../../../spec/workflow/plan.js'
import { above, entriesOf, keyAt, type Listing } from '../../core/listing.js'
import { sumOf } from '../../memory/sizing.js'
import type { FanOut, ItemRun, Job, Run } from '../run.js'

/** An item's job leaves out the values that all items share if they have more characters than this. */
const MAX_INLINE_LENGTH = 4096

type DescribeTask = (run: Run, taskPlan: TaskPlan) => TaskView

export function parentFieldOf({ owner: { link } }: Run): Pick<RunSummary, 'parent'> {
  if (!link) return {}
  const { parentId: runId, task, item } = link.row
  return { parent: { runId, task, ...(item !== null && { index: item }) } }
}

export const itemFieldsOf = ({ item }: Run): Pick<Assignment, 'item' | 'index'> =>
  item ? { item: JSON.parse(item.element), index: item.index } : {}

/** Names the values that a worker must read for itself, if the job is an item's and they are too long to send each time. */
export function sharedValuesOf({ run: { item, owner }, taskPlan }: Job): Assignment['shared'] {
  if (!item?.fanOut.job) return undefined
  const { ancestors, objects } = taskPlan
  const done = ancestors.filter((earlier) => owner.stateOf(earlier) === 'done')
  const length =
    owner.row.input.length +
    sumOf(done, (earlier) => owner.taskOf(earlier).output?.length ?? 0) +
    sumOf(objects, (name) => owner.data?.get(name)?.value.length ?? 0)
  if (length <= MAX_INLINE_LENGTH) return undefined
  return { id: item.fanOut.job.row.id, output: done.map(({ name }) => name), data: objects }
}

export function describeDelegation(run: Run, taskPlan: TaskPlan): Pick<TaskView, 'items' | 'child'> {
  const child = run.tasks[taskPlan.index]?.child
  const fanOut = run.fanOuts?.get(taskPlan.name)
  if (!fanOut) return child === undefined ? {} : { child }
  const { row, items, incidents } = fanOut
  const concurrency = taskPlan.fanOut?.concurrency ?? 0
  return { items: { total: row.total, done: row.done, open: items.size, incidents: incidents.size, concurrency } }
}

export const countItemIncidents = ({ fanOuts }: Run): number =>
  sumOf([...(fanOuts?.values() ?? [])], ({ incidents }) => incidents.size)

/** Returns, for each of the run's fan-outs, the ids of its items' incidents that are above `last`. */
export const itemIncidentIdsOf = (run: Run | undefined, last: number): Iterator<number>[] =>
  Array.from(run?.fanOuts?.values() ?? [], ({ incidents }) => above(incidents, last, (id) => id))

export function listItems(run: Run, query: ListQueryOf<'items'>, describeTask: DescribeTask): Listing<ItemView> {
  const { byName } = run.version.plan
  const taskPlan = byName.get(query.task)
  if (!taskPlan) throw new PetrelError('NOT_FOUND', unknownNameCheaply('task', query.task, byName.keys()))
  if (!taskPlan.fanOut) throw new PetrelError('INVALID', `${quote(query.task)} has no forEach, so it has no items`)
  const fanOut = run.fanOutOf(taskPlan)
  return (after) => {
    if (!fanOut) return []
    const last = keyAt(after, 0, query.after ?? -1)
    return entriesOf(
      indexesAbove(fanOut, last, query.open === true),
      (index) => [index],
      (index) => {
        const item = fanOut.items.get(index)
        return [item ? describeOpenItem(item, describeTask) : describeClosedItem(fanOut, index)]
      },
    )
  }
}

function* indexesAbove({ items, row }: FanOut, last: number, onlyOpen: boolean): Generator<number, undefined> {
  if (onlyOpen) for (const item of above(items, last, ({ index }) => index)) yield item.index
  else for (let index = Math.max(0, Math.floor(last) + 1); index < row.total; index++) yield index
}

function describeClosedItem(fanOut: FanOut, index: number): ItemView {
  const { taskPlan, run, source } = fanOut
  const result = fanOut.resultOf(index)
  if (result !== undefined) return { index, state: 'done', output: JSON.parse(result) }
  if (taskPlan.undoes && source.resultOf(index) === undefined && !source.isDoubtful(index))
    return { index, state: 'skipped' }
  return { index, state: run.isLive && !run.hasStopped(taskPlan) ? 'waiting' : 'stopped' }
}

function describeOpenItem(item: ItemRun, describeTask: DescribeTask): ItemView {
  const { taskPlan: original } = item.fanOut
  const { incident, output } = item.taskOf(original)
  const isAtWork = (one: TaskPlan): boolean => ['active', 'committing'].includes(item.stateOf(one) ?? '')
  const taskPlan = original.fallbackChain.find(isAtWork) ?? original
  const { state, attempts, by, child } = describeTask(item, taskPlan)
  return {
    index: item.index,
    state,
    output: state === 'done' ? JSON.parse(output ?? 'null') : undefined,
    task: taskPlan.name,
    ...itemFieldsOf(item),
    attempts,
    by: by ?? undefined,
    child,
    cause: incident?.cause ?? item.taskOf(taskPlan).history.findLast(({ type }) => type === 'failed')?.cause,
  }
}
