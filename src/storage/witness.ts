import { DamageError } from '../base/damage.js'
import type { Head } from './layout.js'
import type { PlainFile } from './media.js'
import { isIntact, seal, unseal } from '../base/seal.js'

/** A page each, so that tearing one slot leaves the other whole. */
export const SLOT_BYTES = 4096
const KEY = 'witness'

const encode = (head: Head): Buffer => Buffer.from(`${seal(KEY, JSON.stringify(head))}\n`)

/** What each slot of a witness file holds, if it is whole. */
export function headsIn(bytes: Buffer): (Head | undefined)[] {
  return [0, 1].map((slot) => {
    const [line = ''] = bytes.toString('latin1', slot * SLOT_BYTES, (slot + 1) * SLOT_BYTES).split('\n')
    return isIntact(KEY, line) ? (JSON.parse(unseal(KEY, line)) as Head) : undefined
  })
}

/**
 * A copy of the log's head, written just after each write. In LevelDB and in the journal a damaged tail looks like a
 * torn one and is dropped, and being behind the witness is the only sign of the difference.
 */
export class Witness {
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
  static async open(file: PlainFile, head: Head): Promise<Witness> {
    try {
      const writes = headsIn(await file.read()).map((copy) => copy?.writes ?? -1)
      const latest = Math.max(...writes)
      if (latest < 0) throw new DamageError('the witness file fails its checksum')
      if (latest > head.writes) {
        throw new DamageError(`the log has lost its last ${latest - head.writes} synced writes`)
      }
      // After a kill the latest slot may be in the page cache alone, and one power cut could then tear both.
      await file.sync()
      const witness = new Witness(file, 1 - writes.indexOf(latest))
      // The run may have ended between a vote's two writes, and this run may send that vote.
      if (latest < head.writes) await witness.record(head)
      return witness
    } catch (error) {
      await Promise.allSettled([file.close()])
      throw error
    }
  }

  /** Not synced. */
  note(head: Head): void {
    this.file.write(encode(head), this.spareSlot * SLOT_BYTES)
  }

  async record(head: Head): Promise<void> {
    this.note(head)
    await this.file.sync()
    this.spareSlot = 1 - this.spareSlot
  }

  close(): Promise<void> {
    return this.file.close()
  }
}
