// The building blocks of lists that are read page by page.
import type { Ranked } from '../base/ranked.js'
import { SortedList } from '../base/sorted-list.js'
import { PetrelError, quote } from '../wire/errors.js'
import type { Sectioned } from '../wire/lists.js'

/**
 * The sort key of an entry. It is the same on every node and never changes while the entry exists, so a reader that
 * resumes after a position sees no entry twice and misses none that stays. The empty position is the start of the list.
 */
export type Position = (string | number)[]

export interface ListEntry<Item> {
  position: Position
  /** Builds the entry's items, of which it has none if a filter leaves it out. */
  items(): Item[]
}

/**
 * Gives the entries after a position, each at little cost. Entries that a filter leaves out are given too, so that the
 * reader can bound how many it examines. The state must not change during the iteration.
 */
export type Listing<Item> = (after: Position) => Iterable<ListEntry<Item>>

export const foreignCursor = (): PetrelError =>
  new PetrelError('INVALID', 'the cursor does not come from a page of this list')

/** One key of a position, which a caller may have made up. `start` comes before every key, and has their type. */
export function keyAt(position: Position, index: number, start: number): number
export function keyAt(position: Position, index: number, start: string): string
export function keyAt(position: Position, index: number, start: string | number): string | number {
  const key = position[index] ?? start
  if (typeof key !== typeof start) throw foreignCursor()
  return key
}

export function* entriesOf<Source, Item>(
  sources: Iterable<Source>,
  positionOf: (source: Source) => Position,
  itemsOf: (source: Source) => Item[],
): Generator<ListEntry<Item>, undefined> {
  for (const source of sources) yield { position: positionOf(source), items: () => itemsOf(source) }
}

/** A listing of an array whose elements keep their indexes. */
export function arrayListing<Source, Item>(sources: Source[], itemOf: (source: Source) => Item): Listing<Item> {
  return function* (after) {
    for (let index = Math.max(0, keyAt(after, 0, -1) + 1); index < sources.length; index++)
      yield { position: [index], items: () => [itemOf(sources[index] as Source)] }
  }
}

export const singleListing = <Item>(build: () => Item): Listing<Item> => arrayListing([null], build)

/** Joins several listings into one, in the order of their keys. With `only`, the others are passed over. */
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

/** The items of a `Ranked` whose keys are above a number. */
export function* above<T>(ranked: Ranked<T> | undefined, key: number, keyOf: (item: T) => number): Generator<T> {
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

/** All items at once, however many. A node must not call this for a client: it reads pages. */
export const allOf = <Item>(listing: Listing<Item>): Item[] => [...listing([])].flatMap((entry) => entry.items())
