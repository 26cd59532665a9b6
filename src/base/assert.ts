import { describeThrown } from './thrown.js'

/** Assertions stay on in production: a node that has broken an invariant must stop rather than grant. */
export function assert(condition: unknown, invariant: string): asserts condition {
  if (!condition) throw new Error(`broken invariant: ${invariant}`)
}

export function assertDefined<T>(value: T | undefined | null, what: string): T {
  assert(value !== undefined && value !== null, `${what} exists`)
  return value
}

export function messageOf(error: unknown): string {
  return describeThrown(error, { withCauses: false })
}
