import { PetrelError } from '../../api/errors.js'
import { DEFAULT_LIMITS } from '../../api/limits.js'
import { budgetForHeap, formatBytes, type HeapReport, MEMORY_KINDS, type MemoryKind } from '../../api/memory.js'
import type { MemoryView } from '../../api/views/cluster.js'
import type { Settings } from '../core/settings.js'
import type { Store } from '../store.js'
import type { MemoryMeter } from './meter.js'
import { SMALL_VALUE_BYTES, sumOf, textBytes } from './sizing.js'
import { VoterHeaps } from './voter-heaps.js'

/** How far past the budget the work that has already been accepted may grow. */
const CEILING_FACTOR = 1.25
/** The share of the budget that each kind of consumer can have, however much other records have taken. */
const CONSUMER_SHARE = 1 / 16

/**
 * An operator's change up to this size is never refused. That is enough for a token with a few dozen prefixes, or for
 * new params of a protocol with a few dozen actions.
 */
const SMALL_CHANGE_BYTES = 64 * 1024

const REMEDIES: Record<MemoryKind, string> = {
  sessions: 'close sessions or release locks',
  participants: 'let participants leave',
  requests:
    'release grants or cancel waits ("petrel session list" shows where they are, and "petrel session close" ends a session)',
  leases: 'close clients',
  receipts: 'wait for the receipts of HTTP calls to expire',
  messages: 'let receivers catch up, discard parked messages or delete a group',
  groups: 'delete groups',
  instances: 'stop instances of groups',
  workflows: 'retire workflows',
  runs: 'cancel runs with "petrel run cancel" and remove ended ones with "petrel run remove"',
  schedules: 'delete schedules',
  workers: 'stop workers',
  settings: 'revoke tokens',
}

/**
 * Decides what the replicated state has room for. New work is refused at the budget. Work that has been accepted may
 * grow to the ceiling, a quarter higher, and whatever frees memory is never refused. Cluster version 1 has no budget.
 */
export class MemoryBudget {
  readonly heaps: VoterHeaps
  private readonly meter: MemoryMeter

  constructor(
    store: Store,
    private readonly settings: Settings,
  ) {
    this.heaps = new VoterHeaps(store)
    this.meter = store.meter
  }

  /** Whether the cluster's version has a budget. Rows may carry the fields that serve it only if so. */
  get isEnforced(): boolean {
    return this.settings.version >= 2
  }

  get budget(): number {
    return this.isEnforced ? Math.min(this.settings.limits.memoryBytes, budgetForHeap(this.heaps.smallest)) : Infinity
  }

  get ceiling(): number {
    return CEILING_FACTOR * this.budget
  }

  /**
   * The estimated size of the state at the last `update`. The figure therefore stays the same while one operation first
   * checks and then changes the state.
   */
  get used(): number {
    return this.meter.total
  }

  get isFull(): boolean {
    return this.used >= this.budget
  }

  /**
   * Whether the state is at least halfway from the budget to the ceiling. Accepted work then adds only what it cannot
   * do without, so that the remaining room is left for its results.
   */
  get isNearCeiling(): boolean {
    return this.used >= (this.budget + this.ceiling) / 2
  }

  get isAtCeiling(): boolean {
    return this.used >= this.ceiling
  }

  /** Whether a voter should send this report, because it would tell the cluster something new about the heaps. */
  needsHeapReport(report: HeapReport): boolean {
    return this.isEnforced && this.heaps.isNews(report)
  }

  usedBy(kind: MemoryKind): number {
    return this.meter.byKind[kind]
  }

  /**
   * Measures the rows that have changed. Call it before each operation, and between the steps of a loop that adds rows.
   */
  update(): void {
    this.meter.update()
  }

  admitsNewWork(bytes: number): boolean {
    return this.used + bytes <= this.budget
  }

  checkNewWork(bytes: number): void {
    if (!this.admitsNewWork(bytes)) throw this.limitError()
  }

  /** Throws LIMIT unless accepted work may grow by this much. */
  checkGrowth(bytes: number): void {
    if (bytes > 0 && this.used + bytes > this.ceiling) throw this.limitError()
  }

  /** Throws LIMIT unless these values may replace the others. Small values are stored however full the memory is. */
  checkValues(values: (string | undefined)[], replaced: (string | null | undefined)[] = []): void {
    const sizes = values.map(textBytes)
    if (sizes.some((bytes) => bytes > SMALL_VALUE_BYTES))
      this.checkGrowth(sumOf(sizes, Number) - sumOf(replaced, textBytes))
  }

  /** Throws LIMIT if an operator's change to something that exists is unusually large and would pass the ceiling. */
  checkChange(bytes: number): void {
    if (bytes > SMALL_CHANGE_BYTES) this.checkGrowth(bytes)
  }

  /**
   * Whether a worker, instance or participant may join. A full cluster can drain only if they can, so each kind has a
   * share of the budget that is always open to it.
   */
  admitsConsumer(kind: MemoryKind, bytes: number): boolean {
    return this.admitsNewWork(bytes) || this.usedBy(kind) + bytes <= CONSUMER_SHARE * this.budget
  }

  checkConsumer(kind: MemoryKind, bytes: number): void {
    if (!this.admitsConsumer(kind, bytes)) throw this.limitError()
  }

  limitError(): PetrelError {
    const largest = MEMORY_KINDS.reduce((most, kind) => (this.usedBy(kind) > this.usedBy(most) ? kind : most))
    const isLowered = this.budget === this.settings.limits.memoryBytes
    const raise = isLowered ? 'raise the limit memoryBytes' : 'give every voter a larger heap'
    const use = `${formatBytes(this.used)} of ${formatBytes(this.budget)} is in use`
    const most = `${formatBytes(this.usedBy(largest))} of it by ${largest}`
    return new PetrelError(
      'LIMIT',
      `the cluster's memory budget has no room: ${use}, ${most}; ${REMEDIES[largest]}, or ${raise}`,
    )
  }

  view(): MemoryView {
    const { budget, heaps, used, meter } = this
    return {
      usedBytes: used,
      budgetBytes: budget < DEFAULT_LIMITS.memoryBytes ? budget : null,
      smallestHeapBytes: heaps.smallest < Infinity ? heaps.smallest : null,
      reportedHeaps: heaps.count,
      usedByKind: { ...meter.byKind },
    }
  }
}
