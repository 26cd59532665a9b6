import { assertDefined } from '../base/assert.js'
import { withChecksum, verifyChecksum } from '../base/checksum.js'
import type { Entry, HardState } from '../raft/types.js'
import type { Disk, DiskWrite, SnapshotReader, StateRecord } from '../replica/interfaces.js'
import type { Database, StorageBackend } from './backend.js'
import type { HeadCopy } from './head-copy.js'
import {
  type Manifest,
  MANIFEST_KEY,
  encodeEntry,
  entryKey,
  type Head,
  HEAD_KEY,
  rangeOf,
  statePrefixOf,
  STATES_PREFIX,
} from './layout.js'
import type { Wal } from './wal.js'

/** A batch of sealed records. */
export class Batch {
  private readonly chained: ReturnType<Database['batch']>

  constructor(db: Database) {
    this.chained = db.batch()
  }

  set(key: string, value: string | null): this {
    if (value === null) this.chained.del(key)
    else this.chained.put(key, withChecksum(key, value))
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
const MAX_WAL_ENTRIES = 1024

/** What recovery has found. `terms` holds the term at the log's base and of each entry after it. */
export interface DiskState {
  headCopy: HeadCopy
  wal: Wal
  head: Head
  manifest: Manifest
  terms: number[]
}

/** Plain appends go to the journal. Any other write is one LevelDB batch, which also takes over what the journal has. */
export class LevelDisk implements Disk {
  private readonly db: Database
  private readonly headCopy: HeadCopy
  private readonly wal: Wal
  private head: Head
  private manifest: Manifest
  private terms: number[]
  /** In the log, and not yet in a batch. */
  private unbatched: { entry: Entry; prevTerm: number }[] = []
  /** LevelDB reorders concurrent batches, so calls wait in line. A failure stays in the line and fails all after it. */
  private queueTail: Promise<unknown> | undefined
  private stagedPrefix: string | undefined

  constructor(
    private readonly backend: StorageBackend,
    state: DiskState,
  ) {
    this.db = backend.db
    this.headCopy = state.headCopy
    this.wal = state.wal
    this.head = state.head
    this.manifest = state.manifest
    this.terms = state.terms
  }

  write(write: DiskWrite): Promise<void> {
    return this.enqueue(async () => {
      const { head: before, manifest } = this
      await (this.append(write) ? this.wal.file.sync() : this.commit(write))
      // A forgotten vote could elect two leaders, so the witness is synced before the vote may be sent.
      if (before.term !== this.head.term || before.vote !== this.head.vote) await this.headCopy.writeAndSync(this.head)
      else this.headCopy.write(this.head)
      if (write.install) await this.db.clear(rangeOf(manifest.statePrefix))
    })
  }

  writeNow(write: DiskWrite): boolean {
    const { file } = this.wal
    if (this.queueTail || !file.isQuick() || !this.append(write)) return false
    file.syncNow()
    this.headCopy.write(this.head)
    return true
  }

  stage(records: StateRecord[], fresh: boolean): Promise<void> {
    return this.enqueue(async () => {
      if (fresh && this.stagedPrefix) await this.db.clear(rangeOf(this.stagedPrefix))
      // Clearing is not synced, so a prefix is never used twice.
      if (fresh) this.stagedPrefix = statePrefixOf(this.backend.newName())
      const prefix = assertDefined(this.stagedPrefix, 'a staged snapshot')
      const batch = new Batch(this.db)
      for (const [key, value] of records) batch.set(prefix + key, value)
      await this.store(batch)
    })
  }

  openSnapshot(): Promise<SnapshotReader> {
    return this.enqueue(() => Promise.resolve().then(() => readState(this.db, this.manifest)))
  }

  async compact(): Promise<void> {
    // Beside the line and not in it: a large state takes longer to rewrite than an append may wait.
    await this.queueTail
    await this.db.compactRange(entryKey(0), rangeOf(STATES_PREFIX).lt)
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.queueTail])
    await Promise.all([this.db.close(), this.headCopy.close(), this.wal.file.close()])
  }

  /** With nothing ahead, the work begins before this returns, so the disk syncs while the node goes on with its turn. */
  private enqueue<T>(work: () => Promise<T>): Promise<T> {
    const result = this.queueTail ? this.queueTail.then(work) : work()
    this.queueTail = result
    result.then(
      () => this.queueTail === result && (this.queueTail = undefined),
      () => undefined,
    )
    return result
  }

  /** False unless the write is a plain append for which the journal has room. */
  private append({ hardState, install, entries, checkpoint }: DiskWrite): boolean {
    const { term, vote, lastIndex, writes } = this.head
    const changesMore = install ?? checkpoint ?? (hardState.term !== term || hardState.vote !== vote)
    if (changesMore || entries[0]?.index !== lastIndex + 1) return false
    if (this.unbatched.length + entries.length > MAX_WAL_ENTRIES) return false
    if (!this.wal.append(writes + 1, entries)) return false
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
      deleteEntries(this.manifest.base.index, this.lastIndex)
      const { index, term, stamp, membership } = install
      const statePrefix = assertDefined(this.stagedPrefix, 'a staged snapshot')
      this.manifest = { checkpoint: install, base: { index, term, stamp, membership }, statePrefix }
      this.stagedPrefix = undefined
      this.terms = [term]
    }
    if (entries[0]) {
      deleteEntries(entries[0].index + entries.length - 1, this.lastIndex)
      this.terms.length = entries[0].index - this.manifest.base.index
      this.extend(entries)
      putEntries()
    }
    if (checkpoint) {
      const { statePrefix, base } = this.manifest
      for (let after = base.index; after < checkpoint.base.index; after += ROWS_PER_STEP) {
        await this.backend.pause()
        deleteEntries(after, Math.min(after + ROWS_PER_STEP, checkpoint.base.index))
      }
      for (const [at, [key, value]] of checkpoint.changes.entries()) {
        if (at % ROWS_PER_STEP === 0) await this.backend.pause()
        batch.set(statePrefix + key, value)
      }
      this.terms.splice(0, checkpoint.base.index - base.index)
      this.manifest = { checkpoint: checkpoint.at, base: checkpoint.base, statePrefix }
    }
    if (install || checkpoint) batch.set(MANIFEST_KEY, JSON.stringify(this.manifest))
    this.moveHead(hardState)
    await this.store(batch.set(HEAD_KEY, JSON.stringify(this.head)))
    this.wal.rewind()
  }

  /** The batch must be durable before it is acknowledged, before the witness notes it, and before the journal is reused. */
  private async store(batch: Batch): Promise<void> {
    await batch.commit()
    if (this.backend.flushDriveCache) await this.backend.flushDriveCache()
  }

  private get lastIndex(): number {
    return this.manifest.base.index + this.terms.length - 1
  }

  private get lastTerm(): number {
    return assertDefined(this.terms.at(-1), 'the last term')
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
export function readState(db: Database, { checkpoint, statePrefix }: Manifest): SnapshotReader {
  const iterator = db.iterator({ ...rangeOf(statePrefix), highWaterMarkBytes: READ_BYTES })
  let reading: Promise<unknown> = Promise.resolve()
  const read = async (maxBytes: number): Promise<StateRecord[]> => {
    const records: StateRecord[] = []
    for (let bytes = 0; bytes < maxBytes;) {
      const rows = await iterator.nextv(Math.min(ROWS_PER_STEP, Math.ceil((maxBytes - bytes) / TYPICAL_ROW_BYTES)))
      if (rows.length === 0) break
      for (const [key, sealed] of rows) {
        records.push([key.slice(statePrefix.length), verifyChecksum(key, sealed)])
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
