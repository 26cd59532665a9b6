// The qualities of a channel that the receiver implements, as one layer each. A layer reads the channel's qualities for
// every message, since they can change at any time.
import { LIMITS } from '../../api/limits.js'
import type { MessageChunk } from '../../api/messaging.js'
import type { Qualities } from '../../api/views/messaging.js'
import { DeadlineTimer, type Clock } from '../../base/clock.js'

/** A layer forgets all its senders when it has seen this many, which bounds its memory. */
const MAX_SENDERS = 4096

export type Pass = (message: MessageChunk) => void

function remember<T>(bySender: Map<string, T>, sender: string, value: T): void {
  if (bySender.size >= MAX_SENDERS) bySender.clear()
  bySender.set(sender, value)
}

/**
 * Implements `order: fifo` for best-effort messages, by dropping any that has been overtaken. Reliable messages arrive
 * in order anyway.
 */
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

/**
 * Implements `jitter`, by passing each message on a fixed delay after it was sent. A sender's first message sets that
 * delay.
 */
export class JitterBuffer {
  /** `size` and `weight` are the number and the total length of the reliable messages in the buffer. */
  size = 0
  weight = 0
  private bestEffortLength = 0
  /** The buffered messages, in order of the time at which each is due. */
  private readonly held: { due: number; message: MessageChunk }[] = []
  /** For each sender, what to add to a time on its clock to get the time at which a message is due. */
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
    // The delay is set anew for a first message, or if the network has become much slower or faster, or the clocks have
    // drifted apart.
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
