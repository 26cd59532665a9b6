// The qualities that a receiver supplies, one layer each. They read the channel's table as each message passes.
import { Alarm, type Clock } from '../../base/clock.js'
import type { Qualities } from '../../wire/channels.js'
import { LIMITS } from '../../wire/limits.js'
import type { Parcel } from '../../wire/mail.js'

/** A layer forgets its senders when it has seen this many. */
const MOST_SENDERS = 4096

export type Pass = (parcel: Parcel) => void

function remember<T>(bySender: Map<string, T>, sender: string, value: T): void {
  if (bySender.size >= MOST_SENDERS) bySender.clear()
  bySender.set(sender, value)
}

/** `order: fifo` for best effort: a message that has been overtaken is dropped. Reliable ones come in order. */
export function inOrder(qualities: () => Qualities | undefined, pass: Pass): Pass {
  const lastIds = new Map<string, number>()
  return (parcel) => {
    const { sender, id } = parcel
    if (sender !== undefined) {
      if (id > (lastIds.get(sender) ?? -1)) remember(lastIds, sender, id)
      else if (qualities()?.order !== 'none') return
    }
    pass(parcel)
  }
}

/** `jitter`: plays each message a fixed time after it was sent. The first from a sender fixes that time. */
export class Playout {
  /** Of the reliable messages that it holds. */
  size = 0
  weight = 0
  private castLength = 0
  /** By the time at which each is due. */
  private readonly held: { due: number; parcel: Parcel }[] = []
  /** What to add to a sender's clock. */
  private readonly offsets = new Map<string, number>()
  private lastReliableDue = -Infinity
  private readonly alarm: Alarm

  constructor(
    private readonly clock: Clock,
    private readonly qualities: () => Qualities | undefined,
    private readonly pass: Pass,
  ) {
    this.alarm = new Alarm(clock, () => this.play())
  }

  take(parcel: Parcel): void {
    const { held } = this
    const { jitterMs = 0, window = Infinity } = this.qualities() ?? {}
    if (held.length === 0 && jitterMs === 0) return this.pass(parcel)
    let due = this.dueOf(parcel, jitterMs)
    if (parcel.position !== undefined) due = this.lastReliableDue = Math.max(due, this.lastReliableDue)
    held.splice(held.findLastIndex((other) => other.due <= due) + 1, 0, { due, parcel })
    this.count(parcel, 1)
    while (held.length - this.size > window || this.castLength > LIMITS.windowBytes) {
      const oldestCast = held.findIndex((other) => other.parcel.position === undefined)
      for (const dropped of held.splice(oldestCast, 1)) this.count(dropped.parcel, -1)
    }
    this.play()
  }

  close(): void {
    this.alarm.clear()
  }

  private dueOf({ origin, sentAt }: Parcel, jitterMs: number): number {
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
    for (const { parcel } of held.splice(0, early === -1 ? held.length : early)) {
      this.count(parcel, -1)
      this.pass(parcel)
    }
    if (held[0]) this.alarm.ringBy(held[0].due)
  }

  private count({ position, text }: Parcel, change: 1 | -1): void {
    if (position === undefined) return void (this.castLength += change * text.length)
    this.size += change
    this.weight += change * text.length
  }
}
