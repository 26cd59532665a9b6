import type { MemoryKind } from '../../api/memory.js'

/**
 * Describes how the rows of one table count against the memory budget.
 *
 * `bytesOf` estimates the heap that a row takes together with the indexes over it, and should err on the high side. The
 * estimates decide which operations are refused, so all replicas must agree on them:
 *
 * - `bytesOf` may read only the row, and facts that cannot change while the row exists.
 * - `bytesOf` must not read a `message`, `reason` or `cause`. The state hash can leave those out, so replicas may
 *   differ in them.
 * - Changing an estimate needs a new cluster version.
 *
 * `npm run bench:memory` compares the estimates with the heap that the rows really take.
 */
export interface Sizing<Row> {
  kind: MemoryKind
  bytesOf: (row: Row) => number
}

/** The size of a string's header, its padding, and the pointer to it. */
const STRING_BYTES = 32
/** Shorter strings are assumed to take two bytes a character, which is cheaper than finding out. */
const MIN_INSPECTED_LENGTH = 32
/** V8 stores a whole string with two bytes a character if it has one of these. Other strings fail the test at once. */
const TWO_BYTE_CHARACTER = /[\u0100-\uffff]/

/** The size that is counted for a text that the machine has written itself, such as the message of a refusal. */
export const ERROR_TEXT_BYTES = 400

/** A task's output or a slot's state up to this size never needs room of its own. */
export const SMALL_VALUE_BYTES = 256

export function textBytes(text: string | null | undefined): number {
  if (text == null) return 0
  const isOneByte = text.length >= MIN_INSPECTED_LENGTH && !TWO_BYTE_CHARACTER.test(text)
  return STRING_BYTES + (isOneByte ? text.length : 2 * text.length)
}

/** Returns the size of a row's `traceparent`, with the room that one more property can take in the row's object. */
export const traceBytes = (traceparent: string | undefined): number =>
  traceparent === undefined ? 0 : 40 + textBytes(traceparent)

export function sumOf<T>(items: readonly T[] | undefined, bytesOf: (item: T) => number): number {
  let sum = 0
  for (const item of items ?? []) sum += bytesOf(item)
  return sum
}

/**
 * Returns the size of parsed JSON of any shape. The function visits every value, so it suits rows that are rarely
 * saved.
 */
export function jsonBytes(value: unknown): number {
  if (typeof value === 'string') return textBytes(value)
  if (typeof value !== 'object' || value === null) return 16
  if (Array.isArray(value)) return 48 + sumOf(value, jsonBytes)
  // An object whose keys a user has chosen has a layout of its own, which costs more than the values.
  return (
    64 + sumOf(Object.entries(value), ([key, item]) => (item === undefined ? 0 : 48 + textBytes(key) + jsonBytes(item)))
  )
}

/** The sizing of small tables that are rarely saved, such as those of tokens and limits. */
export const SETTINGS_SIZING: Sizing<unknown> = { kind: 'settings', bytesOf: jsonBytes }

/** The sizing of a table that has a single row of a few numbers. */
export const COUNTERS_SIZING: Sizing<unknown> = { kind: 'settings', bytesOf: () => 64 }

const SHORTENED_LENGTH = 100

/**
 * Returns the start of a text that is kept only for people to read, for use when memory is short. The characters are
 * copied, because V8 would keep the whole text alive for a slice of it.
 */
export function shortened(text: string): string {
  return text.length <= SHORTENED_LENGTH ? text : [...text.slice(0, SHORTENED_LENGTH), '…'].join('')
}
