// The W3C `traceparent` that a run or a message carries to the programs that work on it.
// See https://www.w3.org/TR/trace-context/#traceparent-header.
import { z } from 'zod'

/** Version 00 of the format, which always has 55 characters. Neither of its ids may consist only of zeros. */
const STORED = /^00-(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-[\da-f]{2}$/
/** A later version begins with the same fields, and may add more. The standard forbids version ff. */
const LATER_VERSION = /^(?!00|ff)[\da-f]{2}(-[\da-f]{32}-[\da-f]{16}-[\da-f]{2})(?:-|$)/

export const EXPECTED_TRACEPARENT =
  'expected a W3C traceparent, such as 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01'

export const traceparentSchema = z.string().regex(STORED, EXPECTED_TRACEPARENT)

/** The entry in `laterFeatures` of an operation that has the field `traceparent`. */
export const TRACEPARENT_FEATURE = {
  name: 'the field "traceparent"',
  since: 2,
  isUsed: ({ traceparent }: { traceparent?: string }): boolean => traceparent !== undefined,
}

/** Returns the value in the form that the cluster stores, or undefined if it is not a valid `traceparent`. */
export function parseTraceparent(value: unknown): string | undefined {
  if (typeof value !== 'string') return undefined
  const [, fields] = LATER_VERSION.exec(value) ?? []
  const text = fields === undefined ? value : `00${fields}`
  return STORED.test(text) ? text : undefined
}

/** Returns the field to spread into a row or a view, which then has no such key unless there is a trace. */
export const traceFieldOf = (traceparent: string | undefined): { traceparent: string } | undefined =>
  traceparent === undefined ? undefined : { traceparent }
