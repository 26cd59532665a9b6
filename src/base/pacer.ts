import type { Clock } from './clock.js'
import { Fifo } from './fifo.js'

/**
 * Spreads a burst of small tasks over turns of the event loop, so that timers and input are served in between.
 * A task runs at once while the turn has room, so pacing adds no delay where there is no burst.
 */
export class Pacer<Kind extends string> {
  private readonly queues: Map<Kind, Fifo<() => void>>
  /** What tasks have used of the current turn. It is undefined until a task has run in that turn. */
  private spent: { tasks: number; ms: number } | undefined

  /** Queued tasks run in the order of their `kinds`, and those of one kind in the order in which they came. */
  constructor(
    private readonly clock: Clock,
    kinds: readonly Kind[],
    private readonly perTurn: { tasks: number; ms: number },
  ) {
    this.queues = new Map(kinds.map((kind) => [kind, new Fifo()]))
  }

  run(kind: Kind, task: () => void): void {
    if (this.hasRoom && !this.firstQueue) this.perform(task)
    else this.queues.get(kind)?.push(task)
  }

  private get hasRoom(): boolean {
    return !this.spent || (this.spent.tasks < this.perTurn.tasks && this.spent.ms < this.perTurn.ms)
  }

  private get firstQueue(): Fifo<() => void> | undefined {
    for (const queue of this.queues.values()) if (queue.size > 0) return queue
    return undefined
  }

  private perform(task: () => void): void {
    if (!this.spent) this.clock.soon(() => this.nextTurn())
    const spent = (this.spent ??= { tasks: 0, ms: 0 })
    const began = this.clock.now()
    spent.tasks++
    task()
    spent.ms += this.clock.now() - began
  }

  private nextTurn(): void {
    this.spent = undefined
    for (let task; this.hasRoom && (task = this.firstQueue?.shift());) this.perform(task)
  }
}
