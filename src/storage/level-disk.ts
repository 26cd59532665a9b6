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

/** A LevelDB batch that adds a checksum to each value. */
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

  /**
   * Writes the batch and syncs it. No batch goes unsynced, since after a crash LevelDB may keep a later write and lose
   * an earlier one that was not synced.
   */
  commit(): Promise<void> {
    return this.chained.write({ sync: true })
  }
}

/** Filling a batch blocks the event loop, so long work yields after this many rows. */
const ROWS_PER_STEP = 1024
const TYPICAL_ROW_BYTES = 256
/** The most bytes that one read from LevelDB's thread returns. The default of 16 KiB would need many more reads. */
const READ_BYTES = 512 * 1024
/** The WAL holds at most this many entries, so that the batch which moves them to the database stays small. */
const MAX_WAL_ENTRIES = 1024

/** The state that recovery hands to a `LevelDisk`. `terms` holds the term of the log's base, and then of each entry. */
export interface DiskState {
  headCopy: HeadCopy
  wal: Wal
  head: Head
  manifest: Manifest
  terms: number[]
}

/**
 * A member's durable storage: a LevelDB database, a write-ahead log (WAL) and a copy of the head.
 *
 * A plain append to the log takes the fast path:
 * 1. The entries are written to the WAL, and the WAL is synced.
 * 2. The head copy is written, but not synced.
 * 3. The write is acknowledged.
 *
 * Every other write (a new term or vote, a truncation, a checkpoint, a snapshot, or an append that does not fit):
 * 1. One LevelDB batch stores the entries that are only in the WAL, the write itself and the new head, and is synced.
 * 2. The WAL is rewound, since the database now has all that the WAL held.
 * 3. The head copy is written. It is synced only if the term or the vote has changed.
 * 4. If the write installed a snapshot, the replaced state is cleared, without a sync.
 * 5. The write is acknowledged.
 *
 * The head copy is always written after the data is durable, so a crash can leave it behind the data but never ahead.
 * Recovery relies on that: see head-copy.ts.
 */
export class LevelDisk implements Disk {
  private readonly db: Database
  private readonly headCopy: HeadCopy
  private readonly wal: Wal
  private head: Head
  private manifest: Manifest
  private terms: number[]
  /** The entries that belong to the log but are not yet in a LevelDB batch. Between writes, only the WAL has them. */
  private unbatched: { entry: Entry; prevTerm: number }[] = []
  /**
   * The last call in the queue. Calls run one at a time, because LevelDB may reorder concurrent batches. A call that
   * fails stays in the queue, so that every later call fails too.
   */
  private queueTail: Promise<unknown> | undefined
  /** The key prefix of the snapshot that is being received. */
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
      // The head copy is synced before a new term or vote is acknowledged. Otherwise:
      // 1. The node stores its vote for A in LevelDB, and sends the vote.
      // 2. A power cut loses the unsynced head copy, and damage makes LevelDB drop its last batch.
      // 3. The node restarts with no sign of the loss, and votes for B in the same term. Both A and B can win.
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
      // Each snapshot gets a new prefix. Clearing is not synced, so with a reused prefix a crash could bring the
      // records of an abandoned snapshot back among those of the installed one.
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
    // The compaction waits for earlier calls but does not join the queue, since rewriting a large state takes longer
    // than an append may wait.
    await this.queueTail
    await this.db.compactRange(entryKey(0), rangeOf(STATES_PREFIX).lt)
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.queueTail])
    await Promise.all([this.db.close(), this.headCopy.close(), this.wal.file.close()])
  }

  /**
   * Runs `work` after all earlier calls. If the queue is empty, the work begins before this method returns, so the disk
   * syncs while the node goes on with its turn.
   */
  private enqueue<T>(work: () => Promise<T>): Promise<T> {
    const result = this.queueTail ? this.queueTail.then(work) : work()
    this.queueTail = result
    result.then(
      () => this.queueTail === result && (this.queueTail = undefined),
      () => undefined,
    )
    return result
  }

  /**
   * Writes a plain append to the WAL, without syncing. Returns false, having done nothing, for any other write and when
   * the WAL is full.
   */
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

  /** Stores a write as one LevelDB batch, together with the entries that are only in the WAL. */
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

  /**
   * Makes a batch durable, which it must be before the write is acknowledged or noted in the head copy, and before the
   * WAL is reused. Otherwise:
   * 1. The batch has reached only the drive's cache, and the next append overwrites the start of the WAL.
   * 2. A power cut loses the batch.
   * 3. Acknowledged entries are then in neither the database nor the WAL.
   */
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

/** Opens a reader of the state as it is now. Later writes do not affect what the reader returns. */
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
    // A snapshot transfer may be abandoned in the middle of a chunk. Closing waits for that read, because reading from
    // a closed iterator fails, and the node would take the error for a disk failure.
    close: () => reading.then(() => iterator.close()),
  }
}
