import type { Entry, HardState, MemberId, SnapshotMeta } from '../raft/types.js'
import type { Checkpoint } from '../replica/interfaces.js'
import type { KeyRange } from './backend.js'

export const DISK_FORMAT_VERSION = 4

export interface Identity {
  format: number
  cluster: string
  id: MemberId
  name: string
  /** The CRC-32 of the key file. */
  keyChecksum?: number
}

/** Part of every write to the database. Writes to the journal move it on too. */
export interface Head extends HardState {
  lastIndex: number
  lastTerm: number
  writes: number
}

/** Part of every write that moves the checkpoint. */
export interface Manifest {
  checkpoint: Checkpoint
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

export function entryKey(index: number): string {
  return `log/${String(index).padStart(16, '0')}`
}

/** Every key that begins with a prefix that ends in a slash. */
export function rangeOf(prefix: string): KeyRange {
  return { gte: prefix, lt: `${prefix.slice(0, -1)}0` }
}

/** The term of the entry before it chains the log, which exposes an overwrite that LevelDB has lost. */
export function encodeEntry({ data, ...header }: Entry, prevTerm: number): string {
  return `${JSON.stringify({ ...header, prevTerm })}\n${data}`
}

export function decodeEntry(text: string): { entry: Entry; prevTerm: number } {
  const split = text.indexOf('\n')
  const { prevTerm, ...header } = JSON.parse(text.slice(0, split)) as Omit<Entry, 'data'> & { prevTerm: number }
  return { entry: { ...header, data: text.slice(split + 1) }, prevTerm }
}
