// Checks values against declared fields: a form, the schema of a data object, or the schema of a workflow's input.
import { PetrelError, quote } from '../../api/errors.js'
import type { Fields, FieldType } from '../../api/workflow.js'
import { unknownNameCheaply } from '../spelling.js'
import { isMap } from '../values.js'
import { memberText } from './syntax.js'

/** The calendar is checked here, because `Date` would read February 30 as a day in March. */
function isDate(value: unknown): boolean {
  const [, year = 0, month = 0, day = 0] = /^(\d{4})-(\d\d)-(\d\d)$/.exec(String(value))?.map(Number) ?? []
  const isLeap = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0)
  return day >= 1 && day <= ([31, isLeap ? 29 : 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1] ?? 0)
}

const TYPES: Record<FieldType, [description: string, fits: (value: unknown) => boolean]> = {
  string: ['text', (value) => typeof value === 'string'],
  number: ['a number', Number.isFinite],
  integer: ['a whole number', Number.isSafeInteger],
  boolean: ['true or false', (value) => typeof value === 'boolean'],
  date: ['a date as YYYY-MM-DD', (value) => typeof value === 'string' && isDate(value)],
  list: ['a list', Array.isArray],
  map: ['a map', isMap],
}

export const typeOf = (declared: Fields[string]): FieldType => declared.replace('?', '') as FieldType

/** Throws INVALID for the first field that is unknown, missing or of another type. */
export function checkFields(fields: Fields, value: unknown, subject: string): void {
  const invalid = (message: string): PetrelError => new PetrelError('INVALID', `${subject}: ${message}`)
  if (!isMap(value)) throw invalid('expected a map of its fields')
  const stray = Object.keys(value).find((name) => !Object.hasOwn(fields, name))
  if (stray !== undefined) throw invalid(unknownNameCheaply('field', stray, Object.keys(fields)))
  for (const [name, declared] of Object.entries(fields)) {
    const [description, fits] = TYPES[typeOf(declared)]
    const given = Object.hasOwn(value, name) ? value[name] : null
    if (given === null ? declared.endsWith('?') : fits(given)) continue
    throw invalid(`the field ${quote(name)} ${given === null ? 'is missing; expected' : 'must be'} ${description}`)
  }
}

/** Throws INVALID for the first required field whose text is empty or only white space. */
export function checkNoBlanks(fields: Fields, values: Record<string, unknown>, subject: string): void {
  for (const [name, declared] of Object.entries(fields)) {
    if (declared === 'string' && String(values[name]).trim() === '')
      throw new PetrelError('INVALID', `${subject}: the field ${quote(name)} is required, and must not be blank`)
  }
}

function describeValue(value: unknown): string {
  if (typeof value === 'string') return `the text ${quote(value)}`
  if (typeof value === 'number' || typeof value === 'boolean' || value === null) return String(value)
  return Array.isArray(value) ? 'a list' : 'a map'
}

/**
 * Tests the input of a run as `checkFields` does. The errors also give the path, and the value that was found there.
 */
export function checkInput(fields: Fields, input: unknown, workflow: string): void {
  const invalid = (message: string): PetrelError =>
    new PetrelError('INVALID', `the input does not fit the workflow ${quote(workflow)}: ${message}`)
  if (!isMap(input)) throw invalid(`input must be a map, but it is ${describeValue(input)}`)
  const stray = Object.keys(input).find((name) => !Object.hasOwn(fields, name))
  if (stray !== undefined) {
    const hint = unknownNameCheaply('field', stray, Object.keys(fields))
    throw invalid(`${memberText('input', stray)} is not declared (${hint})`)
  }
  for (const [name, declared] of Object.entries(fields)) {
    const [description, fits] = TYPES[typeOf(declared)]
    const given = Object.hasOwn(input, name) ? input[name] : undefined
    if (given == null ? declared.endsWith('?') : fits(given)) continue
    const found = given === undefined ? 'missing' : describeValue(given)
    throw invalid(`${memberText('input', name)} must be ${description}, but it is ${found}`)
  }
}
