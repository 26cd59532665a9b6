// This file has the building blocks of the lists that clients read page by page.
import { PetrelError, quote } from '../../api/errors.js'
import type { Sectioned } from '../../api/lists.js'
import { SortedList } from '../../base/sorted-list.js'
import type { SortedMap } from '../../base/sorted-map.js'

/**
 * The sort key of an entry. A position is the same on every node and never changes while the entry exists. A reader
 * that resumes after a position therefore sees no entry twice, and misses none that stays in the list. The empty
 * position is the start of the list.
 */
export type ListPosition = (string | number)[]

export interface ListEntry<Item> {
  position: ListPosition
  /** Builds the entry's items. An entry that a filter leaves out has none. */
  items(): Item[]
}

/**
 * A function that yields the entries after a position, each at little cost. It also yields the entries that a filter
 * leaves out, so that the reader can bound how many it examines. The state must not change during the iteration.
 */
export type Listing<Item> = (after: ListPosition) => Iterable<ListEntry<Item>>

export const foreignCursor = (): PetrelError =>
  new PetrelError('INVALID', 'the cursor does not come from a page of this list')

/**
 * Returns one key of a position, or `start` if the position has none there. `start` must sort before every key and have
 * the same type. A client may have made the position up, so a key of another type is refused.
 */
export function keyAt(position: ListPosition, index: number, start: number): number
export function keyAt(position: ListPosition, index: number, start: string): string
export function keyAt(position: ListPosition, index: number, start: string | number): string | number {
  const key = position[index] ?? start
  if (typeof key !== typeof start) throw foreignCursor()
  return key
}

export function* entriesOf<Source, Item>(
  sources: Iterable<Source>,
  positionOf: (source: Source) => ListPosition,
  itemsOf: (source: Source) => Item[],
): Generator<ListEntry<Item>, undefined> {
  for (const source of sources) yield { position: positionOf(source), items: () => itemsOf(source) }
}

/** Lists an array, using the indexes as positions. The elements must therefore keep their indexes between pages. */
export function arrayListing<Source, Item>(sources: Source[], itemOf: (source: Source) => Item): Listing<Item> {
  return function* (after) {
    for (let index = Math.max(0, keyAt(after, 0, -1) + 1); index < sources.length; index++)
      yield { position: [index], items: () => [itemOf(sources[index] as Source)] }
  }
}

export const singleListing = <Item>(build: () => Item): Listing<Item> => arrayListing([null], build)

/**
 * Joins several listings into one, in the order of the keys of `sections`. With `only`, just that section is listed.
 */
export function sectionedListing<S>(
  sections: { [Section in keyof S]: Listing<S[Section]> },
  only?: string,
): Listing<Sectioned<S>> {
  const names = Object.keys(sections) as (keyof S & string)[]
  if (only !== undefined && !Object.hasOwn(sections, only))
    throw new PetrelError('INVALID', `the list has no section ${quote(only)}; its sections are ${names.join(', ')}`)
  return function* (after) {
    const first = keyAt(after, 0, 0)
    for (const [index, section] of names.entries()) {
      if (index < first || (only ?? section) !== section) continue
      for (const entry of sections[section](index === first ? after.slice(1) : [])) {
        yield { position: [index, ...entry.position], items: () => entry.items().map((value) => ({ section, value })) }
      }
    }
  }
}

/** Yields the items of a sorted map whose keys are above `key`. */
export function* above<T>(ranked: SortedMap<T> | undefined, key: number, keyOf: (item: T) => number): Generator<T> {
  for (let item = ranked?.above(key); item !== undefined; item = ranked?.above(keyOf(item))) yield item
}

/** Merges sequences that each have rising keys. Items of several sequences that share a key are given once. */
export function* merged<T>(sequences: Iterator<T>[], keyOf: (item: T) => number): Generator<T, undefined> {
  const heads = new SortedList<{ item: T; index: number }>((a, b) => keyOf(a.item) - keyOf(b.item) || a.index - b.index)
  const advance = (index: number): void => {
    const next = sequences[index]?.next()
    if (next && !next.done) heads.add({ item: next.value, index })
  }
  for (const index of sequences.keys()) advance(index)
  for (let head, lastKey; (head = heads.first); lastKey = keyOf(head.item)) {
    heads.delete(head)
    if (keyOf(head.item) !== lastKey) yield head.item
    advance(head.index)
  }
}

/** Returns all items at once, however many there are. A node must read pages for its clients, and never call this. */
export const allOf = <Item>(listing: Listing<Item>): Item[] => [...listing([])].flatMap((entry) => entry.items())
