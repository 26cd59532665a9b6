import { assertDefined } from '../base/assert.js'
import { ChangeFeed } from './change-feed.js'
import { StateHash, tableOfKey } from './core/state-hash.js'
import { EncodedRecords, type RowId as Id } from './encoded-records.js'
import { type DirtyRow, MemoryMeter } from './memory/meter.js'
import type { Sizing } from './memory/sizing.js'

/** A record's key and its JSON. */
export type StateRecord = [key: string, value: string]
/** A record to write. A null value deletes the record. */
export type RecordChange = [key: string, value: string | null]

const ROWS_PER_STEP = 1024
/** What the store itself keeps for each row: its id, its digest and its size. */
export const ROW_BYTES = 150

/** What the store knows of one table. */
interface TableState extends Sizing<never> {
  idOf: (row: never) => Id
  restore: (row: never) => void
  encoded: EncodedRecords
  /** The rows that have changed since they were last encoded. */
  dirty: Map<Id, DirtyRow>
  /** Rows that have been loaded, and not yet restored. */
  loaded: unknown[]
}

/** Counts over all tables. The replica reads them in every turn, so they are kept up and not summed. */
interface Totals {
  dirty: number
  deletions: number
  changes: number
}

/** The rows of one kind. Rows are plain objects, changed in place and then passed to `save`. */
export class Table<Row> {
  constructor(
    private readonly tableState: TableState,
    private readonly idOf: (row: Row) => Id,
    private readonly meter: MemoryMeter,
    private readonly totals: Totals,
  ) {}

  save(row: Row): void {
    this.change(this.idOf(row), row)
  }

  delete(row: Row): void {
    const { tableState, totals } = this
    const id = this.idOf(row)
    this.change(id, null)
    // Most grants come and go between two checkpoints, and then there is nothing to write.
    if (!tableState.encoded.get(id)) totals.dirty -= Number(tableState.dirty.delete(id))
    totals.deletions++
  }

  private change(id: Id, row: Row | null): void {
    const { dirty, encoded, kind, bytesOf } = this.tableState
    this.totals.changes++
    let change = dirty.get(id)
    if (change) change.row = row
    else {
      dirty.set(id, (change = { row, kind, bytesOf, bytes: encoded.get(id)?.bytes ?? 0, listed: false }))
      this.totals.dirty++
    }
    this.meter.note(change)
  }
}

/** Tracks which records have changed, so that a checkpoint, the state hash and the memory estimate cost what changed. */
export class Store {
  readonly meter = new MemoryMeter()
  /** The owners of the tables report here the changes that clients can subscribe to. */
  readonly feed = new ChangeFeed()
  private readonly tables = new Map<string, TableState>()
  /** A table that has been loaded, and that this version does not have. */
  private unknownTable: string | undefined
  private unsaved = new Map<string, string | null>()
  private readonly stateHash = new StateHash()
  private readonly totals: Totals = { dirty: 0, deletions: 0, changes: 0 }

  /**
   * Creates a table. `restore` is given its stored rows in no particular order, after all rows of earlier tables.
   * `numberOf` saves memory in a very large table, as `EncodedRecords` explains.
   */
  table<Row>(
    name: string,
    idOf: (row: Row) => Id,
    restore: (row: Row) => void,
    sizing: Sizing<Row>,
    numberOf?: (id: Id) => number,
  ): Table<Row> {
    const tableState: TableState = {
      idOf,
      restore,
      kind: sizing.kind,
      bytesOf: (row) => ROW_BYTES + sizing.bytesOf(row),
      encoded: new EncodedRecords(numberOf),
      dirty: new Map(),
      loaded: [],
    }
    this.tables.set(name, tableState)
    return new Table(tableState, idOf, this.meter, this.totals)
  }

  /** How many times a row has been saved or deleted on this node. */
  get rowChanges(): number {
    return this.totals.changes
  }

  /** Loads some of the records of a checkpoint or snapshot. Load each record once, and before any row is saved. */
  load(records: Iterable<StateRecord>): void {
    for (const [key, value] of records) {
      const name = tableOfKey(key)
      const tableState = this.tables.get(name)
      const digest = this.stateHash.add(key, value)
      if (tableState) {
        const row: unknown = JSON.parse(value)
        tableState.loaded.push(row)
        tableState.encoded.set(tableState.idOf(row as never), digest, 0)
      } else this.unknownTable ??= name
    }
  }

  /** Hands the loaded rows to their tables, a few at each step. Throws if there is a table that this version lacks. */
  *restore(): Generator<undefined, undefined> {
    if (this.unknownTable !== undefined)
      throw new Error(`the state has a table "${this.unknownTable}" of a newer version, so upgrade this node`)
    let count = 0
    for (const { loaded, encoded, idOf, restore, kind, bytesOf } of this.tables.values()) {
      for (const row of loaded.splice(0) as never[]) {
        const id = idOf(row)
        restore(row)
        const bytes = bytesOf(row)
        encoded.set(id, assertDefined(encoded.get(id), 'the loaded record'), bytes)
        this.meter.add(kind, bytes)
        if (++count % ROWS_PER_STEP === 0) yield
      }
    }
  }

  /** How many records there were at the last checkpoint or hash. */
  get size(): number {
    let size = 0
    for (const { encoded } of this.tables.values()) size += encoded.size
    return size
  }

  /** How many changed rows have yet to be encoded. */
  get dirtyCount(): number {
    return this.totals.dirty
  }

  /** An upper bound on the number of records that the next checkpoint will write. */
  get changeCount(): number {
    return this.dirtyCount + this.unsaved.size
  }

  /** How many rows have ever been deleted from this store. */
  get deletionCount(): number {
    return this.totals.deletions
  }

  /**
   * Encodes up to `count` changed rows ahead of the next checkpoint. The tables with the most changed rows go first,
   * because their rows are the least likely to change again.
   */
  encode(count: number): void {
    // The state that founds a cluster is changed outside any entry, so its changes may not have been measured yet.
    this.meter.finishEntry()
    for (const [name, tableState] of [...this.tables].sort(([, a], [, b]) => b.dirty.size - a.dirty.size)) {
      for (const [id, { row, bytes }] of tableState.dirty) {
        if (count-- <= 0) return
        // Quoting the id keeps lone surrogates apart, which UTF-8 on disk would merge.
        const key = `${name}:${JSON.stringify(id)}`
        const value = row === null ? null : JSON.stringify(row)
        const previous = tableState.encoded.get(id)
        if (previous) this.stateHash.remove(previous)
        if (value === null) tableState.encoded.delete(id)
        else tableState.encoded.set(id, this.stateHash.add(key, value), bytes)
        this.unsaved.set(key, value)
        tableState.dirty.delete(id)
        this.totals.dirty--
      }
    }
  }

  hash(): string {
    this.encode(Infinity)
    return this.stateHash.toString()
  }

  /** Returns the records that have changed since the last call, and the hash of the whole state. */
  takeChanges(): { changes: RecordChange[]; hash: string } {
    const stateHash = this.hash()
    const changes = [...this.unsaved]
    this.unsaved = new Map()
    return { changes, hash: stateHash }
  }
}
