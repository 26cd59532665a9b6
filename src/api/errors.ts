// The error type that users see, and the helpers that make users' text safe to put in a message.
import { brand } from '../base/brand.js'

export const ERROR_CODES = [
  /** The wait ran out. Nothing is held. */
  'TIMEOUT',
  /** The call was not applied and never will be. */
  'UNAVAILABLE',
  /** The call may or may not have been applied. */
  'OUTCOME_UNKNOWN',
  'LEASE_LOST',
  'REVOKED',
  /** A role or a rule forbids it. */
  'FORBIDDEN',
  'NOT_FOUND',
  'INVALID',
  'LIMIT',
  /** The client was closed, or the participant left. */
  'CLOSED',
  /** A later request with the same `supersede` key has replaced this one while it waited. Nothing is held. */
  'SUPERSEDED',
] as const

export type ErrorCode = (typeof ERROR_CODES)[number]

export interface Failure {
  code: ErrorCode
  message: string
}

export class PetrelError extends Error {
  override readonly name = 'PetrelError'

  constructor(
    readonly code: ErrorCode,
    message: string,
  ) {
    super(message)
  }

  static from({ code, message }: Failure): PetrelError {
    return new PetrelError(code, message)
  }
}

brand(PetrelError, 'PetrelError')

/** A caller with a wrong secret gets this same error, so that the caller cannot learn whether the lease exists. */
export const leaseLost = (): PetrelError => new PetrelError('LEASE_LOST', 'the lease has ended, or never was')

/** Turns a `PetrelError` into plain data. Any other error is a defect, and is thrown again. */
export function toFailure(error: unknown): Failure {
  if (!(error instanceof PetrelError)) throw error
  return { code: error.code, message: error.message }
}

const MAX_QUOTED_LENGTH = 120

/** Quotes a user's text for a message, with nothing left that a terminal would act on. */
export function quote(text: string): string {
  return printable(JSON.stringify(text.length > MAX_QUOTED_LENGTH ? `${text.slice(0, MAX_QUOTED_LENGTH)}…` : text))
}

export function printable(text: string): string {
  const unsafe = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu
  return text.replace(unsafe, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`)
}

export function outcomeUnknown(problem: string): PetrelError {
  return new PetrelError('OUTCOME_UNKNOWN', `${problem}; the call may or may not have taken effect`)
}

export const revoked = (): PetrelError => new PetrelError('FORBIDDEN', 'the token has been revoked')
