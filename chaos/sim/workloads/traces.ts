import { check } from '../violation.js'

/** Returns the trace of the run or message with this number. Every third has none. */
export const traceOf = (number: number): string | undefined =>
  number % 3 === 0 ? undefined : `00-${number.toString(16).padStart(32, '0')}-00f067aa0ba902b7-01`

/** A trace may be missing only if the work can have been sent while the cluster was at version 1. */
export function checkTrace(given: string | undefined, number: number, mayBeMissing: boolean): void {
  const isRight = given === traceOf(number) || (mayBeMissing && given === undefined)
  check(isRight, 'a handler gets the trace of its own run or message', () => `number ${number} has ${given}`)
}
