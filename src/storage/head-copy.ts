import { hasValidChecksum, withChecksum, verifyChecksum } from '../base/checksum.js'
import { CorruptionError } from '../base/corruption.js'
import type { PlainFile } from './backend.js'
import type { Head } from './layout.js'

/** A page each, so that tearing one slot leaves the other whole. */
export const SLOT_BYTES = 4096
const KEY = 'witness'

const encode = (head: Head): Buffer => Buffer.from(`${withChecksum(KEY, JSON.stringify(head))}\n`)

/** What each slot of a witness file holds, if it is whole. */
export function headsIn(bytes: Buffer): (Head | undefined)[] {
  return [0, 1].map((slot) => {
    const [line = ''] = bytes.toString('latin1', slot * SLOT_BYTES, (slot + 1) * SLOT_BYTES).split('\n')
    return hasValidChecksum(KEY, line) ? (JSON.parse(verifyChecksum(KEY, line)) as Head) : undefined
  })
}

/**
 * A copy of the log's head, written just after each write. In LevelDB and in the journal a damaged tail looks like a
 * torn one and is dropped, and being behind the witness is the only sign of the difference.
 */
export class HeadCopy {
  private constructor(
    private readonly file: PlainFile,
    /** The other slot keeps the last synced copy. */
    private spareSlot: number,
  ) {}

  static async create(file: PlainFile, head: Head): Promise<void> {
    const slot = Buffer.concat([encode(head)], SLOT_BYTES)
    file.write(Buffer.concat([slot, slot]), 0)
    await file.sync()
  }

  /** The witness owns the file from here on, and closes it if it cannot be used. */
  static async open(file: PlainFile, head: Head): Promise<HeadCopy> {
    try {
      const writes = headsIn(await file.read()).map((copy) => copy?.writes ?? -1)
      const latest = Math.max(...writes)
      if (latest < 0) throw new CorruptionError('the witness file fails its checksum')
      if (latest > head.writes) {
        throw new CorruptionError(`the log has lost its last ${latest - head.writes} synced writes`)
      }
      // After a kill the latest slot may be in the page cache alone, and one power cut could then tear both.
      await file.sync()
      const headCopy = new HeadCopy(file, 1 - writes.indexOf(latest))
      // The run may have ended between a vote's two writes, and this run may send that vote.
      if (latest < head.writes) await headCopy.writeAndSync(head)
      return headCopy
    } catch (error) {
      await Promise.allSettled([file.close()])
      throw error
    }
  }

  /** Not synced. */
  write(head: Head): void {
    this.file.write(encode(head), this.spareSlot * SLOT_BYTES)
  }

  async writeAndSync(head: Head): Promise<void> {
    this.write(head)
    await this.file.sync()
    this.spareSlot = 1 - this.spareSlot
  }

  close(): Promise<void> {
    return this.file.close()
  }
}
