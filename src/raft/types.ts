/** A member id is bound to one data folder and never reused. */
export type MemberId = number

export interface Member {
  id: MemberId
  name: string
  /** The libp2p peer id by which the others admit it. */
  key: string
  peer: string
  endpoint: string
  /** Shows a node that has not yet heard of this member that leaders admitted it. Founders have none. */
  introductions?: string[]
  /** It is a learner on its way out, and not on its way to a vote. */
  leaving?: true
}

/** Members outside both lists are learners. While `outgoing` is not empty, decisions need a majority of each list. */
export interface Membership {
  members: Member[]
  voters: MemberId[]
  outgoing: MemberId[]
  /** Rises by one with each change. */
  revision: number
  /** The highest id that any member has had. */
  lastId: MemberId
}

export interface Position {
  index: number
  term: number
  /** Log time in milliseconds. It never runs faster than real time. */
  stamp: number
}

export interface Entry extends Position {
  /** Empty for a no-op or a tick. */
  data: string
  membership?: Membership
}

/** Everything that Raft needs to know of a log prefix once its entries are gone. */
export interface Prefix extends Position {
  membership: Membership
}

export interface HardState {
  term: number
  vote: MemberId | null
}

export interface Append {
  type: 'append'
  term: number
  prevIndex: number
  prevTerm: number
  entries: Entry[]
  commit: number
  /** Present on heartbeats and probes, which demand a reply that echoes it. */
  round?: number
  /** A majority will go on answering if the receiver stands still while it syncs these entries. */
  mayBlock?: true
}

export interface Ack {
  type: 'ack'
  term: number
  /** The sender's log matches the leader's through here, and is synced. */
  index: number
  round: number
  /** Nobody waits on the sender, so news of a commit needs no message of its own. */
  unattended?: true
}

export interface Reject {
  type: 'reject'
  term: number
  prevIndex: number
  hintIndex: number
  hintTerm: number
  round: number
}

export type Ballot = 'pre' | 'real' | 'transfer'

export interface VoteRequest {
  type: 'vote'
  term: number
  ballot: Ballot
  lastIndex: number
  lastTerm: number
}

export interface VoteReply {
  type: 'vote-reply'
  term: number
  pre: boolean
  granted: boolean
}

export type Message =
  | Append
  | Ack
  | Reject
  | VoteRequest
  | VoteReply
  | { type: 'timeout-now'; term: number }
  | { type: 'read'; term: number; id: string }
  | { type: 'read-reply'; term: number; id: string; index: number }

export interface Envelope {
  to: MemberId
  message: Message
}

/** A read may be served once the machine has applied `index`. */
export interface ConfirmedRead {
  id: string
  index: number
}

/** One atomic, synced write. Its entries replace every stored entry from the first one's index on. */
export interface LogWrite {
  hardState: HardState
  /** Replaces the whole stored log, before `entries` are added. */
  snapshot?: Prefix
  entries: Entry[]
}

export interface StoredLog {
  hardState: HardState
  base: Prefix
  entries: Entry[]
}

export interface RaftSettings {
  /** Silence for this long, and up to as long again, starts an election. */
  electionTimeoutMs: number
  /** How long entries may be kept from a follower that a majority does not need. */
  deferMs: number
  maxAppendBytes: number
  maxAppendsInFlight: number
  maxBytesInFlight: number
  /** A leader refuses proposals while this much is uncommitted or unsynced. */
  maxBacklogBytes: number
}

export const DEFAULT_RAFT_SETTINGS: RaftSettings = {
  electionTimeoutMs: 300,
  deferMs: 5,
  maxAppendBytes: 256 * 1024,
  maxAppendsInFlight: 256,
  maxBytesInFlight: 2 * 1024 * 1024,
  maxBacklogBytes: 16 * 1024 * 1024,
}
