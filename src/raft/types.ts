// The log entries, messages and settings of Raft. Field names are stored and sent to peers, so they must not change.

/** A member id is bound to one data folder and never reused. */
export type MemberId = number

export interface Member {
  id: MemberId
  name: string
  /** The libp2p peer id with which the member proves its identity to the others. */
  key: string
  /** The address, as host:port, at which the other members reach this one. */
  peer: string
  /** The address, as host:port, at which clients reach this member. */
  endpoint: string
  /**
   * The membership proof: a chain of leaders' signatures that convinces a node which has not yet heard of this member.
   * The cluster's initial members have none.
   */
  introductions?: string[]
  /** Set on a learner that is being removed, so that the leader does not promote it. */
  leaving?: true
}

/**
 * The cluster's configuration. Members that are in neither `voters` nor `outgoing` are learners. During joint consensus
 * (Raft paper §6), `outgoing` holds the old voters, and each decision needs a majority of both lists.
 */
export interface Membership {
  members: Member[]
  voters: MemberId[]
  outgoing: MemberId[]
  /** The revision rises by one with each membership entry. */
  revision: number
  /** The highest id that any member has had. */
  lastId: MemberId
}

export interface LogId {
  index: number
  term: number
  /** The entry's log time in milliseconds. Log time never runs faster than real time. */
  stamp: number
}

export interface Entry extends LogId {
  /** The encoded commands. The text is empty in a no-op, a tick and most membership entries. */
  data: string
  membership?: Membership
}

/**
 * What Raft keeps of the entries that a snapshot replaces: the id of the last one, and the membership at that point
 * (Raft paper §7).
 */
export interface SnapshotMeta extends LogId {
  membership: Membership
}

/** The state that must be synced before a node's messages may depend on it (thesis §3.8). */
export interface HardState {
  term: number
  vote: MemberId | null
}

/** The AppendEntries request (Raft paper §5.3), which also serves as the heartbeat. */
export interface Append {
  type: 'append'
  term: number
  prevIndex: number
  prevTerm: number
  entries: Entry[]
  commit: number
  /** The heartbeat round. Only heartbeats and probes carry it, and the follower must reply and echo it. */
  round?: number
  /** The follower may sync these entries on its main thread, because a majority will go on answering meanwhile. */
  mayBlock?: true
}

export interface Ack {
  type: 'ack'
  term: number
  /** The highest index that the sender has synced and that matches the leader's log. */
  index: number
  round: number
  /** The sender has no clients, so the leader need not send it a separate message for each commit. */
  unattended?: true
}

/** The reply to an append whose `prevIndex` did not match. The hint names the last entry that still might. */
export interface Reject {
  type: 'reject'
  term: number
  prevIndex: number
  hintIndex: number
  hintTerm: number
  round: number
}

/**
 * The kind of election. `pre` is a pre-vote (thesis §9.6). `transfer` is a real election that the leader has asked for,
 * so voters take part although they have just heard from that leader (thesis §4.2.3).
 */
export type CampaignType = 'pre' | 'real' | 'transfer'

export interface VoteRequest {
  type: 'vote'
  term: number
  ballot: CampaignType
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

/** One atomic, synced write. Its entries replace every stored entry from the index of the first one onwards. */
export interface LogWrite {
  hardState: HardState
  /** A snapshot replaces the whole stored log, before `entries` are added. */
  snapshot?: SnapshotMeta
  entries: Entry[]
}

export interface StoredLog {
  hardState: HardState
  base: SnapshotMeta
  entries: Entry[]
}

export interface RaftSettings {
  /** A follower starts an election after a silence of between one and two times this length. */
  electionTimeoutMs: number
  /** How long the leader may hold entries back from a follower that no commit is waiting for. */
  deferMs: number
  maxAppendBytes: number
  maxAppendsInFlight: number
  maxBytesInFlight: number
  /** A leader refuses proposals while this many bytes of its log are uncommitted or unsynced. */
  maxBacklogBytes: number
}

export const DEFAULT_RAFT_SETTINGS: RaftSettings = {
  electionTimeoutMs: 300,
  deferMs: 20,
  maxAppendBytes: 256 * 1024,
  maxAppendsInFlight: 256,
  maxBytesInFlight: 2 * 1024 * 1024,
  maxBacklogBytes: 16 * 1024 * 1024,
}
