import { present } from '../base/assert.js'
import type { Entry, HardState } from '../raft/types.js'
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
import type { Journal } from './journal.js'
import type { Database, Media } from './media.js'
import { seal, unseal } from '../base/seal.js'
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

  setEntry(entry: Entry, prevTerm: number): void {
    this.set(entryKey(entry.index), encodeEntry(entry, prevTerm))
  }

  /** Always synced: LevelDB may keep a later write and lose an earlier unsynced one. */
  commit(): Promise<void> {
    return this.chained.write({ sync: true })
  }
}

/** The node stands still while rows are put into a batch, so it takes a pause after this many. */
const ROWS_PER_STEP = 1024
const TYPICAL_ROW_BYTES = 256
/** The most that one trip to LevelDB's thread brings back. Its default is 16 KiB. */
const READ_BYTES = 512 * 1024
/** So that moving them to the database is a small batch too. */
const MOST_JOURNALLED_ENTRIES = 1024

/** What recovery has found. `terms` holds the term at the log's base and of each entry after it. */
export interface DiskState {
  witness: Witness
  journal: Journal
  head: Head
  anchor: Anchor
  terms: number[]
}

/** Plain appends go to the journal. Any other write is one LevelDB batch, which also takes over what the journal has. */
export class LevelDisk implements Disk {
  private readonly db: Database
  private readonly witness: Witness
  private readonly journal: Journal
  private head: Head
  private anchor: Anchor
  private terms: number[]
  /** In the log, and not yet in a batch. */
  private unbatched: { entry: Entry; prevTerm: number }[] = []
  /** LevelDB reorders concurrent batches, so calls wait in line. A failure stays in the line and fails all after it. */
  private line: Promise<unknown> | undefined
  private stagedPrefix: string | undefined

  constructor(
    private readonly media: Media,
    state: DiskState,
  ) {
    this.db = media.db
    this.witness = state.witness
    this.journal = state.journal
    this.head = state.head
    this.anchor = state.anchor
    this.terms = state.terms
  }

  write(write: DiskWrite): Promise<void> {
    return this.inLine(async () => {
      const { head: before, anchor } = this
      await (this.append(write) ? this.journal.file.sync() : this.commit(write))
      // A forgotten vote could elect two leaders, so the witness is synced before the vote may be sent.
      if (before.term !== this.head.term || before.vote !== this.head.vote) await this.witness.record(this.head)
      else this.witness.note(this.head)
      if (write.install) await this.db.clear(rangeOf(anchor.statePrefix))
    })
  }

  writeNow(write: DiskWrite): boolean {
    const { file } = this.journal
    if (this.line || !file.isQuick() || !this.append(write)) return false
    file.syncNow()
    this.witness.note(this.head)
    return true
  }

  stage(records: StateRecord[], fresh: boolean): Promise<void> {
    return this.inLine(async () => {
      if (fresh && this.stagedPrefix) await this.db.clear(rangeOf(this.stagedPrefix))
      // Clearing is not synced, so a prefix is never used twice.
      if (fresh) this.stagedPrefix = statePrefixOf(this.media.newName())
      const prefix = present(this.stagedPrefix, 'a staged snapshot')
      const batch = new Batch(this.db)
      for (const [key, value] of records) batch.set(prefix + key, value)
      await this.store(batch)
    })
  }

  openSnapshot(): Promise<SnapshotReader> {
    return this.inLine(() => Promise.resolve().then(() => readState(this.db, this.anchor)))
  }

  async compact(): Promise<void> {
    // Beside the line and not in it: a large state takes longer to rewrite than an append may wait.
    await this.line
    await this.db.compactRange(entryKey(0), rangeOf(STATES_PREFIX).lt)
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.line])
    await Promise.all([this.db.close(), this.witness.close(), this.journal.file.close()])
  }

  /** With nothing ahead, the work begins before this returns, so the disk syncs while the node goes on with its turn. */
  private inLine<T>(work: () => Promise<T>): Promise<T> {
    const result = this.line ? this.line.then(work) : work()
    this.line = result
    result.then(
      () => this.line === result && (this.line = undefined),
      () => undefined,
    )
    return result
  }

  /** False unless the write is a plain append for which the journal has room. */
  private append({ hardState, install, entries, checkpoint }: DiskWrite): boolean {
    const { term, vote, lastIndex, writes } = this.head
    const changesMore = install ?? checkpoint ?? (hardState.term !== term || hardState.vote !== vote)
    if (changesMore || entries[0]?.index !== lastIndex + 1) return false
    if (this.unbatched.length + entries.length > MOST_JOURNALLED_ENTRIES) return false
    if (!this.journal.append(writes + 1, entries)) return false
    this.extend(entries)
    this.moveHead(hardState)
    return true
  }

  private async commit({ hardState, install, entries, checkpoint }: DiskWrite): Promise<void> {
    const batch = new Batch(this.db)
    const putEntries = (): void => {
      for (const { entry, prevTerm } of this.unbatched.splice(0)) batch.setEntry(entry, prevTerm)
    }
    const deleteEntries = (after: number, through: number): void => {
      for (let index = after + 1; index <= through; index++) batch.set(entryKey(index), null)
    }
    putEntries()
    if (install) {
      deleteEntries(this.anchor.base.index, this.lastIndex)
      const { index, term, stamp, membership } = install
      const statePrefix = present(this.stagedPrefix, 'a staged snapshot')
      this.anchor = { checkpoint: install, base: { index, term, stamp, membership }, statePrefix }
      this.stagedPrefix = undefined
      this.terms = [term]
    }
    if (entries[0]) {
      deleteEntries(entries[0].index + entries.length - 1, this.lastIndex)
      this.terms.length = entries[0].index - this.anchor.base.index
      this.extend(entries)
      putEntries()
    }
    if (checkpoint) {
      const { statePrefix, base } = this.anchor
      for (let after = base.index; after < checkpoint.base.index; after += ROWS_PER_STEP) {
        await this.media.pause()
        deleteEntries(after, Math.min(after + ROWS_PER_STEP, checkpoint.base.index))
      }
      for (const [at, [key, value]] of checkpoint.changes.entries()) {
        if (at % ROWS_PER_STEP === 0) await this.media.pause()
        batch.set(statePrefix + key, value)
      }
      this.terms.splice(0, checkpoint.base.index - base.index)
      this.anchor = { checkpoint: checkpoint.at, base: checkpoint.base, statePrefix }
    }
    if (install || checkpoint) batch.set(ANCHOR_KEY, JSON.stringify(this.anchor))
    this.moveHead(hardState)
    await this.store(batch.set(HEAD_KEY, JSON.stringify(this.head)))
    this.journal.beginAgain()
  }

  /** The batch must be durable before it is acknowledged, before the witness notes it, and before the journal is reused. */
  private async store(batch: Batch): Promise<void> {
    await batch.commit()
    if (this.media.flushDriveCache) await this.media.flushDriveCache()
  }

  private get lastIndex(): number {
    return this.anchor.base.index + this.terms.length - 1
  }

  private get lastTerm(): number {
    return present(this.terms.at(-1), 'the last term')
  }

  private extend(entries: Entry[]): void {
    for (const entry of entries) {
      this.unbatched.push({ entry, prevTerm: this.lastTerm })
      this.terms.push(entry.term)
    }
  }

  private moveHead({ term, vote }: HardState): void {
    this.head = { term, vote, lastIndex: this.lastIndex, lastTerm: this.lastTerm, writes: this.head.writes + 1 }
  }
}

/** Reads the state as it is at this call, whatever is written later. */
export function readState(db: Database, { checkpoint, statePrefix }: Anchor): SnapshotReader {
  const iterator = db.iterator({ ...rangeOf(statePrefix), highWaterMarkBytes: READ_BYTES })
  let reading: Promise<unknown> = Promise.resolve()
  const read = async (maxBytes: number): Promise<StateRecord[]> => {
    const records: StateRecord[] = []
    for (let bytes = 0; bytes < maxBytes;) {
      const rows = await iterator.nextv(Math.min(ROWS_PER_STEP, Math.ceil((maxBytes - bytes) / TYPICAL_ROW_BYTES)))
      if (rows.length === 0) break
      for (const [key, sealed] of rows) {
        records.push([key.slice(statePrefix.length), unseal(key, sealed)])
        bytes += Math.max(TYPICAL_ROW_BYTES, key.length + sealed.length)
      }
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
