import { decodeWithPayloads, encodeWithPayloads } from '../base/payloads.js'
import type { PeerMessage } from '../replica/interfaces.js'
import { checkShape } from './schemas.js'

/** Encodes messages as JSON. The data of log entries follows as raw payloads, so that it is not escaped again. */
export function encodeMessages(messages: PeerMessage[]): string {
  return encodeWithPayloads((attach) =>
    messages.map((message) =>
      message.type === 'append'
        ? { ...message, entries: message.entries.map((entry) => ({ ...entry, data: attach(entry.data) })) }
        : message,
    ),
  )
}

/** Decodes a frame. Throws unless every message is well formed, so that a frame is accepted whole or not at all. */
export function decodeMessages(text: string): PeerMessage[] {
  const { value, detach } = readJson(text)
  if (!Array.isArray(value)) throw new Error('a frame is not a list of messages')
  for (const message of value as unknown[]) {
    restoreData(message, detach)
    checkShape(message)
    if (message.type === 'append' && message.entries.some(({ index }, at) => index !== message.prevIndex + at + 1)) {
      throw new Error('the entries of an append are not consecutive')
    }
  }
  if (detach(1) !== '') throw new Error('a frame has more data than its entries')
  return value as PeerMessage[]
}

/** Parses the frame, and replaces the parser's error, which would quote clients' names into the node's log. */
function readJson(text: string): ReturnType<typeof decodeWithPayloads> {
  try {
    return decodeWithPayloads(text)
  } catch {
    throw new Error('a frame is not JSON')
  }
}

/** Puts the payloads back into an append's entries. The message is not validated yet: `checkShape` does that next. */
function restoreData(message: unknown, detach: (length: number) => string): void {
  const { type, entries } = (message ?? {}) as { type?: unknown; entries?: unknown }
  if (type !== 'append' || !Array.isArray(entries)) return
  for (const entry of entries as ({ data?: unknown } | null)[]) {
    const data = typeof entry?.data === 'number' ? detach(entry.data) : undefined
    if (!entry || data === undefined || data.length !== entry.data) throw new Error('an entry lacks its data')
    entry.data = data
  }
}
