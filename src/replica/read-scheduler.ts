import type { Clock } from '../base/clock.js'
import { FairQueue } from '../base/fair-queue.js'
import { Fifo } from '../base/fifo.js'
import type { Logger } from './interfaces.js'

/** How much of one turn of the event loop reads may take. Work is counted in characters of JSON produced. */
export const READS_PER_TURN = { work: 512 * 1024, ms: 5 }

/** Every step counts as this much work beside its output, since most end in a write to a socket. */
const WORK_PER_STEP = 1024

/** A bounded piece of work that changes no replicated state. A step returns how much work it did. */
export type Step = () => number

/**
 * Spreads the work of reads and watches over turns of the event loop, so that heartbeats and renewals get through however
 * much is asked for. A step runs at once while the turn's allowance lasts. Past that, sources take turns.
 */
export class ReadScheduler {
  private readonly queue = new FairQueue<Step>()
  /** The steps that may be far larger than a turn's allowance. They alternate with the steps of `queue`. */
  private readonly indivisible = new Fifo<Step>()
  private isIndivisibleNext = false
  private isIndivisiblePaused = false
  private readonly spent = { work: 0, ms: 0 }
  private running = false
  private stopped = false

  constructor(
    readonly clock: Clock,
    private readonly logger: Logger,
  ) {}

  /** Schedules a step. Call it only between log entries, since the step may run before the call returns. */
  add(source: object, step: Step): void {
    this.queue.push(source, step)
    this.run()
  }

  /**
   * Like `add`, for a step that cannot be split and may exceed a turn's allowance. When one does, all such steps pause
   * for a time in proportion to its size, whichever clients they are for. Other steps go on meanwhile.
   */
  addIndivisible(step: Step): void {
    this.indivisible.push(() => {
      const began = this.clock.now()
      const work = step()
      const turns = work / READS_PER_TURN.work
      if (turns > 1) this.pauseIndivisible(Math.max(turns * READS_PER_TURN.ms, this.clock.now() - began))
      return work
    })
    this.run()
  }

  /** Runs work and logs any error. A read changes nothing, so an unexpected error in one need not stop the node. */
  attempt<T>(work: () => T): T | undefined {
    try {
      return work()
    } catch (error) {
      this.logger.warn({ err: error }, 'could not serve a read')
      return undefined
    }
  }

  /** Stops all reads, because a replica that has failed may have applied half an entry, which nobody may see. */
  stop(): void {
    this.stopped = true
  }

  private run(): void {
    const { clock, spent } = this
    if (this.running) return
    this.running = true
    while (!this.stopped && spent.work < READS_PER_TURN.work && spent.ms < READS_PER_TURN.ms) {
      const step = this.takeStep()
      if (!step) break
      if (spent.work === 0) clock.soon(() => this.beginTurn())
      const began = clock.now()
      spent.work += WORK_PER_STEP + (this.attempt(step) ?? 0)
      spent.ms += clock.now() - began
    }
    this.running = false
  }

  private takeStep(): Step | undefined {
    if (this.isIndivisiblePaused || this.indivisible.size === 0) return this.queue.shift()
    this.isIndivisibleNext = !this.isIndivisibleNext
    return (this.isIndivisibleNext ? undefined : this.queue.shift()) ?? this.indivisible.shift()
  }

  private pauseIndivisible(ms: number): void {
    this.isIndivisiblePaused = true
    this.clock.after(ms, () => {
      this.isIndivisiblePaused = false
      this.run()
    })
  }

  private beginTurn(): void {
    this.spent.work = this.spent.ms = 0
    this.run()
  }
}
