import { messageOf } from '../base/assert.js'
import { PetrelError, printable } from '../wire/errors.js'

export type Cell = string | number | boolean | null | undefined

const LONGEST_CELL = 80

/** Prints JSON for programs, or else the lines that `describe` makes for people. */
export function report<T>(value: T, json: boolean | undefined, describe: (value: T) => string[]): void {
  if (json) console.log(JSON.stringify(value, null, 2))
  else printLines(describe(value))
}

export function printLines(lines: string[]): void {
  console.log(lines.map(printable).join('\n'))
}

export function table(headings: string[], rows: Cell[][], indent = ''): string[] {
  const text = (cell: Cell): string => (typeof cell === 'boolean' ? (cell ? 'yes' : 'no') : printable(`${cell ?? '-'}`))
  const lines = [headings, ...rows.map((row) => row.map(text))]
  const widths = headings.map((_, column) => lines.reduce((most, line) => Math.max(most, line[column]?.length ?? 0), 0))
  return lines.map((line) =>
    (indent + line.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ')).trimEnd(),
  )
}

export const tableOr = (none: string, headings: string[], rows: Cell[][]): string[] =>
  rows.length > 0 ? table(headings, rows) : [none]

export const shortened = (text: string): string =>
  text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL)}…` : text

export const dateOf = (ms: number): string => new Date(ms).toISOString()

export function complain(message: string): void {
  console.error(`petrel: ${printable(message)}`)
}

export function describeError(error: unknown): string {
  return error instanceof PetrelError ? `${error.code}: ${error.message}` : messageOf(error)
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`
}

/** For a command that someone will paste into a shell. */
export function shellWord(text: string): string {
  return /^[\w@%+:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`
}
