import { present } from '../base/assert.js'
import { Ranked } from '../base/ranked.js'
import type { Counters } from './counters.js'
import { textBytes, WORDING_BYTES } from './memory/sizing.js'
import type { Store, Table } from './store.js'
import type { WorkLimit } from './work.js'

interface CleanupRow<Details = unknown> {
  kind: string
  /** What is being cleaned up. A kind has one cleanup for each subject. */
  subject: string
  details: Details
  /** Unfinished cleanups go on in this order. */
  order: number
}

/**
 * Does the work of a cleanup, and yields after each unit of it. When the work limit is reached the generator is dropped,
 * and a later entry makes a new one, exactly as a replica would that has restarted. So it must find what is left from
 * the state alone, and quickly. It may record its progress in `details`.
 */
export type Steps<Details> = (subject: string, details: Details, now: number) => Iterator<unknown>

/** One kind of cleanup, as the part of the machine that defined it sees it. */
export interface Cleanup<Details> {
  /** Does as much as the work limit allows now, and leaves the rest to later entries. */
  start(subject: string, details: Details): void
  /** Leaves all of it to later entries. */
  postpone(subject: string, details: Details): void
  /** The details of the subject's cleanup, until that has finished. */
  pending(subject: string): Details | undefined
  all(): Iterable<{ subject: string; details: Details }>
}

const ROW_BYTES = 300 + WORDING_BYTES

/**
 * Steps whose size has no bound, such as ending a lease that has 100,000 grants. Each is done in pieces over several
 * entries, so that heartbeats and renewals get through in between. Most finish at once, and never need a record.
 */
export class Cleanups {
  /** The log time of the entry that is being applied. */
  now = 0
  private readonly table: Table<CleanupRow>
  private readonly kinds = new Map<string, { steps: Steps<never>; bySubject: Map<string, CleanupRow> }>()
  private readonly unfinished = new Ranked<CleanupRow>()

  /** Make it before the tables whose restore consults it. */
  constructor(
    store: Store,
    private readonly counters: Counters,
    private readonly work: WorkLimit,
  ) {
    this.table = store.table<CleanupRow>(
      'cleanup',
      ({ order }) => order,
      (row) => {
        this.kindOf(row).bySubject.set(row.subject, row)
        this.unfinished.add(row.order, row)
      },
      { kind: 'requests', bytesOf: ({ subject }) => ROW_BYTES + 2 * textBytes(subject) },
    )
  }

  get size(): number {
    return this.unfinished.size
  }

  define<Details extends object>(kind: string, steps: Steps<Details>): Cleanup<Details> {
    const bySubject = new Map<string, CleanupRow<Details>>()
    this.kinds.set(kind, { steps, bySubject })
    const rowFor = (subject: string, details: Details): CleanupRow => {
      const row = { kind, subject, details, order: bySubject.get(subject)?.order ?? 0 }
      bySubject.set(subject, row)
      return row
    }
    return {
      start: (subject, details) => this.run(rowFor(subject, details)),
      postpone: (subject, details) => this.keep(rowFor(subject, details)),
      pending: (subject) => bySubject.get(subject)?.details,
      all: () => bySubject.values(),
    }
  }

  /** Goes on with the unfinished cleanups, oldest first. */
  resume(): void {
    for (let row; !this.work.isSpent && (row = this.unfinished.first); this.work.spend()) this.run(row)
  }

  private run(row: CleanupRow): void {
    const { steps, bySubject } = this.kindOf(row)
    for (const iterator = steps(row.subject, row.details as never, this.now); !iterator.next().done;) {
      this.work.spend()
      if (this.work.isSpent) return this.keep(row)
    }
    bySubject.delete(row.subject)
    if (row.order === 0) return
    this.unfinished.delete(row.order)
    this.table.delete(row)
  }

  private keep(row: CleanupRow): void {
    row.order ||= this.counters.next('arrival')
    this.unfinished.delete(row.order)
    this.unfinished.add(row.order, row)
    this.table.save(row)
  }

  private kindOf({ kind }: CleanupRow): { steps: Steps<never>; bySubject: Map<string, CleanupRow> } {
    return present(this.kinds.get(kind), `the cleanup "${kind}"`)
  }
}
