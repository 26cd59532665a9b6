// The stored rows that channels and groups share.
import type { Addressing } from '../../api/channels.js'
import type { Body, MessageHeader } from '../../api/messaging.js'

/** It never changes, and is stored once however many queues hold it. */
export interface Message extends MessageHeader, Addressing, Body {
  /** Of the whole body, in characters. */
  length: number
  /** Set if the common part of the store was full when it came. */
  reserved?: ReserveCharge
}

export type MessageDraft = Omit<Message, 'id'>

/** On a message that was stored in a reserve: what it is charged, and to whom. The first account is the reserve's own. */
export interface ReserveCharge {
  bytes: number
  accounts: string[]
}

/** A message's place in one queue. It never changes: a move makes a new one. */
export interface QueueItem {
  queue: string
  /** No two items share one. That of a claim is its fence. */
  position: number
  id: number
  /** The log time at which it was offered. */
  since: number
  /** How many have failed. */
  attempts?: number
  /** A claim's position before it was made, which it has again if it is given back. */
  claimedFrom?: number
  /** What its receiver needs beside the message. */
  loop?: number
  copy?: { slot: number; state: string }
  /** Why it is parked. */
  cause?: string
  /** The size of a long cause that a handler gave. The memory estimate may not read the cause itself. */
  causeBytes?: number
  /** It is parked because a handler emitted it and no group matched its topic. */
  unmatched?: true
  /** Present if a handler wrote the `cause`, which the state hash then covers. */
  given?: true
}

export type Cause = Required<Pick<QueueItem, 'cause'>> & Pick<QueueItem, 'causeBytes' | 'given'>
