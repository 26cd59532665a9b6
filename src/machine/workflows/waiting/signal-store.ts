import { LIMITS } from '../../../api/limits.js'
import { type Sizing, textBytes } from '../../memory/sizing.js'
import type { Store, Table } from '../../store.js'
import type { SignalRow } from '../rows.js'
import type { Run } from '../run.js'
import { Mailbox } from './mailbox.js'

/** Any signal may be the only one of its run, so each is also charged for a `Mailbox`. */
const SIGNAL_BYTES = 750

export const SIGNAL_SIZING: Sizing<SignalRow> = {
  kind: 'runs',
  bytesOf: ({ name, id, body, token }) =>
    SIGNAL_BYTES + 2 * (textBytes(name) + textBytes(id)) + textBytes(body) + textBytes(token),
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
