import { existsSync, writeSync } from 'node:fs'
import { type FileHandle, open, writeFile } from 'node:fs/promises'
import type { Head } from './layout.js'
import { DamageError, isIntact, seal, unseal } from './seal.js'

/** A page each, so that tearing one slot leaves the other whole. */
const SLOT_BYTES = 4096
const KEY = 'witness'

const encode = (head: Head): string => `${seal(KEY, JSON.stringify(head))}\n`

/**
 * A copy of the log's head, outside LevelDB and written just after it. LevelDB drops a damaged tail in silence,
 * and being behind its witness is the only sign that it has.
 */
export class Witness {
  private constructor(
    private readonly file: FileHandle,
    /** The other slot keeps the last synced copy. */
    private spareSlot: number,
  ) {}

  static async create(path: string, head: Head): Promise<void> {
    await writeFile(path, encode(head).padEnd(SLOT_BYTES).repeat(2), { flush: true })
  }

  static async open(path: string, head: Head): Promise<Witness> {
    if (!existsSync(path)) throw new DamageError('the witness file is missing')
    const file = await open(path, 'r+')
    const text = await file.readFile('latin1')
    const writes = [0, 1].map((slot) => {
      const [line = ''] = text.slice(slot * SLOT_BYTES, (slot + 1) * SLOT_BYTES).split('\n')
      return isIntact(KEY, line) ? (JSON.parse(unseal(KEY, line)) as Head).writes : -1
    })
    const latest = Math.max(...writes)
    if (latest >= 0 && latest <= head.writes) return new Witness(file, 1 - writes.indexOf(latest))
    await file.close()
    if (latest < 0) throw new DamageError('the witness file fails its checksum')
    throw new DamageError(`the database has lost its last ${latest - head.writes} synced writes`)
  }

  async record(head: Head, sync: boolean): Promise<void> {
    // Into the page cache: a trip through the thread pool would cost every append more than this does.
    writeSync(this.file.fd, encode(head), this.spareSlot * SLOT_BYTES)
    if (!sync) return
    await this.file.datasync()
    this.spareSlot = 1 - this.spareSlot
  }

  close(): Promise<void> {
    return this.file.close()
  }
}
