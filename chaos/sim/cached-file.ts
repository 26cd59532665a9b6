import type { Fate } from './fate.js'

/** A simulated file whose writes stay in a page cache until they are synced. */
export class CachedFile {
  /** The contents that the file would have if the power failed now and every unsynced write were lost. */
  synced: Buffer = Buffer.alloc(0)
  /** The byte range of the latest write that reached the disk completely. */
  lastSynced = { start: 0, end: 0 }
  /** The unsynced writes by their offset, oldest first. */
  private readonly unsynced = new Map<number, Buffer>()

  /** The number of different offsets that have an unsynced write. */
  get unsyncedOffsets(): number {
    return this.unsynced.size
  }

  write(bytes: Buffer, offset: number): void {
    this.unsynced.delete(offset)
    this.unsynced.set(offset, bytes)
  }

  visible(): Buffer {
    let whole: Buffer = Buffer.from(this.synced)
    for (const [offset, bytes] of this.unsynced) whole = overwrite(whole, offset, bytes)
    return whole
  }

  /** Empties the page cache. `fateOf` decides whether each unsynced write is kept, torn or lost. */
  settle(fateOf: () => Fate): void {
    for (const [offset, bytes] of this.unsynced) {
      const fate = fateOf()
      if (fate === 'lost') continue
      this.synced = overwrite(this.synced, offset, fate === 'torn' ? bytes.subarray(0, bytes.length >> 1) : bytes)
      if (fate === 'kept') this.lastSynced = { start: offset, end: offset + bytes.length }
    }
    this.unsynced.clear()
  }

  flip(offset: number, bit: number): void {
    this.synced.writeUInt8(this.synced.readUInt8(offset) ^ (1 << bit), offset)
  }

  loseLastSynced(): void {
    this.synced.fill(0, this.lastSynced.start, this.lastSynced.end)
  }
}

function overwrite(whole: Buffer, offset: number, bytes: Buffer): Buffer {
  const end = offset + bytes.length
  const target = end > whole.length ? Buffer.concat([whole], end) : whole
  bytes.copy(target, offset)
  return target
}
