import { PetrelError } from '../../api/errors.js'
import type { WorkflowNotification } from '../../api/workflow-watches.js'
import type { WorkItemView } from '../../api/views/workflows.js'
import type { ClientContext } from '../context.js'
import { readItems } from '../pages.js'
import { type WorkItem, workItemOf } from './human-tasks.js'
import { isRetryable } from './retrying-submitter.js'

/** With more changes than this waiting to be applied, reading the whole list again is cheaper. */
const MAX_CHANGES = 1000

/** `view` is kept as the node gave it, since the listener's calls change `item`. */
interface Entry {
  view: WorkItemView
  item: WorkItem
}

export interface WorklistWatchOptions {
  role: string
  after: number
  limit: number
  listener: (items: WorkItem[]) => void
  onError: (error: unknown) => void
}

/**
 * Keeps a copy of the first `limit` items of a worklist whose ids are above `after`. The node names each item that
 * changes, so a claim needs no read, and a new item needs a read of only that item.
 */
export class WorklistWatch {
  /** The items in order of id. The array is replaced and never changed, since `shown` may be the same array. */
  private entries: Entry[] = []
  /** The copy holds every item with an id up to this one. It is Infinity if the copy holds the whole list. */
  private horizon = Infinity
  /** The claimant of each item that has changed, or undefined for one that has left the list. */
  private readonly changes = new Map<number, string | null | undefined>()
  private isStale = false
  private isUpdating = false
  private watching = true
  /** What the listener was last given. */
  private shown: Entry[] | undefined
  private readonly unfollow: () => void

  constructor(
    private readonly context: ClientContext,
    private readonly options: WorklistWatchOptions,
  ) {
    this.unfollow = context.workflowWatchers.add(options.role, (notification) => this.onNotification(notification))
  }

  end(error?: unknown): void {
    // The check waits for a microtask, because a client without a lease ends its watches before it counts as closed.
    if (this.watching && error !== undefined) queueMicrotask(() => this.context.closed || this.options.onError(error))
    this.watching = false
    this.unfollow()
  }

  private onNotification({ error, changes }: WorkflowNotification): void {
    if (error) return this.end(PetrelError.from(error))
    for (const { id, claimedBy } of changes ?? []) if (id > this.options.after) this.changes.set(id, claimedBy)
    this.isStale ||= !changes || this.changes.size > MAX_CHANGES
    if (this.isStale) this.changes.clear()
    if (!this.isUpdating) void this.update()
  }

  /** Changes that come during one round of reads are all covered by the next. */
  private async update(): Promise<void> {
    this.isUpdating = true
    while (this.watching && (this.isStale || this.changes.size > 0)) {
      try {
        if (this.isStale) await this.readAll()
        else {
          const missing = this.applyChanges()
          if (missing.length > 0) await this.readMissing(missing)
          if (this.entries.length < this.options.limit && this.horizon < Infinity) await this.fillUp()
        }
        this.notify()
      } catch (error) {
        this.isStale = true
        if (!isRetryable(error)) this.end(error)
      }
    }
    this.isUpdating = false
  }

  private async readAll(): Promise<void> {
    this.isStale = false
    this.changes.clear()
    this.entries = []
    this.horizon = this.options.after
    await this.fillUp()
  }

  /**
   * Returns the ids of new items within the horizon. A change that arrived during a read may be older than that read's
   * answer. The copy still ends up right, because the node also reports every later change of the same item.
   */
  private applyChanges(): number[] {
    const { changes } = this
    this.entries = this.entries.flatMap((entry) => {
      const { view } = entry
      if (!changes.has(view.id)) return entry
      const claimedBy = changes.get(view.id)
      changes.delete(view.id)
      if (claimedBy === undefined) return []
      return claimedBy === view.claimedBy ? entry : this.entryOf({ ...view, claimedBy })
    })
    const missing = [...changes].flatMap(([id, claimedBy]) => (claimedBy !== undefined && id <= this.horizon ? id : []))
    changes.clear()
    return missing
  }

  private async readMissing(ids: number[]): Promise<void> {
    const { limit } = this.options
    const all = [...this.entries, ...(await this.read({ after: 0, ids }, limit))].sort((a, b) => a.view.id - b.view.id)
    this.entries = all.slice(0, limit)
    this.horizon = all[limit - 1]?.view.id ?? this.horizon
  }

  /** Reads the items beyond the horizon, until the copy has `limit` items or the list ends. */
  private async fillUp(): Promise<void> {
    const { limit } = this.options
    this.entries = [...this.entries, ...(await this.read({ after: this.horizon }, limit - this.entries.length))]
    this.horizon = this.entries[limit - 1]?.view.id ?? Infinity
  }

  private async read(which: { after: number; ids?: number[] }, limit: number): Promise<Entry[]> {
    const query = { type: 'worklist', role: this.options.role, ...which } as const
    return (await readItems(this.context, query, { subject: 'watchWorklist', limit })).map((view) => this.entryOf(view))
  }

  private entryOf(view: WorkItemView): Entry {
    return { view, item: workItemOf(this.context, view) }
  }

  private notify(): void {
    const { entries, shown } = this
    const isAsShown = ({ view }: Entry, at: number): boolean =>
      view.id === shown?.[at]?.view.id && view.claimedBy === shown[at].view.claimedBy
    if (entries.length === shown?.length && entries.every(isAsShown)) return
    this.shown = entries
    queueMicrotask(() => this.watching && this.options.listener(entries.map(({ item }) => item)))
  }
}
