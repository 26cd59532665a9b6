import { loadOptionalPeer } from '../optional-peer.js'

/** Loads the OpenTelemetry API in Node, or returns undefined if that optional package is absent or broken. */
export function loadOpenTelemetry(): unknown {
  try {
    return loadOptionalPeer('@opentelemetry/api')
  } catch {
    return undefined
  }
}
