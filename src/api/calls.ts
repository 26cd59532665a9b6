// The commands that a node proposes for an HTTP caller, who has no lasting connection and no sequence numbers.
import type { Failure } from './errors.js'
import type { OperationOf } from './operations.js'
import type { Reply } from './replies.js'
import type { Target } from './session-operations.js'
import type { LongOperation } from './shorthand.js'

/**
 * The client id of every HTTP caller begins with this. No WebSocket client's id has a colon, so the two never collide.
 */
export const CALLER_PREFIX = 'http:'

/** An HTTP caller names a participant by its name alone, and the machine looks up the enrolment. */
export type NamedTarget =
  Extract<Target, { recipe: string }> | { session: string; action: string; participant?: string }

export type CallOperation =
  | Exclude<LongOperation, { type: 'request' | 'refresh' | 'end' | 'leave' | 'retract' }>
  | { type: 'open'; ttl: number; name?: string }
  | { type: 'close' }
  /** The timeout runs on log time, since the caller may not be there to withdraw the request. */
  | (Omit<OperationOf<'request'>, 'targets'> & { targets: NamedTarget[]; timeoutMs?: number })
  /** The fence keeps a delayed repeat from rolling back the fresh grant, under which work may have begun. */
  | (OperationOf<'refresh'> & { fence: number; timeoutMs?: number })
  | { type: 'end'; fence: number; as: 'finish' | 'abort'; charges?: OperationOf<'end'>['charges'] }
  | { type: 'leave'; session: string; name: string }

/** The content of an `Idempotency-Done` header. */
export interface DoneWith {
  /** The ids of receipts. */
  calls: string[]
  /** The sequence numbers of requests, under the call's lease, whose outcomes the caller has heard. */
  requests: number[]
}

/** One operation of an HTTP caller. However many copies reach the log, only the first runs, and it leaves a receipt. */
export interface Call {
  type: 'call'
  /** The answer repeats this tag, so that the node can match the answer to the waiting HTTP request. */
  tag: string
  lease?: number
  /** The key of the call's receipt. */
  id: string
  /** A digest of what the caller sent, so that one idempotency key cannot stand for two different calls. */
  digest: string
  /** True if the caller chose the idempotency key, and may therefore repeat the call on any node. */
  keyed: boolean
  /**
   * A value that the first node to take the call chose for it. The receipt returns it, so that a repeat uses the same.
   */
  memo: string
  /** From this log time on the call does nothing, so a delayed copy cannot run after its receipt has expired. */
  before: number
  /** What the caller will never ask about again. Cluster version 1 ignores this. */
  done?: DoneWith
  /** This field has the same name as in a batch, so that the leader's admission queue treats the two alike. */
  operations: [CallOperation]
}

export interface CallAnswer {
  reply: Reply
  /** The number of the lease that the call opened, or else the sequence number that its operation was given. */
  number: number
  memo: string
}

export type CallEvent =
  /** `retryable`: the call was refused for now and changed nothing, so a later attempt with its id runs afresh. */
  | { type: 'answered'; tag: string; answer: CallAnswer; replayed: boolean; retryable?: true }
  /** This copy did nothing and left no receipt. Only after `full` or `no-memory` could another copy still take effect. */
  | {
      type: 'declined'
      tag: string
      why: 'late' | 'full' | 'no-memory' | 'key-reused' | 'token-revoked' | 'lease-lost'
    }
  | { type: 'concluded'; lease: number; request: number }

/** The state of an HTTP caller's request. */
export type RequestStatus =
  | (Extract<Reply, { status: 'granted' }> & { waitedMs?: number })
  | Extract<Reply, { status: 'failed' }>
  | { status: 'queued' }

export interface LeaseStatus {
  ttl: number
  recalls: { request: number; fence: number; error: Failure; gone: boolean }[]
  participants: { session: string; name: string; role: string | null }[]
}
