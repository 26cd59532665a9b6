import { Timers } from '../timers.js'
import type { Counters } from '../counters.js'
import type { Directory } from './directory.js'
import type { Ledger } from './ledger.js'
import type { Queue, Waiter } from './queue.js'
import type { Session } from './session.js'

/** How long the head of each queue has held back requests that could start. */
export class Patiences {
  private readonly timers = new Timers<Waiter>()
  /** The waiters whose patience is running out, under each of their sessions. */
  private readonly running = new Map<Session, Set<Waiter>>()

  constructor(
    private readonly counters: Counters,
    private readonly directory: Directory,
    private readonly ledger: Ledger,
  ) {}

  get nextDue(): number {
    return this.timers.nextDue
  }

  runningIn(session: Session): Waiter[] {
    return [...(this.running.get(session) ?? [])]
  }

  track(waiter: Waiter): void {
    const due = waiter.wait.patience?.due
    if (due == null) return
    this.timers.set(waiter, due)
    for (const { session } of waiter.queue.demands) {
      this.running.set(session, (this.running.get(session) ?? new Set<Waiter>()).add(waiter))
    }
  }

  untrack(waiter: Waiter): void {
    this.timers.delete(waiter)
    for (const { session } of waiter.queue.demands) {
      const waiters = this.running.get(session)
      waiters?.delete(waiter)
      if (waiters?.size === 0) this.running.delete(session)
    }
  }

  start({ head, demands }: Queue, now: number): void {
    if (head.wait.patience?.due != null) return
    const spanMs = Math.min(...demands.map(({ session }) => session.protocol.patienceMs))
    const patience = (head.wait.patience ??= { spanMs, leftMs: spanMs, due: null, passThrough: 0 })
    patience.due = now + patience.leftMs
    this.track(head)
    this.ledger.save(head.lead)
  }

  pause(waiter: Waiter, now: number): void {
    const { patience } = waiter.wait
    if (patience?.due == null) return
    patience.leftMs = patience.due - now
    patience.due = null
    this.untrack(waiter)
    this.ledger.save(waiter.lead)
  }

  /** Otherwise waiters that time out and ask again, in turn, could hold the others back for ever. */
  handOn({ queue, wait: { patience } }: Waiter): void {
    if (queue.waiters.size === 0 || !patience) return
    queue.head.wait.patience = patience
    this.track(queue.head)
    this.ledger.save(queue.head.lead)
  }

  /** Lets those now waiting pass each waiter whose patience has run out. */
  expire(now: number): void {
    for (const waiter of this.timers.takeDue(now)) {
      const spanMs = 2 * (waiter.wait.patience?.spanMs ?? 0)
      waiter.wait.patience = { spanMs, leftMs: spanMs, due: null, passThrough: this.counters.last('arrival') }
      this.untrack(waiter)
      this.ledger.save(waiter.lead)
      for (const { session } of waiter.queue.demands) this.directory.touch(session)
    }
  }
}
