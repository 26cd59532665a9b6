import { toJson } from '../api/bodies.js'
import { PetrelError, quote } from '../api/errors.js'
import type { PrepareQuery } from '../api/frames.js'
import { validateQuery } from '../api/queries.js'
import { LIMITS } from '../api/limits.js'

const CALLS = { protocol: 'createSession', group: 'createGroup', workflow: 'deployWorkflow' }

/**
 * Builds the query with which a node parses and checks a definition. The definition is an object, or YAML or JSON text.
 */
export function definitionQuery(
  kind: keyof typeof CALLS,
  given: unknown,
  options: Omit<PrepareQuery, 'type' | 'text'>,
  call = CALLS[kind],
): PrepareQuery {
  if (typeof given !== 'string' && (typeof given !== 'object' || given === null || ArrayBuffer.isView(given))) {
    throw new PetrelError('INVALID', `a ${kind} is an object, or YAML or JSON text`)
  }
  const text = typeof given === 'string' ? given : toJson(given, `the ${kind}`, LIMITS.protocolBytes)
  if (options.file === undefined && /^\S+\.(ya?ml|json)$/.test(text)) {
    throw new PetrelError('INVALID', `${call} takes the text of a ${kind}, so read ${quote(text)} first`)
  }
  if (text.length > LIMITS.protocolBytes)
    throw new PetrelError('LIMIT', `the ${kind} is larger than ${LIMITS.protocolBytes} bytes`)
  const file = typeof given === 'string' ? (options.file ?? `<${kind}>`) : undefined
  return validateQuery({ ...options, type: 'prepare', text, file }, call)
}
