import { assertDefined } from '../../../base/assert.js'
import { SortedMap } from '../../../base/sorted-map.js'
import type { BindingSource } from '../../../spec/workflow/bindings.js'
import type { TaskPlan } from '../../../spec/workflow/plan.js'
import { type Job, Run } from '../run.js'
import { type ChunkRow, type FanOutRow, ITEMS_PER_CHUNK, type ListRow } from './rows.js'

export const firstOfChunk = (index: number): number => index - (index % ITEMS_PER_CHUNK)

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
