// Maps Petrel's error codes to HTTP statuses.
import { type ErrorCode, PetrelError } from '../../api/errors.js'

const STATUS: Record<ErrorCode, number> = {
  INVALID: 400,
  FORBIDDEN: 403,
  NOT_FOUND: 404,
  LEASE_LOST: 404,
  TIMEOUT: 409,
  REVOKED: 409,
  CLOSED: 409,
  SUPERSEDED: 409,
  LIMIT: 429,
  UNAVAILABLE: 503,
  OUTCOME_UNKNOWN: 503,
}

/** An error that needs another status than its code would give, or that needs extra headers. */
export class HttpError extends PetrelError {
  constructor(
    readonly status: number,
    code: ErrorCode,
    message: string,
    readonly headers: Record<string, string> = {},
  ) {
    super(code, message)
  }
}

/** A refusal that changed nothing and that the cluster will not replay, so the same step of a call can be tried again. */
export class RetryableError extends PetrelError {}

export const statusOf = (error: PetrelError): number => (error instanceof HttpError ? error.status : STATUS[error.code])

export const unauthorized = (message: string): HttpError =>
  new HttpError(401, 'FORBIDDEN', message, { 'www-authenticate': 'Bearer' })

/** Rethrows the error. If the error has this code and no status of its own, it gets this status. */
export function rethrowAs(status: number, code: ErrorCode, error: unknown): never {
  const plain = error instanceof PetrelError && !(error instanceof HttpError)
  throw plain && error.code === code ? new HttpError(status, code, error.message) : error
}

/** Rethrows a LIMIT error with status 413, for input that is too large. The usual 429 would invite a useless retry. */
export const asTooLarge = (error: unknown): never => rethrowAs(413, 'LIMIT', error)
