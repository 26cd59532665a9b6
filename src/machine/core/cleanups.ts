import { assertDefined } from '../../base/assert.js'
import { SortedMap } from '../../base/sorted-map.js'
import { textBytes, ERROR_TEXT_BYTES } from '../memory/sizing.js'
import type { Store, Table } from '../store.js'
import type { Counters } from './counters.js'
import type { WorkLimit } from './work-limit.js'

interface CleanupRow<Details = unknown> {
  kind: string
  /** The thing that is being cleaned up, such as a lease's id. Each kind has at most one cleanup for a subject. */
  subject: string
  details: Details
  /**
   * The position among the unfinished cleanups, of which the lowest is resumed first. It is 0 until the row is stored.
   */
  order: number
}

/**
 * A generator that does the work of a cleanup, and yields after each unit of work.
 *
 * When the work limit is reached the generator is dropped, and a later entry creates a new one, exactly as a restarted
 * replica would. The generator must therefore find the remaining work from the state alone, and quickly. It may record
 * its progress in `details`, which is stored.
 */
export type CleanupSteps<Details> = (subject: string, details: Details, now: number) => Iterator<unknown>

/** The handle through which a part of the machine starts and inspects the cleanups of a kind that it has defined. */
export interface Cleanup<Details> {
  /** Does as much of the cleanup as the work limit allows now, and leaves the rest to later entries. */
  start(subject: string, details: Details): void
  /** Leaves the whole cleanup to later entries. */
  postpone(subject: string, details: Details): void
  /** Returns the details of the subject's cleanup, or undefined if the subject has no unfinished cleanup. */
  pending(subject: string): Details | undefined
  all(): Iterable<{ subject: string; details: Details }>
}

const ROW_BYTES = 300 + ERROR_TEXT_BYTES

/**
 * Runs work whose size has no bound, such as ending a lease that has 100,000 grants. Such a cleanup is done in pieces
 * over several entries, so that heartbeats and renewals get through in between. Most cleanups finish in the entry that
 * starts them, and are never stored.
 */
export class Cleanups {
  /** The log time of the entry that is being applied. */
  now = 0
  private readonly table: Table<CleanupRow>
  private readonly kinds = new Map<string, { steps: CleanupSteps<never>; bySubject: Map<string, CleanupRow> }>()
  private readonly unfinished = new SortedMap<CleanupRow>()

  /**
   * Tables are restored in the order of their creation, so create this before any table whose restore looks at
   * cleanups.
   */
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

  /** Registers a kind of cleanup. The name of the kind is stored in rows, so it must never change. */
  define<Details extends object>(kind: string, steps: CleanupSteps<Details>): Cleanup<Details> {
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

  /** Continues the unfinished cleanups, oldest first, until the work limit is reached. */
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

  private kindOf({ kind }: CleanupRow): { steps: CleanupSteps<never>; bySubject: Map<string, CleanupRow> } {
    return assertDefined(this.kinds.get(kind), `the cleanup "${kind}"`)
  }
}
