// The interfaces through which a replica uses its disk and network, and the messages that replicas exchange. Production
// implements them in storage/ and transport/, and the simulator supplies its own network and disk backend.

import type { MemberChange } from '../api/admin.js'
import type { Failure } from '../api/errors.js'
import type { LogWrite, Member, MemberId, Message, LogId, SnapshotMeta, StoredLog } from '../raft/types.js'

/** A record of the machine's state, as its key and its encoded value. */
export type StateRecord = [key: string, value: string]
/** A record to write, or to delete if the value is null. */
export type RecordChange = [key: string, value: string | null]

/** Describes a checkpoint: the stored records are the machine's state after the entry at `index`. */
export interface Checkpoint extends SnapshotMeta {
  hash: string
}

export interface DiskWrite extends Omit<LogWrite, 'snapshot'> {
  /** Installs a snapshot before the rest is written: the staged records become the state, and the log is emptied. */
  install?: Checkpoint
  /** Saves the changed records, and deletes the log entries up to and including `base`. */
  checkpoint?: { at: Checkpoint; changes: RecordChange[]; base: SnapshotMeta }
}

export interface StoredState extends StoredLog {
  checkpoint: Checkpoint
  records: StateRecord[]
}

export interface SnapshotReader {
  checkpoint: Checkpoint
  /** Returns about `maxBytes` of records, or an empty list at the end. */
  next(maxBytes: number): Promise<StateRecord[]>
  close(): Promise<void>
}

/**
 * A member's durable storage. Calls take effect in the order in which they were made. If one fails, the node must stop.
 */
export interface Disk {
  /** Writes atomically, and resolves once synced. Each write adds one to the count of writes that recovery returns. */
  write(write: DiskWrite): Promise<void>
  /** Like `write`, but syncs before it returns. Returns false, having done nothing, if that might block for long. */
  writeNow(write: DiskWrite): boolean
  /** Stores a snapshot's records beside the live state, for `install`. `fresh` first drops what was staged before. */
  stage(records: StateRecord[], fresh: boolean): Promise<void>
  /** Opens a reader of the last checkpoint. Later writes do not affect what it reads. */
  openSnapshot(): Promise<SnapshotReader>
  /** Frees the space of what earlier writes deleted. The stored data stays the same, and later calls do not wait. */
  compact(): Promise<void>
}

/** The file that keeps the evidence for rollback detection. It is overwritten in place. */
export interface EvidenceFile {
  read(): Promise<Buffer>
  write(bytes: Buffer, offset: number): void
  sync(): Promise<void>
}

/** A point in the history of one member's data folder. */
export interface WriteMark {
  /** A random id for one start of the node. */
  incarnation: number
  /** How many writes the data folder had synced since it was created. */
  writes: number
}

/** What each end of a link tells the other in its handshake. */
export interface LinkReport {
  /** The latest mark that the sender has received from the receiver. */
  seen?: WriteMark
  /** The last entry that the sender knows to be committed. */
  committed: LogId
  /** The newest cluster version that the sender can run. The default is 1. */
  version?: number
}

/**
 * A part of a snapshot. Each chunk is sent when the previous one is acknowledged, and an empty chunk ends the transfer.
 */
export interface SnapshotChunk {
  type: 'snapshot-chunk'
  term: number
  transfer: number
  number: number
  checkpoint: Checkpoint
  records: StateRecord[]
}

export interface SnapshotAck {
  type: 'snapshot-ack'
  term: number
  transfer: number
  number: number
}

/** Commands that a follower passes to the leader to propose. Each is already encoded as it will appear in the log. */
export interface Forward {
  type: 'forward'
  commands: string[]
}

/**
 * Asks the leader for a membership change. Only a refusal gets a reply, since the sender sees success in its own log.
 */
export interface MembershipRequest {
  type: 'petition'
  id: string
  change: MemberChange
  /** The id of the caller's token, which the leader checks. It is absent if the caller needs no token. */
  token?: string
}

export interface MembershipRefusal {
  type: 'petition-refusal'
  id: string
  error: Failure
}

/** The sender's state hash after the entry at `index`. */
export interface StateHashReport {
  type: 'digest'
  index: number
  hash: string
}

/** A text from one node's client service to another's. The first release does not know this message. */
export interface Note {
  type: 'note'
  text: string
}

/** Any message between replicas. `mark` is the sender's write mark, which the first release neither sends nor reads. */
export type PeerMessage = (
  Message | SnapshotChunk | SnapshotAck | Forward | MembershipRequest | MembershipRefusal | StateHashReport | Note
) & {
  mark?: WriteMark
}

export interface NetworkListener {
  received(from: MemberId, messages: PeerMessage[]): void
  /** Returns the report to put in the handshake with that member. */
  reportFor(peer: MemberId): LinkReport
  /** Called before any message of the link is delivered, with the report from the peer's handshake. */
  linkOpened(peer: MemberId, report?: LinkReport): void
  linkClosed(peer: MemberId): void
  /** Called when another member says that this node's removal has been committed. */
  removed(): void
}

/** The links to the other members. Messages may be lost, delayed, repeated or reordered. */
export interface Network {
  listen(listener: NetworkListener): void
  /**
   * Sets the peers to dial and admit. Any other peer with an id up to `lastId` is told that it has been removed. A peer
   * with a higher id may have joined in entries that this node lacks, and is admitted if its membership proof is valid.
   */
  setMembers(members: Member[], lastId: MemberId): void
  /** Returns the membership proof for a new member that this node adds as leader. */
  signMembershipProof(newcomer: Pick<Member, 'id' | 'key'>): string[]
  send(to: MemberId, messages: PeerMessage[]): void
}

/** Carries best-effort messages between nodes, separately from Raft's. The relay drops what it cannot carry. */
export interface Relay {
  /** Sets the handler of incoming messages. The handler throws if it cannot parse a message. */
  listen(listener: (text: string) => void): void
  /** Sends a message to every other member. */
  broadcast(text: string): void
}

/** The part of pino's interface that a replica uses. */
export interface Logger {
  info(fields: object, message: string): void
  warn(fields: object, message: string): void
}
