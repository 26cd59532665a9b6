import { hasValidChecksum, withChecksum, verifyChecksum } from '../base/checksum.js'
import { CorruptionError } from '../base/corruption.js'
import type { PlainFile } from './backend.js'
import type { Head } from './layout.js'

/** The file has two slots. Each fills a page, so that a torn write to one slot leaves the other intact. */
export const SLOT_BYTES = 4096
const KEY = 'witness'

const encode = (head: Head): Buffer => Buffer.from(`${withChecksum(KEY, JSON.stringify(head))}\n`)

/** Returns the head in each slot of the file, or undefined for a slot that fails its checksum. */
export function headsIn(bytes: Buffer): (Head | undefined)[] {
  return [0, 1].map((slot) => {
    const [line = ''] = bytes.toString('latin1', slot * SLOT_BYTES, (slot + 1) * SLOT_BYTES).split('\n')
    return hasValidChecksum(KEY, line) ? (JSON.parse(verifyChecksum(KEY, line)) as Head) : undefined
  })
}

/**
 * A copy of the head, in the file `witness`, which lets recovery detect that synced writes have been lost:
 * 1. A write is synced and acknowledged, and the head copy notes its number.
 * 2. The disk damages that write, at the end of LevelDB's log or of the WAL.
 * 3. At the next start the damaged write looks like one that a crash tore, and is silently dropped.
 * 4. The head copy is now ahead of the data, which a crash alone can never cause, so the node refuses to start.
 */
export class HeadCopy {
  private constructor(
    private readonly file: PlainFile,
    /**
     * The slot that writes go to. The other slot keeps the last synced copy, which a power cut therefore cannot tear.
     */
    private spareSlot: number,
  ) {}

  static async create(file: PlainFile, head: Head): Promise<void> {
    const slot = Buffer.concat([encode(head)], SLOT_BYTES)
    file.write(Buffer.concat([slot, slot]), 0)
    await file.sync()
  }

  /**
   * Checks the recovered head against the copy. The `HeadCopy` takes over the file, and closes it if the check fails.
   */
  static async open(file: PlainFile, head: Head): Promise<HeadCopy> {
    try {
      const writes = headsIn(await file.read()).map((copy) => copy?.writes ?? -1)
      const latest = Math.max(...writes)
      if (latest < 0) throw new CorruptionError('the witness file fails its checksum')
      if (latest > head.writes) {
        throw new CorruptionError(`the log has lost its last ${latest - head.writes} synced writes`)
      }
      // The file is synced before a slot is overwritten. Otherwise:
      // 1. The last run was killed, and its latest slot is only in the page cache.
      // 2. This run writes to the other slot, which held the last synced copy.
      // 3. A power cut tears both slots.
      await file.sync()
      const headCopy = new HeadCopy(file, 1 - writes.indexOf(latest))
      // The last run may have stored a vote in LevelDB and ended before it synced the head copy. This run may send that
      // vote, so the copy catches up first.
      if (latest < head.writes) await headCopy.writeAndSync(head)
      return headCopy
    } catch (error) {
      await Promise.allSettled([file.close()])
      throw error
    }
  }

  /** Writes the head without syncing it. */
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
