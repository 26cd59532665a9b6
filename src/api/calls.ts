// What a node puts in the log for an HTTP caller, who has no connection and numbers nothing.
import type { Failure } from './errors.js'
import type { OperationOf } from './operations.js'
import type { Reply } from './replies.js'
import type { Target } from './session-operations.js'
import type { LongOperation } from './shorthand.js'

/** Begins the client id of every HTTP caller. No WebSocket client's id has a colon. */
export const CALLER_PREFIX = 'http:'

/** The machine knows the enrolment from the lease and the name. */
export type NamedTarget =
  Extract<Target, { recipe: string }> | { session: string; action: string; participant?: string }

export type CallOperation =
  | Exclude<LongOperation, { type: 'request' | 'end' | 'leave' | 'retract' }>
  | { type: 'open'; ttl: number }
  | { type: 'close' }
  /** The timeout runs on log time, since the caller may not be there to withdraw the request. */
  | (Omit<OperationOf<'request'>, 'targets'> & { targets: NamedTarget[]; timeoutMs?: number })
  | { type: 'end'; fence: number; as: 'finish' | 'abort' }
  | { type: 'leave'; session: string; name: string }

/** Any number of copies of a call take effect once, because the first leaves a receipt. */
export interface Call {
  type: 'call'
  /** Echoed in the answer. */
  tag: string
  lease?: number
  /** Names the receipt. */
  id: string
  /** Of what the caller sent, so that a key cannot stand for two different calls. */
  digest: string
  /** The caller chose the key, and may repeat the call on any node. */
  keyed: boolean
  /** What the first node to take the call chose for it, and every later one must use too. */
  memo: string
  /** From this log time on it does nothing, so a copy that was held up cannot outlast the receipt. */
  before: number
  /** Named as in a batch, so that it waits in the leader's intake. */
  operations: [CallOperation]
}

export interface CallAnswer {
  reply: Reply
  /** Of the lease that it opened, or of the request that it made. */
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

/** Where an HTTP caller's request stands. */
export type RequestStatus = Extract<Reply, { status: 'granted' | 'failed' }> | { status: 'queued' }

export interface LeaseStatus {
  ttl: number
  recalls: { request: number; fence: number; error: Failure; gone: boolean }[]
  participants: { session: string; name: string; role: string | null }[]
}
