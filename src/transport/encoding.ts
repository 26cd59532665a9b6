import { readAttachments, withAttachments } from '../base/attachments.js'
import type { PeerMessage } from '../replica/ports.js'
import { checkShape } from './shapes.js'

/** A list of messages, with the data of their entries attached. */
export function encodeMessages(messages: PeerMessage[]): string {
  return withAttachments((attach) =>
    messages.map((message) =>
      message.type === 'append'
        ? { ...message, entries: message.entries.map((entry) => ({ ...entry, data: attach(entry.data) })) }
        : message,
    ),
  )
}

/** Throws unless every message is well formed, so that a frame is taken whole or not at all. */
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

/** JSON's own error would quote the frame, and so put clients' names in the log. */
function readJson(text: string): ReturnType<typeof readAttachments> {
  try {
    return readAttachments(text)
  } catch {
    throw new Error('a frame is not JSON')
  }
}

/** It runs before the shape is known, and leaves what it cannot read to `checkShape`. */
function restoreData(message: unknown, detach: (length: number) => string): void {
  const { type, entries } = (message ?? {}) as { type?: unknown; entries?: unknown }
  if (type !== 'append' || !Array.isArray(entries)) return
  for (const entry of entries as ({ data?: unknown } | null)[]) {
    const data = typeof entry?.data === 'number' ? detach(entry.data) : undefined
    if (!entry || data === undefined || data.length !== entry.data) throw new Error('an entry lacks its data')
    entry.data = data
  }
}
