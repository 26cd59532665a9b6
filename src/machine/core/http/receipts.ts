import { receiptSizing } from '../../memory/lease-sizes.js'
import type { Store, Table } from '../../store.js'
import { Timers } from '../timers.js'

interface Row<Content> {
  id: string
  content: Content
  expires: number
  /** The token whose caller left the receipt. Cluster version 1 does not record it. */
  token?: string
}

/** Answers that are kept until a log time, for a caller who may have missed them. */
export class Receipts<Content> {
  private readonly table: Table<Row<Content>>
  private readonly byId = new Map<string, Row<Content>>()
  private readonly countByToken = new Map<string, number>()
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

  countOf(token: string): number {
    return this.countByToken.get(token) ?? 0
  }

  get(id: string): Content | undefined {
    return this.byId.get(id)?.content
  }

  /** Stores a receipt. If one with this id exists, it keeps its content, and only its expiry may be extended. */
  keep(id: string, content: Content, expires: number, token?: string): void {
    const row = this.byId.get(id) ?? { id, content, expires, ...(token !== undefined && { token }) }
    row.expires = Math.max(row.expires, expires)
    this.track(row)
    this.table.save(row)
  }

  /** Like `keep`, but a receipt that is there already takes the new content. */
  replace(id: string, content: Content, expires: number, token?: string): void {
    const row = this.byId.get(id)
    if (row) row.content = content
    this.keep(id, content, expires, token)
  }

  /** Makes a receipt expire no later than `expires`, and removes it now if that time has come. */
  shorten(id: string, expires: number, now: number): void {
    const row = this.byId.get(id)
    if (!row || row.expires <= expires) return
    if (expires <= now) return this.remove(row)
    row.expires = expires
    this.track(row)
    this.table.save(row)
  }

  expire(now: number): void {
    for (const row of this.expiries.takeDue(now)) this.remove(row)
  }

  private remove(row: Row<Content>): void {
    this.count(row, -1)
    this.byId.delete(row.id)
    this.expiries.delete(row)
    this.table.delete(row)
  }

  private count({ token }: Row<Content>, change: number): void {
    if (token === undefined) return
    const count = this.countOf(token) + change
    if (count > 0) this.countByToken.set(token, count)
    else this.countByToken.delete(token)
  }

  private track(row: Row<Content>): void {
    if (!this.byId.has(row.id)) this.count(row, 1)
    this.byId.set(row.id, row)
    this.expiries.set(row, row.expires)
  }
}
