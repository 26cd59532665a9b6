import { PetrelError, quote } from '../../wire/errors.js'
import type { Fields, FieldType } from '../../wire/workflow.js'
import { isMap } from '../definition.js'
import { unknownName } from '../problem.js'

/** `Date` would read February 30 as a day in March. */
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

const typeOf = (declared: Fields[string]): FieldType => declared.replace('?', '') as FieldType

/** Throws INVALID for the first field that is unknown, missing or of another type. */
export function checkFields(fields: Fields, value: unknown, subject: string): void {
  const invalid = (message: string): PetrelError => new PetrelError('INVALID', `${subject}: ${message}`)
  if (!isMap(value)) throw invalid('expected a map of its fields')
  const stray = Object.keys(value).find((name) => !Object.hasOwn(fields, name))
  if (stray !== undefined) throw invalid(unknownName('field', stray, Object.keys(fields)))
  for (const [name, declared] of Object.entries(fields)) {
    const [description, fits] = TYPES[typeOf(declared)]
    const given = Object.hasOwn(value, name) ? value[name] : null
    if (given === null ? declared.endsWith('?') : fits(given)) continue
    throw invalid(`the field ${quote(name)} ${given === null ? 'is missing; expected' : 'must be'} ${description}`)
  }
}
