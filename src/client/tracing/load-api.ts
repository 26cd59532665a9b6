import { createRequire } from 'node:module'

/** Loads the OpenTelemetry API in Node, or returns undefined if that optional package is not installed. */
export function loadOpenTelemetry(): unknown {
  try {
    return createRequire(import.meta.url)('@opentelemetry/api')
  } catch {
    return undefined
  }
}
