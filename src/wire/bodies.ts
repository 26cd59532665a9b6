import { messageOf } from '../base/assert.js'
import { fromBase64, toBase64 } from '../base/base64.js'
import { PetrelError } from './errors.js'
import { LIMITS } from './limits.js'
import type { Encoded } from './mail.js'
import { exceedsBytes } from './validate.js'

export function encodeBody(body: unknown): Encoded {
  const view = body instanceof ArrayBuffer ? new Uint8Array(body) : body
  if (!ArrayBuffer.isView(view)) return { bytes: false, text: toJson(body, 'the body', LIMITS.bodyBytes) }
  if (view.byteLength > LIMITS.bodyBytes) throw tooLarge('the body', LIMITS.bodyBytes)
  return { bytes: true, text: toBase64(new Uint8Array(view.buffer, view.byteOffset, view.byteLength)) }
}

export function decodeBody({ bytes, text }: Encoded): unknown {
  return bytes ? fromBase64(text) : fromJson(text, 'the body')
}

const LOSSY = new Set(['Map', 'Set', 'Promise', 'Blob', 'File', 'ArrayBuffer'].map((tag) => `[object ${tag}]`))

/** JSON would turn these into `{}`, null or a list of numbers without a word. */
function refuseLossy(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const given = this[key]
  if (typeof given === 'number' && !Number.isFinite(given)) throw new Error(`it holds ${given}`)
  if (typeof given !== 'object') return value
  if (ArrayBuffer.isView(given)) throw new Error('it holds bytes, which can only be a whole body')
  const tag = Object.prototype.toString.call(value)
  if (LOSSY.has(tag)) throw new Error(`it holds a ${tag.slice('[object '.length, -1)}`)
  return value
}

/** For JSON that someone else has written: reading it may have rounded a number, such as a 64-bit id. */
export function holdsRoundedNumber(value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER
  return typeof value === 'object' && value !== null && Object.values(value).some(holdsRoundedNumber)
}

export function toJson(value: unknown, subject: string, mostBytes: number): string {
  let text: string | undefined
  try {
    text = JSON.stringify(value, refuseLossy)
  } catch (error) {
    throw new PetrelError('INVALID', `${subject} cannot be written as JSON: ${messageOf(error)}`)
  }
  if (text === undefined)
    throw new PetrelError('INVALID', `${subject} cannot be written as JSON: it is ${typeof value}`)
  if (exceedsBytes(text, mostBytes)) throw tooLarge(subject, mostBytes)
  return text
}

/** The cluster does not read bodies or states, so a client of another make may have stored anything. */
export function fromJson(text: string, subject: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    throw new PetrelError('INVALID', `${subject} is not valid JSON`)
  }
}

const tooLarge = (subject: string, bytes: number): PetrelError =>
  new PetrelError('LIMIT', `${subject} is larger than ${bytes} bytes`)

/** What a handler threw, as the cluster stores it. */
export const causeOf = (thrown: unknown): string => describeThrown(thrown).slice(0, LIMITS.causeLength)

/** Anything can be thrown, and a failed `fetch` has its reason only in its own cause. */
function describeThrown(thrown: unknown, depth = 0): string {
  if (thrown instanceof Error)
    return thrown.message + (thrown.cause && depth < 4 ? `: ${describeThrown(thrown.cause, depth + 1)}` : '')
  try {
    return typeof thrown === 'string' ? thrown : (JSON.stringify(thrown) ?? typeof thrown)
  } catch {
    return 'something that cannot be written as JSON'
  }
}
