// The qualities that a receiver supplies, one layer each. They read the channel's table as each message passes.
import type { Qualities } from '../../api/channels.js'
import { LIMITS } from '../../api/limits.js'
import type { MessageChunk } from '../../api/messaging.js'
import { DeadlineTimer, type Clock } from '../../base/clock.js'

/** A layer forgets its senders when it has seen this many. */
const MAX_SENDERS = 4096

export type Pass = (message: MessageChunk) => void

function remember<T>(bySender: Map<string, T>, sender: string, value: T): void {
  if (bySender.size >= MAX_SENDERS) bySender.clear()
  bySender.set(sender, value)
}

/** `order: fifo` for best effort: a message that has been overtaken is dropped. Reliable ones come in order. */
export function inOrder(qualities: () => Qualities | undefined, pass: Pass): Pass {
  const lastIds = new Map<string, number>()
  return (message) => {
    const { sender, id } = message
    if (sender !== undefined) {
      if (id > (lastIds.get(sender) ?? -1)) remember(lastIds, sender, id)
      else if (qualities()?.order !== 'none') return
    }
    pass(message)
  }
}

/** `jitter`: plays each message a fixed time after it was sent. The first from a sender fixes that time. */
export class JitterBuffer {
  /** Of the reliable messages that it holds. */
  size = 0
  weight = 0
  private bestEffortLength = 0
  /** By the time at which each is due. */
  private readonly held: { due: number; message: MessageChunk }[] = []
  /** What to add to a sender's clock. */
  private readonly offsets = new Map<string, number>()
  private lastReliableDue = -Infinity
  private readonly timer: DeadlineTimer

  constructor(
    private readonly clock: Clock,
    private readonly qualities: () => Qualities | undefined,
    private readonly pass: Pass,
  ) {
    this.timer = new DeadlineTimer(clock, () => this.play())
  }

  take(message: MessageChunk): void {
    const { held } = this
    const { jitterMs = 0, window = Infinity } = this.qualities() ?? {}
    if (held.length === 0 && jitterMs === 0) return this.pass(message)
    let due = this.dueOf(message, jitterMs)
    if (message.position !== undefined) due = this.lastReliableDue = Math.max(due, this.lastReliableDue)
    held.splice(held.findLastIndex((other) => other.due <= due) + 1, 0, { due, message })
    this.count(message, 1)
    while (held.length - this.size > window || this.bestEffortLength > LIMITS.windowBytes) {
      const oldestBestEffort = held.findIndex((other) => other.message.position === undefined)
      for (const dropped of held.splice(oldestBestEffort, 1)) this.count(dropped.message, -1)
    }
    this.play()
  }

  close(): void {
    this.timer.clear()
  }

  private dueOf({ origin, sentAt }: MessageChunk, jitterMs: number): number {
    const now = this.clock.now()
    if (sentAt === undefined || jitterMs === 0) return now
    const due = sentAt + (this.offsets.get(origin) ?? Infinity)
    if (due >= now && due <= now + 2 * jitterMs) return due
    // The way has become much slower or faster, or the clocks have drifted apart.
    remember(this.offsets, origin, now + jitterMs - sentAt)
    return now + jitterMs
  }

  private play(): void {
    const { held } = this
    const now = this.clock.now()
    const early = held.findIndex(({ due }) => due > now)
    for (const { message } of held.splice(0, early === -1 ? held.length : early)) {
      this.count(message, -1)
      this.pass(message)
    }
    if (held[0]) this.timer.fireBy(held[0].due)
  }

  private count({ position, text }: MessageChunk, change: 1 | -1): void {
    if (position === undefined) return void (this.bestEffortLength += change * text.length)
    this.size += change
    this.weight += change * text.length
  }
}
