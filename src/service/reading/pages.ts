// Cuts lists into pages of bounded size and cost, and encodes the cursors with which clients continue them.
import { PAGE_LIMITS } from '../../api/lists.js'
import type { Clock } from '../../base/clock.js'
import { foreignCursor, type Listing, type ListPosition } from '../../machine/core/listing.js'

/** Examining an entry counts as this many characters of output. */
const WORK_PER_ENTRY = 64

/**
 * A page also ends after `ms`, because a small entry can be slow, as when a waiter is explained among many queues. A
 * page first takes `minEntries`, so that a pause of the process does not split a short list.
 */
const PAGE_TIME = { ms: 20, minEntries: 64 }

export interface PageBounds {
  items: number
  length: number
  scanned: number
  /** Without a clock, the page has no time limit. */
  clock?: Clock
}

export interface PageRead<Item> {
  items: Item[]
  /** Where the next page begins, or undefined at the end of the list. */
  rest: ListPosition | undefined
  /** The length of the items, in characters of JSON. */
  length: number
  /** What the page cost, in the read scheduler's units of work. */
  work: number
}

export function pageBounds(clock: Clock, limit = Infinity): PageBounds {
  return { ...PAGE_LIMITS, items: Math.min(limit, PAGE_LIMITS.items), clock }
}

/** Reads entries until a bound is reached. A page always takes at least one entry, so that reading makes progress. */
export function readPage<Item>(listing: Listing<Item>, after: ListPosition, bounds: PageBounds): PageRead<Item> {
  const { clock } = bounds
  const deadline = (clock?.now() ?? 0) + PAGE_TIME.ms
  const items: Item[] = []
  let [length, scanned, last] = [0, 0, after]
  const isFull = (): boolean =>
    items.length >= bounds.items ||
    length >= bounds.length ||
    scanned >= bounds.scanned ||
    (scanned >= PAGE_TIME.minEntries && (clock?.now() ?? 0) >= deadline)
  const page = (rest?: ListPosition): PageRead<Item> => ({
    items,
    rest,
    length,
    work: length + scanned * WORK_PER_ENTRY,
  })
  for (const entry of listing(after)) {
    if (scanned > 0 && isFull()) return page(last)
    for (const item of entry.items()) {
      items.push(item)
      length += JSON.stringify(item).length + 1
    }
    scanned++
    last = entry.position
  }
  return page()
}

/**
 * A cursor is the name of its list and the keys of a position, in characters that a URL and a header can carry. Names are
 * encoded as UTF-16, since UTF-8 would change a lone surrogate and so move the position.
 */
export function encodeCursor(list: string, position: ListPosition): string {
  const encode = (key: string | number): string =>
    typeof key === 'number' ? `n${key}` : `s${Buffer.from(key, 'utf16le').toString('base64url')}`
  return [list, ...position.map(encode)].join('.')
}

export function decodeCursor(list: string, cursor: string | undefined): ListPosition {
  if (cursor === undefined) return []
  const [name, ...keys] = cursor.split('.')
  if (name !== list) throw foreignCursor()
  return keys.map((key) => {
    if (/^n-?\d{1,16}$/.test(key)) return Number(key.slice(1))
    if (/^s[\w-]*$/.test(key)) return Buffer.from(key.slice(1), 'base64url').toString('utf16le')
    throw foreignCursor()
  })
}
