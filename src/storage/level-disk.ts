import { present } from '../base/assert.js'
import type { Disk, DiskWrite, SnapshotReader, StateRecord } from '../replica/ports.js'
import {
  type Anchor,
  ANCHOR_KEY,
  encodeEntry,
  entryKey,
  type Head,
  HEAD_KEY,
  rangeOf,
  statePrefixOf,
  STATES_PREFIX,
} from './layout.js'
import type { Database } from './media.js'
import { seal, unseal } from './seal.js'
import type { Witness } from './witness.js'

/** A batch of sealed records. */
export class Batch {
  private readonly chained: ReturnType<Database['batch']>

  constructor(db: Database) {
    this.chained = db.batch()
  }

  set(key: string, value: string | null): this {
    if (value === null) this.chained.del(key)
    else this.chained.put(key, seal(key, value))
    return this
  }

  /** Always synced: LevelDB may keep a later write and lose an earlier unsynced one. */
  commit(): Promise<void> {
    return this.chained.write({ sync: true })
  }
}

export class LevelDisk implements Disk {
  /** LevelDB reorders concurrent batches, so calls wait in line. A failure stays in the line and fails all after it. */
  private line: Promise<unknown> = Promise.resolve()
  private stagedPrefix: string | undefined

  /** `terms` holds the term at the log's base and of each entry after it. */
  constructor(
    private readonly db: Database,
    private readonly witness: Witness,
    private head: Head,
    private anchor: Anchor,
    private terms: number[],
    private readonly newName: () => string,
  ) {}

  write(write: DiskWrite): Promise<void> {
    return this.inLine(async () => {
      const before = { ...this.head, statePrefix: this.anchor.statePrefix }
      await this.batchOf(write).commit()
      // A forgotten vote could elect two leaders, so the witness is synced before the vote may be sent.
      await this.witness.record(this.head, before.term !== this.head.term || before.vote !== this.head.vote)
      if (write.install) await this.db.clear(rangeOf(before.statePrefix))
    })
  }

  stage(records: StateRecord[], fresh: boolean): Promise<void> {
    return this.inLine(async () => {
      if (fresh && this.stagedPrefix) await this.db.clear(rangeOf(this.stagedPrefix))
      // Clearing is not synced, so a prefix is never used twice.
      if (fresh) this.stagedPrefix = statePrefixOf(this.newName())
      const prefix = present(this.stagedPrefix, 'a staged snapshot')
      const batch = new Batch(this.db)
      for (const [key, value] of records) batch.set(prefix + key, value)
      await batch.commit()
    })
  }

  openSnapshot(): Promise<SnapshotReader> {
    return this.inLine(() => Promise.resolve(readState(this.db, this.anchor)))
  }

  async compact(): Promise<void> {
    // Beside the line and not in it: a large state takes longer to rewrite than an append may wait.
    await this.line
    await this.db.compactRange(entryKey(0), rangeOf(STATES_PREFIX).lt)
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.line])
    await Promise.all([this.db.close(), this.witness.close()])
  }

  private inLine<T>(work: () => Promise<T>): Promise<T> {
    const result = this.line.then(work)
    this.line = result
    return result
  }

  private batchOf({ hardState, install, entries, checkpoint }: DiskWrite): Batch {
    const batch = new Batch(this.db)
    const deleteEntries = (after: number, through: number): void => {
      for (let index = after + 1; index <= through; index++) batch.set(entryKey(index), null)
    }
    let { lastIndex } = this.head
    if (install) {
      deleteEntries(this.anchor.base.index, lastIndex)
      const { index, term, stamp, membership } = install
      const statePrefix = present(this.stagedPrefix, 'a staged snapshot')
      this.anchor = { checkpoint: install, base: { index, term, stamp, membership }, statePrefix }
      this.stagedPrefix = undefined
      this.terms = [term]
      lastIndex = index
    }
    if (entries[0]) {
      deleteEntries(entries[0].index + entries.length - 1, lastIndex)
      this.terms.length = entries[0].index - this.anchor.base.index
      for (const entry of entries) {
        batch.set(entryKey(entry.index), encodeEntry(entry, present(this.terms.at(-1), 'the previous entry')))
        this.terms.push(entry.term)
        lastIndex = entry.index
      }
    }
    if (checkpoint) {
      const { statePrefix, base } = this.anchor
      for (const [key, value] of checkpoint.changes) batch.set(statePrefix + key, value)
      deleteEntries(base.index, checkpoint.base.index)
      this.terms.splice(0, checkpoint.base.index - base.index)
      this.anchor = { checkpoint: checkpoint.at, base: checkpoint.base, statePrefix }
    }
    if (install || checkpoint) batch.set(ANCHOR_KEY, JSON.stringify(this.anchor))
    const lastTerm = present(this.terms.at(-1), 'the last term')
    this.head = { ...hardState, lastIndex, lastTerm, writes: this.head.writes + 1 }
    return batch.set(HEAD_KEY, JSON.stringify(this.head))
  }
}

/** A LevelDB iterator reads from a snapshot taken when it is made. */
export function readState(db: Database, { checkpoint, statePrefix }: Anchor): SnapshotReader {
  const iterator = db.iterator(rangeOf(statePrefix))
  let reading: Promise<unknown> = Promise.resolve()
  const read = async (maxBytes: number): Promise<StateRecord[]> => {
    const records: StateRecord[] = []
    for (let bytes = 0; bytes < maxBytes;) {
      const [key, sealed] = (await iterator.next()) ?? []
      if (key === undefined) break
      const value = unseal(key, sealed)
      records.push([key.slice(statePrefix.length), value])
      bytes += key.length + value.length
    }
    return records
  }
  return {
    checkpoint,
    next: (maxBytes) => (reading = read(maxBytes)),
    // A transfer may be given up in the middle of a chunk, and reading a closed iterator would pass for a disk failure.
    close: () => reading.then(() => iterator.close()),
  }
}
