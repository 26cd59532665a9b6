import { coversSession, type Scope } from '../../api/admin.js'
import { USAGE_ROWS, type UsageQuery } from '../../api/usage.js'
import type { LimitUsage } from '../../api/views/usage.js'
import type { Clock } from '../../base/clock.js'
import type { ListPosition } from '../../machine/core/listing.js'
import type { Machine } from '../../machine/machine.js'
import { compareRanks, type RankedSession } from '../../machine/sessions/usage.js'
import { pageBounds, readPage } from './pages.js'

/** The usual length of a row, in characters of JSON. */
export const WORK_PER_ROW = 400

/**
 * Goes through all sessions a page at a time, and keeps only the best ones so far. A sorted index would answer sooner,
 * but every grant and release would have to update it.
 */
export class UsageRead {
  private best: RankedSession[] = []
  private rows: LimitUsage[] = []
  private rest: ListPosition | undefined = []

  constructor(
    private readonly scope: Scope,
    private readonly query: UsageQuery,
    private readonly onComplete?: (rows: LimitUsage[]) => void,
  ) {}

  get isComplete(): boolean {
    return !this.rest
  }

  /** Reads a page and returns the work that it took. */
  readNextPage(machine: Machine, clock: Clock): number {
    const { search, order, limit = USAGE_ROWS.usual } = this.query
    const isVisible = (name: string): boolean => coversSession(this.scope, name)
    const listing = machine.views.listUsage({ search, order, isVisible, cutoff: this.best[limit - 1]?.rank })
    const page = readPage(listing, this.rest ?? [], { ...pageBounds(clock), items: Infinity })
    this.best = [...this.best, ...page.items].sort((a, b) => compareRanks(a.rank, b.rank)).slice(0, limit)
    this.rest = page.rest
    if (this.rest) return page.work
    // A row costs far more than a rank, so only the sessions that have stayed among the best get one.
    const names = this.best.map(({ name }) => name)
    this.rows = machine.views.describeUsage(names, order)
    this.onComplete?.(this.rows)
    return page.work + this.rows.length * WORK_PER_ROW
  }

  answer(): LimitUsage[] {
    return this.rows
  }
}
