// The keys and records of a member's database, and the format in which they are stored:
//   meta/identity    the Identity, which is written once
//   meta/head        the Head
//   meta/anchor      the Manifest
//   log/INDEX        one entry of the Raft log
//   state/NAME/KEY   one record of the state machine, as of the last checkpoint
// Every value carries a checksum. Only the NAME that the manifest points to is live. Any other is a snapshot that is
// being received, or a state that has been replaced.
import type { Entry, HardState, MemberId, SnapshotMeta } from '../raft/types.js'
import type { Checkpoint } from '../replica/interfaces.js'
import type { KeyRange } from './backend.js'

export const DISK_FORMAT_VERSION = 4

/** Says which member of which cluster the data belongs to. */
export interface Identity {
  format: number
  cluster: string
  id: MemberId
  name: string
  /** The CRC-32 of the key file. */
  keyChecksum?: number
}

/**
 * The term, the vote and the end of the log. Every batch that changes any of these stores the head too. An append to
 * the WAL advances the head without storing it, and recovery works it out again from the WAL's records.
 */
export interface Head extends HardState {
  lastIndex: number
  lastTerm: number
  /** The number of writes since the member was created, to the WAL and to the database together. */
  writes: number
}

/**
 * Says where the stored state is and how far it reaches. Every batch that moves the checkpoint stores the manifest too.
 */
export interface Manifest {
  checkpoint: Checkpoint
  /** The last entry that has been deleted from the log. The stored log begins after it. */
  base: SnapshotMeta
  /** The key prefix of the live state records. */
  statePrefix: string
}

export const IDENTITY_KEY = 'meta/identity'
export const HEAD_KEY = 'meta/head'
export const MANIFEST_KEY = 'meta/anchor'
export const STATES_PREFIX = 'state/'

export function statePrefixOf(name: string): string {
  return `${STATES_PREFIX}${name}/`
}

/** The index is padded with zeros so that the keys sort in the order of the log. */
export function entryKey(index: number): string {
  return `log/${String(index).padStart(16, '0')}`
}

/** Returns the range of all keys with this prefix, which must end in a slash. `0` is the character after `/`. */
export function rangeOf(prefix: string): KeyRange {
  return { gte: prefix, lt: `${prefix.slice(0, -1)}0` }
}

/**
 * Each entry is stored with the term of the entry before it. If LevelDB loses the write that replaced an entry, the old
 * entry's term no longer matches its successor's `prevTerm`, and recovery notices.
 */
export function encodeEntry({ data, ...header }: Entry, prevTerm: number): string {
  return `${JSON.stringify({ ...header, prevTerm })}\n${data}`
}

export function decodeEntry(text: string): { entry: Entry; prevTerm: number } {
  const split = text.indexOf('\n')
  const { prevTerm, ...header } = JSON.parse(text.slice(0, split)) as Omit<Entry, 'data'> & { prevTerm: number }
  return { entry: { ...header, data: text.slice(split + 1) }, prevTerm }
}
