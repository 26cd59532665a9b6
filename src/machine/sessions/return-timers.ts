import { compareText } from '../../base/collections.js'
import { tokensIn } from '../../petri/net.js'
import { Timers } from '../core/timers.js'
import type { WorkLimit } from '../core/work-limit.js'
import { returnDue, slicesOf } from './returns.js'
import { expireClaims } from './scheduler/pace.js'
import type { Session } from './session.js'

/** Idle sessions ask for an entry only at multiples of this, so that any number of them share one entry. */
const IDLE_WAKE_MS = 1000
/** Returning this many slices costs one unit of work. */
const SLICES_PER_UNIT = 32

const byName = (a: Session, b: Session): number => compareText(a.name, b.name)

/**
 * Returns delayed tokens when they are due. Any entry returns the tokens that are due by its time, but the leader is
 * asked to write an entry for them only if somebody would notice. Both timers follow from a session's state alone.
 */
export class ReturnTimers {
  /** When the first slice of each session is due, or the claims on its tokens end if that is sooner. */
  private readonly due = new Timers<Session>(byName)
  /** When each session needs an entry to be written for it. */
  private readonly wake = new Timers<Session>(byName)

  constructor(
    private readonly work: WorkLimit,
    private readonly markChanged: (session: Session) => void,
  ) {}

  get nextDue(): number {
    return this.wake.nextDue
  }

  /** Whether an entry at this time has tokens to return, although it may have been written for another reason. */
  hasDue(now: number): boolean {
    return this.due.nextDue <= now
  }

  /** Sets the timers of a session that delays tokens. Call it after each change to its slices, marking or waiters. */
  update(session: Session): void {
    const claimsEnd = session.row.pace?.claimsUntil ?? Infinity
    let [first, last, wake] = [claimsEnd, -Infinity, claimsEnd]
    for (const place of session.protocol.returns.keys()) {
      const slices = slicesOf(session, place)
      const due = slices[0]?.[0] ?? Infinity
      first = Math.min(first, due)
      last = Math.max(last, slices.at(-1)?.[0] ?? last)
      // The watchers of a user's protocol are told when an empty place enables an action again.
      const isWatched = 'digest' in session.row.source && tokensIn(session.row.marking, place) <= 0
      if (session.waiterCount > 0 || isWatched) wake = Math.min(wake, due)
    }
    if (first === Infinity) return this.delete(session)
    this.due.set(session, first)
    if (last !== -Infinity) wake = Math.min(wake, Math.ceil(last / IDLE_WAKE_MS) * IDLE_WAKE_MS)
    this.wake.set(session, wake)
  }

  delete(session: Session): void {
    this.due.delete(session)
    this.wake.delete(session)
  }

  /** Returns what is due, as far as the work limit allows. The sessions that asked for this entry go first. */
  expire(now: number): void {
    for (const timers of [this.wake, this.due]) {
      for (let units = this.work.allowance, next; units > 0 && (next = timers.first) && next.key <= now;) {
        this.delete(next.owner)
        units -= this.collect(next.owner, now)
      }
    }
  }

  /** Returns the session's tokens that are due. The result is the units of work that this has cost. */
  collect(session: Session, now: number): number {
    const units = 1 + Math.floor((returnDue(session, now) + session.protocol.returns.size) / SLICES_PER_UNIT)
    expireClaims(session, now)
    this.work.spend(units - 1)
    this.markChanged(session)
    return units
  }
}
