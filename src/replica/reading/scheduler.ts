import type { Clock } from '../../base/clock.js'
import { FairQueue } from '../../base/fair-queue.js'
import type { Logger } from '../ports.js'

/** What reads may take of one turn of the event loop. Work is counted in characters of JSON that were produced. */
export const READS_PER_TURN = { work: 512 * 1024, ms: 5 }

/** Every step counts as this much work beside its output, since most end in a write to a socket. */
const WORK_PER_STEP = 1024

/** A bounded piece of work that changes no replicated state. It returns how much work it was. */
export type Step = () => number

/**
 * Spreads the work of reads and watches over turns of the event loop, so that heartbeats and renewals get through however
 * much is asked for. A step runs at once while the turn's allowance lasts. Past that, sources take turns.
 */
export class ReadScheduler {
  private readonly queue = new FairQueue<Step>()
  private readonly spent = { work: 0, ms: 0 }
  private running = false
  private stopped = false

  constructor(
    readonly clock: Clock,
    private readonly logger: Logger,
  ) {}

  /** Call it only between entries, since the step may run before it returns. */
  add(source: object, step: Step): void {
    this.queue.push(source, step)
    this.run()
  }

  /** A read changes nothing, so an error that nobody foresaw in one is no reason to stop the node. */
  attempt<T>(work: () => T): T | undefined {
    try {
      return work()
    } catch (error) {
      this.logger.warn({ err: error }, 'could not serve a read')
      return undefined
    }
  }

  /** A replica that has failed may have applied half an entry, which nobody may read. */
  stop(): void {
    this.stopped = true
  }

  private run(): void {
    const { clock, spent } = this
    if (this.running) return
    this.running = true
    while (!this.stopped && spent.work < READS_PER_TURN.work && spent.ms < READS_PER_TURN.ms) {
      const step = this.queue.shift()
      if (!step) break
      if (spent.work === 0) clock.soon(() => this.beginTurn())
      const began = clock.now()
      spent.work += WORK_PER_STEP + (this.attempt(step) ?? 0)
      spent.ms += clock.now() - began
    }
    this.running = false
  }

  private beginTurn(): void {
    this.spent.work = this.spent.ms = 0
    this.run()
  }
}
