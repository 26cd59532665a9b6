import { EXPECTED_TRACEPARENT, parseTraceparent } from '../api/traceparent.js'

/** Returns the trace that TRACEPARENT names. A malformed value only gets a warning, since it must not stop the work. */
export function traceparentFromEnvironment(): string | undefined {
  const given = process.env.TRACEPARENT?.trim()
  const traceparent = parseTraceparent(given)
  if (given && !traceparent) console.error(`petrel: TRACEPARENT is ignored: ${EXPECTED_TRACEPARENT}`)
  return traceparent
}
