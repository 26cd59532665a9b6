// Converts users' message bodies and states to and from the text that the cluster stores.
import { messageOf } from '../base/assert.js'
import { fromBase64, toBase64 } from '../base/base64.js'
import { describeThrown } from '../base/thrown.js'
import { PetrelError } from './errors.js'
import { checkExact } from './exact-json.js'
import { LIMITS } from './limits.js'
import type { EncodedBody } from './messaging.js'
import { typeTagOf, writePlainJson } from './plain-json.js'
import { exceedsBytes } from './validate.js'

export function encodeBody(body: unknown): EncodedBody {
  const view = typeTagOf(body) === 'ArrayBuffer' ? new Uint8Array(body as ArrayBuffer) : body
  if (!ArrayBuffer.isView(view)) return { bytes: false, text: toJson(body, 'the body', LIMITS.bodyBytes) }
  if (view.byteLength > LIMITS.bodyBytes) throw tooLarge('the body', LIMITS.bodyBytes)
  return { bytes: true, text: toBase64(new Uint8Array(view.buffer, view.byteOffset, view.byteLength)) }
}

export function decodeBody({ bytes, text }: EncodedBody): unknown {
  return bytes ? fromBase64(text) : fromJson(text, 'the body')
}

export function toJson(value: unknown, subject: string, maxBytes: number): string {
  let text: string | undefined
  try {
    text = writePlainJson(value, maxBytes)
  } catch (error) {
    throw new PetrelError('INVALID', `${subject} cannot be written as JSON: ${messageOf(error)}`)
  }
  if (text === undefined || exceedsBytes(text, maxBytes)) throw tooLarge(subject, maxBytes)
  return text
}

/**
 * The cluster does not read bodies or states, so a client of another make may have stored anything. An HTTP caller may
 * have sent a number that JavaScript cannot hold, which is refused here so that no program gets it rounded.
 */
export function fromJson(text: string, subject: string): unknown {
  let value: unknown
  try {
    value = JSON.parse(text)
  } catch {
    throw new PetrelError('INVALID', `${subject} is not valid JSON`)
  }
  checkExact(text, subject, { keys: false, printedDoubles: true })
  return value
}

const tooLarge = (subject: string, bytes: number): PetrelError =>
  new PetrelError('LIMIT', `${subject} is larger than ${bytes} bytes`)

/**
 * Describes what a handler threw, for the cluster to store. Causes are included, since an error such as that of a
 * failed `fetch` has its reason only there.
 */
export const causeOf = (thrown: unknown): string =>
  describeThrown(thrown, { withCauses: true }).slice(0, LIMITS.causeLength)
