import { crc32 } from 'node:zlib'
import { CorruptionError } from '../base/corruption.js'
import { decodeWithPayloads, encodeWithPayloads } from '../base/payloads.js'
import type { Entry } from '../raft/types.js'
import type { PlainFile } from './backend.js'

export const WAL_BYTES = 1024 * 1024

/** A CRC-32 of all that follows it, and the length of the text. */
const HEADER_BYTES = 8

/** How the text of each record begins. */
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

/** Undefined unless a whole record begins the bytes. */
function decode(bytes: Buffer): { writes: number; entries: Entry[]; size: number } | undefined {
  if (bytes.length < HEADER_BYTES) return undefined
  const size = HEADER_BYTES + bytes.readUInt32BE(4)
  if (size > bytes.length || crc32(bytes.subarray(4, size)) !== bytes.readUInt32BE()) return undefined
  const { value, detach } = decodeWithPayloads(bytes.toString('utf8', HEADER_BYTES, size))
  const { writes, entries } = value as Stored
  return { writes, size, entries: entries.map((entry) => ({ ...entry, data: detach(entry.data) })) }
}

/**
 * The entries of each write that followed the database's last, which was number `after`. What lies beyond them is
 * torn, or is left from before the journal last began again and so has a lower number.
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
 * A write begins only when the one before is synced, so a whole record past a break shows that the break is no tear.
 * The witness may not know, since a power cut takes what it has not synced.
 */
function checkNoneBeyond(bytes: Buffer, last: number): void {
  for (let at = bytes.indexOf(RECORD_PREFIX, HEADER_BYTES); at !== -1; at = bytes.indexOf(RECORD_PREFIX, at + 1)) {
    const later = decode(bytes.subarray(at - HEADER_BYTES))?.writes ?? 0
    if (later > last)
      throw new CorruptionError(`the log breaks off after write ${last}, and the journal has write ${later}`)
  }
}

/**
 * Holds the latest appends until LevelDB takes them all in one batch. The file never changes its size, so a sync
 * need not wait for the file system's own journal, as each of LevelDB's does.
 */
export class Wal {
  private offset = 0

  /** The database must hold all that the file does. */
  constructor(
    readonly file: PlainFile,
    private readonly capacity: number,
  ) {}

  static async create(file: PlainFile, capacity: number): Promise<void> {
    file.write(Buffer.alloc(capacity), 0)
    await file.sync()
  }

  /** False if they do not fit. The caller syncs the file. */
  append(writes: number, entries: Entry[]): boolean {
    const record = encode(writes, entries)
    if (this.offset + record.length > this.capacity) return false
    this.file.write(record, this.offset)
    this.offset += record.length
    return true
  }

  /** Call it once the database has synced all that was appended. */
  rewind(): void {
    this.offset = 0
  }
}
