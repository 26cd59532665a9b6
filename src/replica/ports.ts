import type { RecordChange, StateRecord } from '../machine/store.js'
import type { LogWrite, Member, MemberId, Message, Position, Prefix, StoredLog } from '../raft/types.js'
import type { MemberChange } from '../wire/admin.js'
import type { Failure } from '../wire/errors.js'

export type { RecordChange, StateRecord }

/** The stored records are the machine's state after the entry at `index`. */
export interface Checkpoint extends Prefix {
  hash: string
}

export interface DiskWrite extends Omit<LogWrite, 'snapshot'> {
  /** Makes the staged records the state, and empties the log, before the rest is written. */
  install?: Checkpoint
  /** Log entries through `base` are deleted. */
  checkpoint?: { at: Checkpoint; changes: RecordChange[]; base: Prefix }
}

export interface StoredState extends StoredLog {
  checkpoint: Checkpoint
  records: StateRecord[]
}

export interface SnapshotReader {
  checkpoint: Checkpoint
  /** About `maxBytes` of records, and none at the end. */
  next(maxBytes: number): Promise<StateRecord[]>
  close(): Promise<void>
}

/** Calls take effect in the order they were made. After one fails, the node must stop. */
export interface Disk {
  /** Atomic, and synced when it resolves. Each raises by one the count of writes that recovery returns. */
  write(write: DiskWrite): Promise<void>
  /** The same, done and synced before it returns. False if it has done nothing, since that might take long. */
  writeNow(write: DiskWrite): boolean
  /** Adds records beside the live state, for `install`. `fresh` first drops what was staged before. */
  stage(records: StateRecord[], fresh: boolean): Promise<void>
  /** Reads the last checkpoint, unaffected by later writes. */
  openSnapshot(): Promise<SnapshotReader>
  /** Frees the space of what earlier writes deleted. It changes nothing stored, and later calls do not wait for it. */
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
  /** How many writes the folder had synced since it was founded. */
  writes: number
}

/** What each end of a link tells the other in its greeting. */
export interface LinkReport {
  /** The latest mark that the sender has had from the receiver. */
  seen?: WriteMark
  /** The last entry that the sender knows to be committed. */
  committed: Position
  /** The newest cluster version that the sender can run. Without it, that is 1. */
  version?: number
}

/** A snapshot travels as numbered chunks, each sent when the last is acknowledged. An empty chunk ends it. */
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

/** Commands for the leader to propose, each already encoded as it will stand in the log. */
export interface Forward {
  type: 'forward'
  commands: string[]
}

/** Asks the leader for a change of members. Only a refusal is answered, since the sender sees the rest in its log. */
export interface Petition {
  type: 'petition'
  id: string
  change: MemberChange
  /** The id of the caller's token, which the leader checks. Absent for a caller who needs no token. */
  token?: string
}

export interface PetitionRefusal {
  type: 'petition-refusal'
  id: string
  error: Failure
}

/** The sender's state hash after the entry at `index`. */
export interface Digest {
  type: 'digest'
  index: number
  hash: string
}

/** `mark` is the sender's. Versions that do not detect rollbacks neither send nor read it. */
export type PeerMessage = (Message | SnapshotChunk | SnapshotAck | Forward | Petition | PetitionRefusal | Digest) & {
  mark?: WriteMark
}

export interface NetworkListener {
  received(from: MemberId, messages: PeerMessage[]): void
  /** What to put in the greeting to that member. */
  reportFor(peer: MemberId): LinkReport
  /** Called before any message of the link is delivered, with the report from the peer's greeting. */
  linkOpened(peer: MemberId, report?: LinkReport): void
  linkClosed(peer: MemberId): void
  /** A member has said that this node's removal is committed. */
  removed(): void
}

/** Messages may be lost, delayed, repeated or reordered. */
export interface Network {
  listen(listener: NetworkListener): void
  /**
   * The peers to dial and admit. Any other with an id up to `lastId` is told that it has been removed. One with a higher id
   * may have joined in entries that this node lacks, and is admitted on its introductions.
   */
  setMembers(members: Member[], lastId: MemberId): void
  /** The introductions for a newcomer that this node admits as leader. */
  introduce(newcomer: Pick<Member, 'id' | 'key'>): string[]
  send(to: MemberId, messages: PeerMessage[]): void
}

/** Carries best-effort messages between nodes, apart from Raft's. It drops what it cannot carry. */
export interface Relay {
  /** The listener throws on a text that it cannot read. */
  listen(listener: (text: string) => void): void
  /** To every other member. */
  broadcast(text: string): void
}

/** The part of pino's interface that a replica uses. */
export interface Logger {
  info(fields: object, message: string): void
  warn(fields: object, message: string): void
}
