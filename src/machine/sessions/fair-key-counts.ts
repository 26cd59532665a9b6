import type { FairKeyView } from '../../api/views/sessions.js'
import { compareText } from '../../base/collections.js'
import { SortedList } from '../../base/sorted-list.js'
import type { RequestPart } from './rows.js'

/** Counts the holders and waiters of each fair key in one session, so that a view need not go through its requests. */
export class FairKeyCounts extends SortedList<FairKeyView> {
  constructor() {
    super((a, b) => compareText(a.key, b.key))
  }

  /** Counts the parts of a request under its key or, with a `change` of -1, stops counting them. */
  count(key: string, parts: RequestPart[], isWaiting: boolean, change: 1 | -1): void {
    let counts = this.firstNot((other) => other.key < key)
    if (counts?.key !== key) this.add((counts = { key, holders: 0, inUse: 0, waiters: 0 }))
    counts[isWaiting ? 'waiters' : 'holders'] += change * parts.length
    if (!isWaiting) for (const { count } of parts) counts.inUse += change * count
    if (counts.holders + counts.waiters === 0) this.delete(counts)
  }
}
