import { crc32 } from 'node:zlib'
import { CorruptionError } from '../base/corruption.js'
import { decodeWithPayloads, encodeWithPayloads } from '../base/payloads.js'
import type { Entry } from '../raft/types.js'
import type { PlainFile } from './backend.js'

export const WAL_BYTES = 1024 * 1024

/** A record's header is a CRC-32 of the rest of the record, and then the length of its text, in four bytes each. */
const HEADER_BYTES = 8

/** The text of every record begins with this, which lets recovery find records beyond a damaged one. */
const RECORD_PREFIX = '{"writes":'

interface Stored {
  writes: number
  entries: (Omit<Entry, 'data'> & { data: number })[]
}

function encode(writes: number, entries: Entry[]): Buffer {
  const text = encodeWithPayloads((attach): Stored => ({
    writes,
    entries: entries.map((entry) => ({ ...entry, data: attach(entry.data) })),
  }))
  const record = Buffer.allocUnsafe(HEADER_BYTES + Buffer.byteLength(text))
  record.writeUInt32BE(record.write(text, HEADER_BYTES), 4)
  record.writeUInt32BE(crc32(record.subarray(4)))
  return record
}

/**
 * Decodes the record at the start of the bytes. Returns undefined if that record is incomplete or fails its checksum.
 */
function decode(bytes: Buffer): { writes: number; entries: Entry[]; size: number } | undefined {
  if (bytes.length < HEADER_BYTES) return undefined
  const size = HEADER_BYTES + bytes.readUInt32BE(4)
  if (size > bytes.length || crc32(bytes.subarray(4, size)) !== bytes.readUInt32BE()) return undefined
  const { value, detach } = decodeWithPayloads(bytes.toString('utf8', HEADER_BYTES, size))
  const { writes, entries } = value as Stored
  return { writes, size, entries: entries.map((entry) => ({ ...entry, data: detach(entry.data) })) }
}

/**
 * Returns the entries of each write in the WAL that the database lacks. `after` is the number of the database's last
 * write. Reading stops at a torn record, or at a record from before the last rewind, which has a lower number.
 */
export function writesIn(bytes: Buffer, after: number): Entry[][] {
  const writes: Entry[][] = []
  for (let record = decode(bytes); record?.writes === after + writes.length + 1; record = decode(bytes)) {
    writes.push(record.entries)
    bytes = bytes.subarray(record.size)
  }
  checkNoneBeyond(bytes, after + writes.length)
  return writes
}

/**
 * Tells damage from a torn write, by looking for a later record beyond the point where reading stopped:
 * 1. Writes 7 and 8 are appended, synced and acknowledged.
 * 2. The disk damages record 7, and a power cut loses the head copy's unsynced note of both writes.
 * 3. Recovery stops at record 7, which looks like a write that was torn before it was acknowledged.
 * A write begins only after the one before it is synced, so finding record 8 intact proves that record 7 was complete.
 */
function checkNoneBeyond(bytes: Buffer, last: number): void {
  for (let at = bytes.indexOf(RECORD_PREFIX, HEADER_BYTES); at !== -1; at = bytes.indexOf(RECORD_PREFIX, at + 1)) {
    const later = decode(bytes.subarray(at - HEADER_BYTES))?.writes ?? 0
    if (later > last)
      throw new CorruptionError(`the log breaks off after write ${last}, and the journal has write ${later}`)
  }
}

/**
 * The write-ahead log (WAL), which is the file `journal`. It holds the latest appends until LevelDB takes them all in
 * one batch. The file never changes its size, so a sync need not wait for the file system's own journal, as each of
 * LevelDB's syncs does.
 */
export class Wal {
  private offset = 0

  /** Appending starts at the beginning of the file, so the database must already have every record in it. */
  constructor(
    readonly file: PlainFile,
    private readonly capacity: number,
  ) {}

  static async create(file: PlainFile, capacity: number): Promise<void> {
    file.write(Buffer.alloc(capacity), 0)
    await file.sync()
  }

  /** Appends one write's entries, and returns false if they do not fit. The caller syncs the file. */
  append(writes: number, entries: Entry[]): boolean {
    const record = encode(writes, entries)
    if (this.offset + record.length > this.capacity) return false
    this.file.write(record, this.offset)
    this.offset += record.length
    return true
  }

  /**
   * Makes the next append overwrite the start of the file. The database must first have synced all that was appended.
   */
  rewind(): void {
    this.offset = 0
  }
}
