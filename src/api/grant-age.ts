// A rate's tokens return one period after the log time of their grant. Work that begins long after that time falls into
// the next period and breaks the limit, so whoever hands a grant to a program first checks how old the grant is.

/** A reply or an event has this field if its request spends from a rate. */
export interface Spending {
  /** The log time at which the request was granted or, in the reply `queued`, at which it began to wait. */
  at: number
  /** The shortest period of the request's rates, in milliseconds. */
  per: number
}

/** A grant is late once it may be older than this share of its period. */
const LATE_SHARE = 1 / 20
/** No grant is late before it has this age, however short its period is. */
const MIN_LATE_MS = 5
/** The leader's clock is assumed to gain at most this share on the local one. Quartz clocks differ far less. */
const DRIFT = 0.0005
/** Log time is in whole milliseconds. */
const ROUNDING_MS = 1
/** The cluster counts as slow to reach only when this many round trips, one after the other, have all been slow. */
const SLOW_ROUNDS = 10
/** On a slow network, a grant may be this many times as old as the quickest recent round trip. */
const SLOW_FACTOR = 1.5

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
  /** The quickest round trip in each of the latest rounds. Commands that were under way together form one round. */
  private readonly rounds: number[] = []
  private roundEndedAt = -Infinity

  constructor(readonly clock: { now(): number }) {}

  /** Takes in the reply to a command, which was first sent no earlier than `sentAt` and was applied at `logTime`. */
  onReply(sentAt: number, logTime: number): void {
    const now = this.clock.now()
    const [before, bound] = [this.best, this.logTimeBound(now)]
    this.best = { sentAt, logTime }
    // A bound that log time has overtaken is dropped, since it shows that the leader's clock gains more than `DRIFT`.
    if (bound >= logTime && bound < this.logTimeBound(now)) this.best = before
    this.noteRoundTrip(sentAt, now)
  }

  /** Returns how much of its period a grant may have used up by now, in milliseconds. */
  ageOf({ at }: Spending): number {
    const age = this.logTimeBound(this.clock.now()) - at
    return age < 0 ? Infinity : age
  }

  isLate(spending: Spending): boolean {
    // Without this floor, a client on a slow network would refresh its grant for ever.
    const networkMs = this.rounds.length < SLOW_ROUNDS ? 0 : SLOW_FACTOR * Math.min(...this.rounds)
    return this.ageOf(spending) > Math.max(LATE_SHARE * spending.per, MIN_LATE_MS, networkMs)
  }

  private logTimeBound(now: number): number {
    return this.best ? this.best.logTime + ROUNDING_MS + (now - this.best.sentAt) * (1 + DRIFT) : Infinity
  }

  private noteRoundTrip(sentAt: number, now: number): void {
    const { rounds } = this
    if (sentAt < this.roundEndedAt) return void rounds.push(Math.min(rounds.pop() ?? Infinity, now - sentAt))
    this.roundEndedAt = now
    if (rounds.push(now - sentAt) > SLOW_ROUNDS) rounds.shift()
  }
}
