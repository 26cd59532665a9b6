import { receiptSizing } from '../../memory/lease-sizes.js'
import type { Store, Table } from '../../store.js'
import { Timers } from '../timers.js'

interface Row<Content> {
  id: string
  content: Content
  expires: number
}

/** Answers that are kept until a log time, for a caller who may have missed them. */
export class Receipts<Content> {
  private readonly table: Table<Row<Content>>
  private readonly byId = new Map<string, Row<Content>>()
  private readonly expiries = new Timers<Row<Content>>()

  constructor(store: Store, name: string, contentBytes: (content: Content) => number) {
    this.table = store.table<Row<Content>>(
      name,
      ({ id }) => id,
      (row) => this.track(row),
      receiptSizing(contentBytes),
    )
  }

  get size(): number {
    return this.byId.size
  }

  get nextDue(): number {
    return this.expiries.nextDue
  }

  get(id: string): Content | undefined {
    return this.byId.get(id)?.content
  }

  /** Stores a receipt. If one with this id exists, it keeps its content, and only its expiry may be extended. */
  keep(id: string, content: Content, expires: number): void {
    const row = this.byId.get(id) ?? { id, content, expires }
    row.expires = Math.max(row.expires, expires)
    this.track(row)
    this.table.save(row)
  }

  /** Like `keep`, but a receipt that is there already takes the new content. */
  replace(id: string, content: Content, expires: number): void {
    const row = this.byId.get(id)
    if (row) row.content = content
    this.keep(id, content, expires)
  }

  expire(now: number): void {
    for (const row of this.expiries.takeDue(now)) {
      this.byId.delete(row.id)
      this.table.delete(row)
    }
  }

  private track(row: Row<Content>): void {
    this.byId.set(row.id, row)
    this.expiries.set(row, row.expires)
  }
}
