// Prints results and errors. Text for people passes through `printable`, so that a name cannot control the terminal.
import { PetrelError, printable } from '../api/errors.js'
import { messageOf } from '../base/assert.js'

export type Cell = string | number | boolean | null | undefined

const MAX_CELL_LENGTH = 80

/**
 * Output is written in pieces of about this many characters, since the whole may exceed the longest possible string.
 */
const PIECE_LENGTH = 64 * 1024

/** Prints JSON for programs, or else the lines that `describe` makes for people. */
export function report<T>(value: T, json: boolean | undefined, describe: (value: T) => string[]): void {
  if (json) printInPieces(jsonLines(value))
  else printLines(describe(value))
}

export function printLines(lines: string[]): void {
  printInPieces(lines.map(printable))
}

function printInPieces(lines: Iterable<string>): void {
  let piece: string | undefined
  for (const line of lines) {
    if (piece !== undefined && piece.length >= PIECE_LENGTH) {
      console.log(piece)
      piece = undefined
    }
    piece = piece === undefined ? line : `${piece}\n${line}`
  }
  console.log(piece ?? '')
}

/**
 * Yields the text of `JSON.stringify(value, null, 2)` in parts. A top-level list or object is split between its
 * entries, and so is each list directly inside it.
 */
export function* jsonLines(value: unknown, indent = '', before = '', after = ''): Generator<string, undefined> {
  const isList = Array.isArray(value) && indent.length <= 2
  const isRecord = indent === '' && value instanceof Object && !isList
  const entries = isList || isRecord ? Object.entries(value as object).filter(([, item]) => isList || isJson(item)) : []
  if (entries.length === 0) {
    const text = JSON.stringify(isJson(value) ? value : null, null, 2)
    return void (yield `${indent}${before}${text.replaceAll('\n', `\n${indent}`)}${after}`)
  }
  yield `${indent}${before}${isList ? '[' : '{'}`
  for (const [at, [key, item]] of entries.entries())
    yield* jsonLines(item, `${indent}  `, isList ? '' : `${JSON.stringify(key)}: `, at < entries.length - 1 ? ',' : '')
  yield `${indent}${isList ? ']' : '}'}${after}`
}

const isJson = (value: unknown): boolean => value !== undefined && typeof value !== 'function'

export function table(headings: string[], rows: Cell[][], indent = ''): string[] {
  const text = (cell: Cell): string => (typeof cell === 'boolean' ? (cell ? 'yes' : 'no') : printable(`${cell ?? '-'}`))
  const lines = [headings, ...rows.map((row) => row.map(text))]
  const widths = headings.map((_, column) => lines.reduce((most, line) => Math.max(most, line[column]?.length ?? 0), 0))
  return lines.map((line) =>
    (indent + line.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ')).trimEnd(),
  )
}

/** Returns the lines of a table, or the sentence `none` if there are no rows. */
export const tableOr = (none: string, headings: string[], rows: Cell[][]): string[] =>
  rows.length > 0 ? table(headings, rows) : [none]

export const shortened = (text: string): string =>
  text.length > MAX_CELL_LENGTH ? `${text.slice(0, MAX_CELL_LENGTH)}…` : text

export const dateOf = (ms: number): string => new Date(ms).toISOString()

export function printError(message: string): void {
  console.error(`petrel: ${printable(message)}`)
}

export function describeError(error: unknown): string {
  return error instanceof PetrelError ? `${error.code}: ${error.message}` : messageOf(error)
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`
}

/** Quotes a word for a suggested command, which someone may paste into a shell. */
export function shellWord(text: string): string {
  return /^[\w@%+:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`
}
