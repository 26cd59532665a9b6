import type { Settings } from './settings.js'

/**
 * The units that an operation may use however much the entry has done already. They cover an ordinary release and the
 * grant that follows it.
 */
const MIN_UNITS_PER_OPERATION = 8
/**
 * The units that an operation which starts a cleanup may use, so that an ordinary session or lease is fully closed when
 * the call returns.
 */
const MIN_UNITS_PER_CLEANUP = 128
/** Operations are deferred to later entries once their phase has done this many times its allowance. */
const OVERRUN_FACTOR = 8
/** Compiling this many characters of a protocol or a workflow takes about as long as one unit of work. */
const COMPILED_CHARACTERS_PER_UNIT = 16
/** Parsing this many characters of JSON, or taking this many steps of an evaluation, takes about one unit of work. */
const STEPS_PER_UNIT = 512

/**
 * Bounds the work of applying one log entry, so that no entry keeps a node from its heartbeats and renewals. Work that
 * does not fit continues in the entries that follow.
 *
 * A unit is about the cost of granting or ending one request. Every replica must stop at the same point, so only
 * effects on the replicated state may be counted. Never count elapsed time, or steps through an index that a restore
 * rebuilds.
 */
export class WorkLimit {
  private left = Infinity
  private leftBeforeOverrun = Infinity

  constructor(private readonly settings: Settings) {}

  /** The units that one phase of an entry may use. Cluster version 1 has no bound. */
  get allowance(): number {
    return this.settings.version >= 2 ? this.settings.limits.workPerEntry : Infinity
  }

  /** Whether a loop that can be continued in a later entry must stop now. */
  get isSpent(): boolean {
    return this.left <= 0
  }

  /** Whether the phase has done so much that further operations must wait for a later entry. */
  get isOverrun(): boolean {
    return this.leftBeforeOverrun <= 0
  }

  /**
   * Starts a phase of the entry. Each phase has its own allowance, so that a long job in one phase does not starve the
   * others.
   */
  beginPhase(allowance = this.allowance): void {
    this.left = allowance
    this.leftBeforeOverrun = OVERRUN_FACTOR * allowance
  }

  beginOperation(): void {
    this.left = Math.max(this.left, Math.min(this.allowance, MIN_UNITS_PER_OPERATION))
  }

  beginCleanup(): void {
    if (!this.isOverrun) this.left = Math.max(this.left, Math.min(this.allowance, MIN_UNITS_PER_CLEANUP))
  }

  spend(units = 1): void {
    this.left -= units
    this.leftBeforeOverrun -= units
  }

  /** Charges for steps of an evaluation or for parsed characters of JSON, and returns the units that they came to. */
  spendOnSteps(steps: number): number {
    const units = Math.floor(steps / STEPS_PER_UNIT)
    this.spend(units)
    return units
  }

  spendOnCompiling(definition: string): void {
    this.spend(Math.ceil(definition.length / COMPILED_CHARACTERS_PER_UNIT))
  }
}
