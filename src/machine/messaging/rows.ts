// The stored rows that channels and groups share.
import type { Addressing } from '../../api/channels.js'
import type { Body, MessageHeader } from '../../api/messaging.js'

/** A stored message. A message never changes, and is stored once however many queues refer to it. */
export interface Message extends MessageHeader, Addressing, Body {
  /** The length of the whole body in characters, including its uploaded parts. */
  length: number
  /** Set if the common part of the store was full when the message arrived. `Quotas` explains the reserves. */
  reserved?: ReserveCharge
}

/** A message that has been checked, but has not been stored or given an id yet. */
export type MessageDraft = Omit<Message, 'id'>

/**
 * The bytes that a message in a reserve is charged, and the accounts that pay. The first account is the reserve's own.
 */
export interface ReserveCharge {
  bytes: number
  accounts: string[]
}

/** A message's place in one queue. An item never changes, so moving a message replaces its item with a new one. */
export interface QueueItem {
  queue: string
  /** A number from the counter of fences, which no other item has. The position of a claim is the claim's fence. */
  position: number
  /** The id of the message. */
  id: number
  /** The log time at which the message was offered. */
  since: number
  /** The number of attempts to handle the message that have failed. */
  attempts?: number
  /** Set on a claim: the position that the item had before, and has again if the claim ends without a result. */
  claimedFrom?: number
  /**
   * Set if a pipelined primary had claimed the message when it crashed or fell silent, which the message may have caused.
   * A suspect is claimed alone until it commits or is parked.
   */
  suspect?: true
  /** For a claim in a channel: the sequence number of the `listen` operation for which the claim was made. */
  loop?: number
  /** For a hot standby's copy: the slot that handled the message, and that slot's state before the message. */
  copy?: { slot: number; state: string }
  /** The reason why the message is parked. */
  cause?: string
  /** The size of a long cause that a handler gave. The memory estimate may not read the cause itself. */
  causeBytes?: number
  /** Set if the message is parked because a handler emitted it and no group matched its topic. */
  unmatched?: true
  /** Present if a handler wrote the `cause`, which the state hash then covers. */
  given?: true
}

export type Cause = Required<Pick<QueueItem, 'cause'>> & Pick<QueueItem, 'causeBytes' | 'given'>
