// Checks the arguments that a program passes to the library. Each check throws a `PetrelError` that names the argument.
import { PetrelError, quote } from '../api/errors.js'
import { LIMITS } from '../api/limits.js'
import { nameSchema, sessionNameSchema } from '../api/protocol.js'
import { validate } from '../api/validate.js'
import { AGE_FORMS, DURATION_FORMS, lacksUnit, toMilliseconds } from '../base/duration.js'

function describeKind(value: unknown): string {
  if (value === undefined || value === null) return String(value)
  return Array.isArray(value) ? 'a list' : typeof value === 'object' ? 'an object' : `a ${typeof value}`
}

export function checkName(name: unknown, subject: string): string {
  // Every request checks its names, so a name that is plainly valid skips the schema.
  if (typeof name === 'string' && name !== '' && name.length <= LIMITS.nameLength) return name
  if (typeof name !== 'string')
    throw new PetrelError('INVALID', `${subject}: expected a name as text, not ${describeKind(name)}`)
  return validate(nameSchema, name, subject)
}

export function checkSession(name: unknown): string {
  return validate(sessionNameSchema, name, 'session')
}

export function checkCount(count: unknown, subject: string, max: number): number {
  if (typeof count === 'number' && Number.isInteger(count) && count >= 1 && count <= max) return count
  throw new PetrelError(
    'INVALID',
    `${subject}: expected a whole number from 1 to ${max}, not ${typeof count === 'string' ? quote(count) : String(count)}`,
  )
}

export function checkDuration(duration: unknown, subject: string): number {
  const ms = toMilliseconds(duration)
  if (ms !== undefined) return ms
  throw new PetrelError('INVALID', `${subject}: ${quote(String(duration))} is not a duration; use ${DURATION_FORMS}`)
}

/**
 * Checks the age of things that are to be removed for good. As text it must have a unit, so that "7" is not read as 7
 * ms.
 */
export function checkAge(age: unknown, subject: string): number {
  const ms = lacksUnit(age) ? undefined : toMilliseconds(age)
  if (ms !== undefined) return ms
  throw new PetrelError('INVALID', `${subject}: expected ${AGE_FORMS}, not ${quote(String(age))}`)
}

export function checkSignal(signal: unknown): AbortSignal | undefined {
  if (signal === undefined || signal instanceof AbortSignal) return signal
  throw new PetrelError('INVALID', 'signal: expected an AbortSignal')
}

/**
 * Refuses unknown options. A misspelt option would otherwise be ignored, and a call that should time out would wait for
 * ever.
 */
export function checkOptions(options: unknown, known: string[], subject: string): void {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw new PetrelError('INVALID', `${subject}: expected an object of options (${known.join(', ')})`)
  }
  const unknown = Object.keys(options).find((key) => !known.includes(key))
  if (unknown === undefined) return
  throw new PetrelError('INVALID', `${subject}: unknown option ${quote(unknown)}; the options are ${known.join(', ')}`)
}
