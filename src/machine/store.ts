import { hash } from 'node:crypto'

/** A record's key and its JSON. */
export type StateRecord = [key: string, value: string]
/** A record to write, or with null to delete. */
export type RecordChange = [key: string, value: string | null]

const HASH_BYTES = 6
const HASH_MODULUS = 2 ** (8 * HASH_BYTES)

function digestOf(key: string, value: string): number {
  return parseInt(hash('sha1', `${key}\n${value}`).slice(0, 2 * HASH_BYTES), 16)
}

/** The rows of one kind. Rows are plain objects, changed in place and then passed to `save`. */
export interface Table<Row> {
  /** What the last checkpoint or snapshot held, in no particular order. It can be taken once. */
  takeRestored(): Row[]
  save(row: Row): void
  delete(row: Row): void
}

/**
 * Tracks which records have changed, so that a checkpoint and the state hash cost what changed.
 * The hash is a sum of record digests, and so does not depend on any order.
 */
export class Store {
  private readonly restored = new Map<string, unknown[]>()
  private readonly digests = new Map<string, number>()
  private readonly dirtyRows: Map<unknown, unknown>[] = []
  private readonly folds: (() => void)[] = []
  private unsaved = new Map<string, string | null>()
  private sum = 0
  private deletions = 0

  constructor(records: Iterable<StateRecord>) {
    for (const [key, value] of records) {
      const table = key.slice(0, key.indexOf(':'))
      const rows = this.restored.get(table) ?? []
      rows.push(JSON.parse(value))
      this.restored.set(table, rows)
      this.account(key, value)
    }
  }

  table<Row>(name: string, idOf: (row: Row) => string | number): Table<Row> {
    const dirty = new Map<string | number, Row | null>()
    this.dirtyRows.push(dirty)
    this.folds.push(() => {
      // Quoting the id keeps lone surrogates apart, which UTF-8 on disk would merge.
      for (const [id, row] of dirty) this.fold(`${name}:${JSON.stringify(id)}`, row && JSON.stringify(row))
      dirty.clear()
    })
    return {
      takeRestored: () => (this.restored.get(name)?.splice(0) ?? []) as Row[],
      save: (row) => void dirty.set(idOf(row), row),
      delete: (row) => {
        dirty.set(idOf(row), null)
        this.deletions++
      },
    }
  }

  /** Call once every table has taken its rows. State that this version would overlook must stop it. */
  checkAllRestored(): void {
    const [table] = [...this.restored].find(([, rows]) => rows.length > 0) ?? []
    if (table !== undefined)
      throw new Error(`the state has a table "${table}" of a newer version, so upgrade this node`)
  }

  /** How many records there were at the last checkpoint or hash. */
  get size(): number {
    return this.digests.size
  }

  /** At least as many records as the next checkpoint will hold. */
  get changeCount(): number {
    return this.dirtyRows.reduce((count, { size }) => count + size, this.unsaved.size)
  }

  /** How many rows have been deleted since the last call. */
  takeDeletionCount(): number {
    const { deletions } = this
    this.deletions = 0
    return deletions
  }

  hash(): string {
    for (const fold of this.folds) fold()
    return this.sum.toString(16).padStart(2 * HASH_BYTES, '0')
  }

  /** Everything that has changed since the last call. */
  takeChanges(): { changes: RecordChange[]; hash: string } {
    const stateHash = this.hash()
    const changes = [...this.unsaved]
    this.unsaved = new Map()
    return { changes, hash: stateHash }
  }

  private fold(key: string, value: string | null): void {
    if (value === null && !this.digests.has(key)) return
    this.account(key, value)
    this.unsaved.set(key, value)
  }

  private account(key: string, value: string | null): void {
    const digest = value === null ? 0 : digestOf(key, value)
    this.sum = (this.sum - (this.digests.get(key) ?? 0) + digest + HASH_MODULUS) % HASH_MODULUS
    if (value === null) this.digests.delete(key)
    else this.digests.set(key, digest)
  }
}
