import { assertDefined } from '../../src/base/assert.js'
import { verifyChecksum } from '../../src/base/checksum.js'
import { compareText } from '../../src/base/collections.js'
import type { Database, KeyRange, StorageBackend } from '../../src/storage/backend.js'
import { type Head, HEAD_KEY } from '../../src/storage/layout.js'
import { CachedFile } from './cached-file.js'
import type { Fate } from './fate.js'
import { updateRows } from './rows.js'

type Changes = Map<string, string | null>

type FileName = Parameters<StorageBackend['openFile']>[0]

const emptyFiles = (): Record<FileName, CachedFile> => ({
  witness: new CachedFile(),
  journal: new CachedFile(),
  evidence: new CachedFile(),
})

export class SimIoError extends Error {}

/** Decides when and how the syncs of one process complete. */
export interface SyncPolicy {
  /** Returns whether the process is alive. The writes of a dead process are ignored. */
  alive(): boolean
  /** Calls `done` when the sync has finished. After an error, the data may or may not have reached the disk. */
  sync(done: (error?: SimIoError) => void): void
  /** Returns whether the next sync would succeed without taking any time. */
  isQuick?(): boolean
}

/**
 * The simulated backend under the real storage code: a key-value store and three files, all behind a page cache. A sync
 * of the store covers only its own batch, because LevelDB can keep a later batch and lose an earlier unsynced one.
 */
export class SimStorageBackend {
  private readonly rows = new Map<string, string>()
  private unsyncedRows: { changes: Changes; atomic: boolean }[] = []
  /** The values that the last synced batch replaced, which `loseLastBatch` restores. */
  private undo: Changes = new Map()
  private names = 0
  readonly files = emptyFiles()

  open(policy: SyncPolicy): StorageBackend {
    // Opening LevelDB moves its log into a synced table, so unsynced rows become durable here. Unsynced file writes do
    // not.
    for (const { changes } of this.unsyncedRows.splice(0)) updateRows(changes, this.rows)
    const synced = (land: () => void): Promise<void> =>
      new Promise((resolve, reject) => {
        if (policy.alive()) policy.sync((error) => (error ? reject(error) : resolve(land())))
      })
    const write = (changes: Changes, atomic: boolean): void => {
      if (policy.alive() && changes.size > 0) this.unsyncedRows.push({ changes, atomic })
    }
    const close = (): Promise<void> => Promise.resolve()
    const db: Database = {
      get: (key) => Promise.resolve(this.visibleRows().get(key)),
      batch: () => {
        const changes: Changes = new Map()
        return {
          put: (key, value) => changes.set(key, value),
          del: (key) => changes.set(key, null),
          write: ({ sync }) => {
            write(changes, true)
            return sync ? synced(() => this.syncRows(changes)) : Promise.resolve()
          },
        }
      },
      iterator: (range) => iterate(this.rowsIn(range)),
      clear: (range) => Promise.resolve(write(new Map(this.rowsIn(range).map(([key]) => [key, null])), false)),
      compactRange: () => Promise.resolve(),
      close,
    }
    return {
      db,
      openFile: (name) => {
        const file = this.files[name]
        return Promise.resolve({
          read: () => Promise.resolve(file.visible()),
          write: (bytes, offset) => void (policy.alive() && file.write(bytes, offset)),
          sync: () => synced(() => file.settle(() => 'kept')),
          isQuick: () => policy.alive() && policy.isQuick?.() === true,
          syncNow: () => file.settle(() => 'kept'),
          close,
        })
      },
      newName: () => `snapshot-${++this.names}`,
      pause: () => Promise.resolve(),
    }
  }

  /**
   * Decides the fate of every unsynced write. A torn batch is dropped completely, as LevelDB's checksum would ensure.
   */
  cutPower(fateOf: () => Fate): void {
    for (const { changes, atomic } of this.unsyncedRows.splice(0)) {
      const fate = fateOf()
      if (fate === 'kept') updateRows(changes, this.rows)
      else if (fate === 'torn' && !atomic) updateRows([...changes].slice(0, changes.size >> 1), this.rows)
    }
    for (const file of Object.values(this.files)) file.settle(fateOf)
  }

  /** The head that a restart would find in the store after a power cut. Reading it throws if it is damaged. */
  get syncedHead(): Head {
    return JSON.parse(verifyChecksum(HEAD_KEY, this.rows.get(HEAD_KEY))) as Head
  }

  get keys(): string[] {
    return [...this.rows.keys()]
  }

  /** Flips one bit of a row's value. `share` is the position in the value, as a fraction of its length. */
  flipRow(key: string, share: number, bit: number): void {
    const value = assertDefined(this.rows.get(key), 'the row')
    const at = Math.floor(share * value.length)
    this.rows.set(
      key,
      value.slice(0, at) + String.fromCharCode(value.charCodeAt(at) ^ (1 << bit)) + value.slice(at + 1),
    )
  }

  loseRow(key: string): void {
    this.rows.delete(key)
  }

  /** Undoes the last synced batch and all later writes, as when LevelDB drops the damaged end of its log. */
  loseLastBatch(): void {
    this.unsyncedRows = []
    updateRows(this.undo, this.rows)
  }

  wipe(): void {
    this.unsyncedRows = []
    this.rows.clear()
    Object.assign(this.files, emptyFiles())
  }

  /** Returns what a copy of the data folder would hold, which includes everything in the page cache. */
  copy(): SimStorageBackend {
    const copy = new SimStorageBackend()
    copy.replaceWith(this)
    return copy
  }

  replaceWith(source: SimStorageBackend): void {
    this.wipe()
    updateRows(source.visibleRows(), this.rows)
    for (const name of Object.keys(this.files) as FileName[]) this.files[name].synced = source.files[name].visible()
  }

  private syncRows(synced: Changes): void {
    this.undo = new Map()
    for (const key of synced.keys()) this.undo.set(key, this.rows.get(key) ?? null)
    updateRows(synced, this.rows)
    this.unsyncedRows = this.unsyncedRows.filter(({ changes }) => changes !== synced)
    for (const { changes } of this.unsyncedRows) for (const key of synced.keys()) changes.delete(key)
  }

  private visibleRows(): Map<string, string> {
    if (this.unsyncedRows.length === 0) return this.rows
    const rows = new Map(this.rows)
    for (const { changes } of this.unsyncedRows) updateRows(changes, rows)
    return rows
  }

  private rowsIn({ gte, lt }: KeyRange): [string, string][] {
    return [...this.visibleRows()].filter(([key]) => key >= gte && key < lt).sort(([a], [b]) => compareText(a, b))
  }
}

function iterate(rows: [string, string][]): ReturnType<Database['iterator']> {
  let open = true
  const nextv = (count: number): Promise<[string, string][]> =>
    open ? Promise.resolve(rows.splice(0, count)) : Promise.reject(new Error('the iterator is closed'))
  const close = (): Promise<void> => Promise.resolve(void (open = false))
  return { nextv, all: () => nextv(Infinity).finally(() => void close()), close }
}
