// A rate's tokens return one period after the log time of their grant. Work that begins long after that time falls into
// the next period and breaks the limit, so whoever hands a grant to a program first checks how old the grant is.

/** A reply or an event has this field if its request spends from a rate. */
export interface Spending {
  /** The log time at which the request was granted or, in the reply `queued`, at which it began to wait. */
  at: number
  /** The shortest period of the request's rates, in milliseconds. */
  per: number
}

/** A grant is late once it may be older than this share of its period. The share grows to `most` on a slow network. */
const LATE_SHARE = { usual: 0.05, most: 0.08 }
/** No grant is late before it has this age, however short its period is. */
const MIN_LATE_MS = 5
/** The leader's clock is assumed to gain at most this share on the local one. Quartz clocks differ far less. */
const DRIFT = 0.0005
/** Log time is in whole milliseconds. */
const ROUNDING_MS = 1
/** The cluster counts as slow to reach only when this many round trips, one after the other, have all been slow. */
const SLOW_ROUNDS = 10
/** For a period at least this long, each of those rounds is this long too, so that a busy moment does not count. */
const LONG_ROUND_MS = 1000
/** On a slow network, a grant may be this many times as old as the quickest recent round trip. */
const SLOW_FACTOR = 1.5

/** Keeps the quickest round trip of each of the latest rounds. Commands that were under way together share a round. */
class Rounds {
  private readonly quickest: number[] = []
  private beganAt = -Infinity

  constructor(private readonly minLengthMs: number) {}

  get isFull(): boolean {
    return this.quickest.length === SLOW_ROUNDS
  }

  get quickestMs(): number {
    return Math.min(...this.quickest)
  }

  add(sentAt: number, now: number): void {
    const { quickest } = this
    if (sentAt < this.beganAt || now < this.beganAt + this.minLengthMs) {
      quickest.push(Math.min(quickest.pop() ?? Infinity, now - sentAt))
      return
    }
    this.beganAt = now
    if (quickest.push(now - sentAt) > SLOW_ROUNDS) quickest.shift()
  }
}

/**
 * Tells whether a grant is late, without comparing the clocks of two machines. The argument has three steps:
 *
 * 1. A command that was sent at the local time S got the log time L, so log time was at most L at the time S.
 * 2. Log time may lag after a failover, but never runs ahead, so at the local time T it is at most L + (T - S).
 * 3. A grant with the log time G has therefore used up at most L + (T - S) - G of its period.
 *
 * The bound holds wherever the grant was delayed: in a frozen leader, in a socket, or in a blocked event loop.
 */
export class GrantAges {
  /** The command that gives the lowest bound on log time. */
  private best: { sentAt: number; logTime: number } | undefined
  private readonly rounds = { short: new Rounds(0), long: new Rounds(LONG_ROUND_MS) }

  constructor(readonly clock: { now(): number }) {}

  /** Takes in the reply to a command, which was first sent no earlier than `sentAt` and was applied at `logTime`. */
  onReply(sentAt: number, logTime: number): void {
    const now = this.clock.now()
    const [before, bound] = [this.best, this.logTimeBound(now)]
    this.best = { sentAt, logTime }
    // A bound that log time has overtaken is dropped, since it shows that the leader's clock gains more than `DRIFT`.
    if (bound >= logTime && bound < this.logTimeBound(now)) this.best = before
    this.rounds.short.add(sentAt, now)
    this.rounds.long.add(sentAt, now)
  }

  /** Returns how much of its period a grant may have used up by now, in milliseconds. */
  ageOf({ at }: Spending): number {
    const age = this.logTimeBound(this.clock.now()) - at
    return age < 0 ? Infinity : age
  }

  isLate(spending: Spending): boolean {
    const { per } = spending
    const { quickestMs, isFull } = per < LONG_ROUND_MS ? this.rounds.short : this.rounds.long
    // The cap is lifted once the network has stayed slow, or the client would refresh its grant for ever.
    const networkMs = Math.min(SLOW_FACTOR * quickestMs, isFull ? Infinity : LATE_SHARE.most * per)
    return this.ageOf(spending) > Math.max(LATE_SHARE.usual * per, MIN_LATE_MS, networkMs)
  }

  private logTimeBound(now: number): number {
    return this.best ? this.best.logTime + ROUNDING_MS + (now - this.best.sentAt) * (1 + DRIFT) : Infinity
  }
}
