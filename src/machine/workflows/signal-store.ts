import { LIMITS } from '../../api/limits.js'
import { SortedMap } from '../../base/sorted-map.js'
import { type Sizing, textBytes } from '../memory/sizing.js'
import type { Store, Table } from '../store.js'
import type { Run } from './run.js'

/** A signal that a run has received. Once a task has consumed it, the row stays only to remember the signal's id. */
export interface SignalRow {
  run: number
  /** An arrival number, which orders the signals of a run. */
  order: number
  name: string
  id: string | null
  /** The body as JSON. It is null once the signal has been consumed. */
  body: string | null
  /** The name of the access token that sent the signal, for the history of the task that consumes it. */
  token: string | null
}

/** Any signal may be the only one of its run, so each is also charged for a `Mailbox`. */
const SIGNAL_BYTES = 750

export const SIGNAL_SIZING: Sizing<SignalRow> = {
  kind: 'runs',
  bytesOf: ({ name, id, body, token }) =>
    SIGNAL_BYTES + 2 * (textBytes(name) + textBytes(id)) + textBytes(body) + textBytes(token),
}

const keyOf = (name: string, id: string): string => `${name.length}:${name}${id}`

/** The signals of one run. A run has no mailbox until its first signal. */
export class Mailbox {
  /** The signals that no task has consumed yet, oldest first. */
  readonly kept = new SortedMap<SignalRow>()
  /** The consumed signals that have an id, oldest first. */
  readonly consumed = new SortedMap<SignalRow>()
  /** The total length of the kept signals' bodies, in characters. */
  keptLength = 0
  private readonly ids = new Set<string>()

  get size(): number {
    return this.kept.size + this.consumed.size
  }

  has(name: string, id: string): boolean {
    return this.ids.has(keyOf(name, id))
  }

  oldest(name: string): SignalRow | undefined {
    return this.kept.take(-Infinity, 1, (row) => row.name === name)[0]
  }

  add(row: SignalRow): void {
    const rows = row.body === null ? this.consumed : this.kept
    rows.add(row.order, row)
    this.keptLength += row.body?.length ?? 0
    if (row.id !== null) this.ids.add(keyOf(row.name, row.id))
  }

  delete(row: SignalRow): void {
    const rows = row.body === null ? this.consumed : this.kept
    rows.delete(row.order)
    this.keptLength -= row.body?.length ?? 0
    if (row.id !== null) this.ids.delete(keyOf(row.name, row.id))
  }
}

/** Stores the signals of all runs. */
export class SignalStore {
  private readonly table: Table<SignalRow>

  constructor(store: Store, findRun: (number: number) => Run) {
    this.table = store.table<SignalRow>(
      'signal',
      ({ order }) => order,
      (row) => mailboxOf(findRun(row.run)).add(row),
      SIGNAL_SIZING,
    )
  }

  add(run: Run, row: SignalRow): void {
    mailboxOf(run).add(row)
    this.table.save(row)
  }

  /** Drops a signal's body, and remembers its id. A run that remembers too many ids forgets the oldest. */
  consume(run: Run, row: SignalRow): void {
    const mailbox = mailboxOf(run)
    if (row.id === null) return this.delete(mailbox, row)
    mailbox.delete(row)
    this.add(run, Object.assign(row, { body: null, token: null }))
    const { size, first } = mailbox.consumed
    if (first && size > LIMITS.signalIds) this.delete(mailbox, first)
  }

  removeAllOf({ mailbox }: Run): void {
    if (mailbox) for (const row of [...mailbox.kept, ...mailbox.consumed]) this.table.delete(row)
  }

  private delete(mailbox: Mailbox, row: SignalRow): void {
    mailbox.delete(row)
    this.table.delete(row)
  }
}

const mailboxOf = (run: Run): Mailbox => (run.mailbox ??= new Mailbox())
