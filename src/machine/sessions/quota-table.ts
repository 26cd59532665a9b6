import { PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { Params } from '../../api/protocol.js'
import { prefixOf, type Quota, type QuotaView } from '../../api/quotas.js'
import { formOf, type Recipe } from '../../api/recipes.js'
import { compareText } from '../../base/collections.js'
import { SortedList } from '../../base/sorted-list.js'
import { entriesOf, keyAt, type Listing } from '../core/listing.js'
import { quotaBytes } from '../memory/session-sizes.js'
import type { Store, Table } from '../store.js'

/** Stores the quotas, and finds those that match a session's name. */
export class QuotaTable {
  private readonly table: Table<QuotaView>
  private readonly byPattern = new Map<string, QuotaView>()
  private readonly sorted = new SortedList<QuotaView>((a, b) => compareText(a.pattern, b.pattern))
  /** For each length, the number of patterns that have a prefix of that length before their `*`. */
  private readonly prefixCounts = new Map<number, number>()
  /** The keys of `prefixCounts`, longest first. Matching tries one prefix for each, however many quotas there are. */
  private prefixLengths: number[] = []

  constructor(store: Store) {
    this.table = store.table<QuotaView>(
      'quota',
      ({ pattern }) => pattern,
      (row) => this.index(row, 1),
      { kind: 'settings', bytesOf: ({ pattern }) => quotaBytes(pattern) },
    )
  }

  get size(): number {
    return this.byPattern.size
  }

  get(pattern: string): QuotaView | undefined {
    return this.byPattern.get(pattern)
  }

  set(row: QuotaView): void {
    const previous = this.get(row.pattern)
    if (previous) this.index(previous, -1)
    else if (this.size >= LIMITS.quotas) throw new PetrelError('LIMIT', `the cluster has its ${LIMITS.quotas} quotas`)
    this.index(row, 1)
    this.table.save(row)
  }

  delete(row: QuotaView): void {
    this.index(row, -1)
    this.table.delete(row)
  }

  /**
   * Returns a setting from the most specific matching quota that has it. The session's own name is the most specific
   * pattern, and after it a longer prefix is more specific than a shorter one.
   */
  settingFor(session: string, key: keyof Quota): number | undefined {
    if (this.size === 0) return undefined
    // A name that ends in `*` would otherwise be taken for the pattern that is spelled in the same way.
    let value = session.endsWith('*') ? undefined : this.get(session)?.[key]
    for (const length of this.prefixLengths) {
      if (value !== undefined) break
      if (length <= session.length) value = this.get(`${session.slice(0, length)}*`)?.[key]
    }
    return value
  }

  /** Returns the params that the quotas give to a recipe's session, or undefined if they give none. */
  paramsFor(session: string, recipe: Recipe): Params | undefined {
    let params: Params | undefined
    for (const param of formOf(recipe).params ?? []) {
      const value = this.settingFor(session, param)
      if (value !== undefined) (params ??= {})[param] = value
    }
    return params
  }

  /** Lists the quotas in order of pattern. A quota is left out unless all the names that it matches are visible. */
  list(isVisible: (name: string) => boolean): Listing<QuotaView> {
    return (after) => {
      const last = keyAt(after, 0, '')
      return entriesOf(
        this.sorted.from(({ pattern }) => pattern <= last),
        ({ pattern }) => [pattern],
        (row) => (isVisible(prefixOf(row.pattern)) ? [row] : []),
      )
    }
  }

  private index(row: QuotaView, change: 1 | -1): void {
    const { pattern } = row
    if (change > 0) this.byPattern.set(pattern, row)
    else this.byPattern.delete(pattern)
    this.sorted.update(row, change)
    if (!pattern.endsWith('*')) return
    const length = pattern.length - 1
    const count = (this.prefixCounts.get(length) ?? 0) + change
    if (count > 0) this.prefixCounts.set(length, count)
    else this.prefixCounts.delete(length)
    if (this.prefixCounts.size !== this.prefixLengths.length)
      this.prefixLengths = [...this.prefixCounts.keys()].sort((a, b) => b - a)
  }
}
