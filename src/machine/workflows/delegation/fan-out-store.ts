import { assertDefined } from '../../../base/assert.js'
import type { TaskPlan } from '../../../spec/workflow/plan.js'
import { CHUNK_SIZING, FAN_OUT_SIZING, LIST_SIZING } from '../../memory/delegation-sizes.js'
import type { Store, Table } from '../../store.js'
import { FanOut, ItemRun, type Run } from '../run.js'
import type { Families } from './families.js'
import { type ChunkRow, type FanOutRow, firstOfChunk, ITEMS_PER_CHUNK, type ListRow } from './rows.js'

/** Stores the fan-outs of all runs, with their lists and results. `Runs` stores the task rows of the open items. */
export class FanOutStore {
  private readonly table: Table<FanOutRow>
  private readonly listTable: Table<ListRow>
  private readonly chunkTable: Table<ChunkRow>

  constructor(
    store: Store,
    private readonly families: Families,
    findRun: (number: number) => Run,
  ) {
    const keyOf = ({ run, task }: ListRow | FanOutRow | ChunkRow): string => `${run}/${task}`
    const find = ({ run, task }: ListRow | ChunkRow) => assertDefined(findRun(run).fanOuts?.get(task), 'the fan-out')
    this.table = store.table<FanOutRow>('fan-out', keyOf, (row) => this.track(findRun(row.run), row), FAN_OUT_SIZING)
    this.listTable = store.table<ListRow>('fan-out-list', keyOf, (row) => (find(row).list = row), LIST_SIZING)
    this.chunkTable = store.table<ChunkRow>(
      'fan-out-results',
      (row) => `${row.first}/${keyOf(row)}`,
      (row) => find(row).chunks.set(row.first, row),
      CHUNK_SIZING,
    )
  }

  add(run: Run, { name: task }: TaskPlan, total: number, since: number): FanOut {
    const counts = { cursor: 0, done: 0, length: 0, allowance: 0, doubtful: 0, givenUp: 0 }
    const row = { run: run.row.number, task, total, since, ...counts, sweep: null, sharedBytes: 0, familyBytes: 0 }
    this.table.save(row)
    return this.track(run, row)
  }

  change({ row, run }: FanOut, changes: Partial<FanOutRow>): void {
    if (changes.familyBytes !== undefined) this.families.charge(run, changes.familyBytes - row.familyBytes)
    this.table.save(Object.assign(row, changes))
  }

  storeList(fanOut: FanOut, elements: string[]): void {
    const { run, task } = fanOut.row
    this.listTable.save((fanOut.list = { run, task, elements }))
  }

  dropList(fanOut: FanOut): void {
    if (fanOut.list) this.listTable.delete(fanOut.list)
    fanOut.list = undefined
  }

  /** Returns the open item with this index, and opens it first if need be. */
  itemOf(fanOut: FanOut, index: number): ItemRun {
    let item = fanOut.items.get(index)
    if (!item) fanOut.items.add(index, (item = new ItemRun(fanOut, index)))
    return item
  }

  storeResult(fanOut: FanOut, index: number, result: string, fence: number): void {
    const chunk = this.chunkOf(fanOut, index)
    chunk.results[index - chunk.first] = result
    chunk.fences[index - chunk.first] = fence
    this.setDoubtful(fanOut, index, false)
    this.change(fanOut, { done: fanOut.row.done + 1, length: fanOut.row.length + result.length + 1 })
  }

  setDoubtful(fanOut: FanOut, index: number, isDoubtful: boolean): void {
    if (fanOut.isDoubtful(index) === isDoubtful) return
    const chunk = this.chunkOf(fanOut, index)
    chunk.doubtful = isDoubtful ? [...chunk.doubtful, index] : chunk.doubtful.filter((other) => other !== index)
    this.change(fanOut, { doubtful: fanOut.row.doubtful + (isDoubtful ? 1 : -1) })
  }

  /** Records which task of the fallback chain has had the item's effect, or may have. */
  setSupplier(fanOut: FanOut, index: number, supplier: TaskPlan): void {
    if (fanOut.supplierOf(index) === supplier) return
    const chunk = this.chunkOf(fanOut, index)
    chunk.alternates = [...chunk.alternates.filter((one) => one.index !== index), { index, task: supplier.name }]
  }

  /** Deletes a fan-out that is not under way, with its results. */
  remove(fanOut: FanOut): void {
    this.dropList(fanOut)
    for (const chunk of fanOut.chunks.values()) this.chunkTable.delete(chunk)
    this.table.delete(fanOut.row)
    fanOut.run.fanOuts?.delete(fanOut.row.task)
  }

  /** Returns the row that has this item's outcome, for the caller to change. */
  private chunkOf({ chunks, row: { run, task, total } }: FanOut, index: number): ChunkRow {
    const first = firstOfChunk(index)
    let chunk = chunks.get(first)
    if (!chunk) {
      const size = Math.min(ITEMS_PER_CHUNK, total - first)
      const [results, fences] = [new Array<null>(size).fill(null), new Array<number>(size).fill(0)]
      chunks.set(first, (chunk = { run, task, first, results, fences, doubtful: [], alternates: [] }))
    }
    this.chunkTable.save(chunk)
    return chunk
  }

  private track(run: Run, row: FanOutRow): FanOut {
    const fanOut = new FanOut(row, run)
    ;(run.fanOuts ??= new Map()).set(row.task, fanOut)
    this.families.charge(run, row.familyBytes)
    return fanOut
  }
}
