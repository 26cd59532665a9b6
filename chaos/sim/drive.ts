import { compareText } from '../../src/base/collections.js'
import type { Database, KeyRange, PlainFile } from '../../src/storage/media.js'
import { updateRows } from './rows.js'

type Changes = Map<string, string | null>

export class DriveError extends Error {}

/** What a power cut does to one unsynced write. */
export type Fate = 'lost' | 'torn' | 'kept'

/** How one process's syncs complete. */
export interface SyncPolicy {
  /** Once this is false, the process changes nothing more. */
  alive(): boolean
  /** Calls `done` when the sync is over. With an error, what it wrote may or may not be on the drive. */
  sync(done: (error?: DriveError) => void): void
}

/**
 * What is under the real storage code: a key-value store and one file, behind a page cache.
 * A sync covers only its own write, since LevelDB can keep a later batch and lose an earlier unsynced one.
 */
export class Drive {
  private readonly rows = new Map<string, string>()
  private unsyncedRows: { changes: Changes; atomic: boolean }[] = []
  private text = ''
  /** By offset. */
  private readonly unsyncedText = new Map<number, string>()

  /** What the file would hold if the power failed now and every unsynced write were lost. */
  get syncedText(): string {
    return this.text
  }

  open(policy: SyncPolicy): { db: Database; file: PlainFile } {
    // Opening LevelDB moves its log into a synced table. Nothing does that for the file.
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
    const file: PlainFile = {
      read: () => Promise.resolve(this.visibleText()),
      write: (text, offset) => void (policy.alive() && this.unsyncedText.set(offset, text)),
      sync: () => synced(() => this.settleText(() => 'kept')),
      close,
    }
    return { db, file }
  }

  /** LevelDB's checksum makes it drop a torn batch whole. */
  cutPower(fateOf: () => Fate): void {
    for (const { changes, atomic } of this.unsyncedRows.splice(0)) {
      const fate = fateOf()
      if (fate === 'kept') updateRows(changes, this.rows)
      else if (fate === 'torn' && !atomic) updateRows([...changes].slice(0, changes.size >> 1), this.rows)
    }
    this.settleText(fateOf)
  }

  private syncRows(synced: Changes): void {
    updateRows(synced, this.rows)
    this.unsyncedRows = this.unsyncedRows.filter(({ changes }) => changes !== synced)
    for (const { changes } of this.unsyncedRows) for (const key of synced.keys()) changes.delete(key)
  }

  private settleText(fateOf: () => Fate): void {
    for (const [offset, text] of this.unsyncedText) {
      const fate = fateOf()
      if (fate === 'lost') continue
      this.text = overwrite(this.text, offset, fate === 'torn' ? text.slice(0, text.length >> 1) : text)
    }
    this.unsyncedText.clear()
  }

  private visibleText(): string {
    return [...this.unsyncedText].reduce((whole, [offset, text]) => overwrite(whole, offset, text), this.text)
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

function overwrite(whole: string, offset: number, text: string): string {
  return whole.slice(0, offset) + text + whole.slice(offset + text.length)
}

function iterate(rows: [string, string][]): ReturnType<Database['iterator']> {
  let at: number | undefined = 0
  return {
    next: () => (at === undefined ? Promise.reject(new Error('the iterator is closed')) : Promise.resolve(rows[at++])),
    close: () => Promise.resolve((at = undefined)),
  }
}
