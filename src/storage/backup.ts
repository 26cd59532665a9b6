// The format of a backup file. A backup is lines of text: a header, a line for each record, and a trailer with the
// SHA-256 of everything before it.
import { createHash, hash } from 'node:crypto'
import type { SnapshotReader, StateRecord } from '../replica/interfaces.js'

export const BACKUP_FORMAT_VERSION = 1
export const BACKUP_MAGIC = '{"petrel":"backup",'

const CHUNK_BYTES = 128 * 1024
const NEWLINE = 0x0a

export interface BackupHeader {
  format: number
  cluster: string
  takenAt: string
  index: number
  stamp: number
  /** The hash of the state machine's records at `index`. */
  hash: string
}

/** Yields the text of a backup in chunks. The caller closes the reader. */
export async function* encodeBackup(cluster: string, reader: SnapshotReader): AsyncGenerator<string> {
  const { index, stamp, hash: stateHash } = reader.checkpoint
  const takenAt = new Date().toISOString()
  const header: BackupHeader = { format: BACKUP_FORMAT_VERSION, cluster, takenAt, index, stamp, hash: stateHash }
  const sum = createHash('sha256')
  let text = `${JSON.stringify({ petrel: 'backup', ...header })}\n`
  while (text !== '') {
    sum.update(text)
    yield text
    // A tab and a newline are safe separators, since keys and values are JSON, which escapes both.
    text = (await reader.next(CHUNK_BYTES)).map(([key, value]) => `${key}\t${value}\n`).join('')
  }
  yield trailerOf(sum.digest('hex'))
}

const trailerOf = (sha256: string): string => `${JSON.stringify({ sha256 })}\n`

/**
 * Verifies and parses a backup. An error's message is the end of a sentence, before which the caller puts the file's
 * name.
 */
export function decodeBackup(bytes: Buffer): { header: BackupHeader; records: StateRecord[] } {
  if (bytes.toString('latin1', 0, BACKUP_MAGIC.length) !== BACKUP_MAGIC) throw new Error('is not a Petrel backup')
  const end = bytes.lastIndexOf(NEWLINE, -2) + 1
  if (bytes.toString('latin1', end) !== trailerOf(hash('sha256', bytes.subarray(0, end)))) {
    throw new Error('is damaged or cut short: it fails its checksum')
  }
  let at = 0
  const nextLine = (): string => bytes.toString('utf8', at, (at = bytes.indexOf(NEWLINE, at) + 1) - 1)
  const header = JSON.parse(nextLine()) as BackupHeader
  if (header.format !== BACKUP_FORMAT_VERSION) {
    throw new Error(`has format ${header.format}, and this version reads format ${BACKUP_FORMAT_VERSION}`)
  }
  const records: StateRecord[] = []
  while (at < end) records.push(nextLine().split('\t') as StateRecord)
  return { header, records }
}
