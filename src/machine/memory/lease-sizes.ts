// The estimated sizes of leases and of what the cluster remembers for their clients. `Sizing` has the rules.
import type { Reply } from '../../api/commands.js'
import { type Sizing, textBytes, ERROR_TEXT_BYTES } from './sizing.js'

/** The size of a lease with the ids of its client and its token, its address, and its entry in each index by lease. */
export const LEASE_BYTES = 1100

export function replyBytes(reply: Reply): number {
  if (reply.status === 'working') return 100 + 8 * reply.unwanted.length
  if ('spending' in reply) return 160
  const hasWording = reply.status === 'failed' || ('reason' in reply && reply.reason !== undefined)
  return hasWording ? 120 + ERROR_TEXT_BYTES : 64
}

function leaseBytes({ replies, name }: { replies: Reply[]; name?: string }): number {
  let bytes = LEASE_BYTES + textBytes(name)
  for (const reply of replies) bytes += replyBytes(reply)
  return bytes
}

export const LEASE_SIZING: Sizing<{ replies: Reply[]; name?: string }> = { kind: 'leases', bytesOf: leaseBytes }

export const RECALL_SIZING: Sizing<unknown> = { kind: 'requests', bytesOf: () => 200 + ERROR_TEXT_BYTES }

export const TRACKED_REQUEST_SIZING: Sizing<unknown> = { kind: 'requests', bytesOf: () => 400 }

/** `contentBytes` is the size of the answer that a receipt keeps. */
export function receiptSizing<Content>(
  contentBytes: (content: Content) => number,
): Sizing<{ id: string; content: Content; token?: string }> {
  return {
    kind: 'receipts',
    bytesOf: ({ id, content, token }) =>
      350 + textBytes(id) + contentBytes(content) + (token === undefined ? 0 : textBytes(token)),
  }
}
