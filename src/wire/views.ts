import type { Protocol } from './protocol.js'

export interface SessionSummary {
  name: string
  protocol: string
  participants: number
  holders: number
  waiters: number
}

export interface RequestView {
  action: string
  /** Null for a client that asked without enrolling. */
  participant: string | null
  label: string | null
  lease: number
}

export interface SessionView {
  name: string
  protocol: string
  /** The protocol as the session runs it, with its params filled in. */
  definition: Protocol
  /** False until every role has once reached its `min`. */
  started: boolean
  marking: Record<string, number>
  participants: { name: string; role: string | null }[]
  holders: (RequestView & { fence: number; parked: boolean })[]
  /** In the order in which they are considered. */
  waiters: (RequestView & { blockedBy: string })[]
}

export interface MemberView {
  id: string
  endpoint: string
  voter: boolean
}

export interface NodeStatus {
  id: string
  role: 'leader' | 'candidate' | 'follower' | 'learner'
  term: number
  applied: number
  stateHash: string
  members: MemberView[]
}
