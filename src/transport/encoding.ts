import { readAttachments, withAttachments } from '../base/attachments.js'
import type { PeerMessage } from '../replica/ports.js'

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

export function decodeMessages(text: string): PeerMessage[] {
  const { value, detach } = readAttachments(text)
  if (!Array.isArray(value)) throw new Error('a frame is not a list of messages')
  const messages = value as PeerMessage[]
  for (const message of messages) {
    if (message.type === 'append') for (const entry of message.entries) entry.data = detach(Number(entry.data))
  }
  return messages
}
