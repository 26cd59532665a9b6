import { present } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { fire, isEnabled } from '../../petri/net.js'
import type { Stake } from '../../spec/compile.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'

/** The waiters that reserve each stake, in order. */
type Reservations = Map<Stake, Set<Request>>

/**
 * Who goes next in a session, as it stands now. Waiters for one action are enabled together and ordered by arrival,
 * so the head of each queue speaks for the rest.
 */
export class Order {
  /** The first waiter for each action, by priority and then arrival. */
  readonly heads: Request[]
  private reservations: Reservations | undefined

  constructor(private readonly session: Session) {
    this.heads = [...session.waiting.values()].map((line) => present(line.first, 'a head')).sort(this.compare)
  }

  readonly compare = (a: Request, b: Request): number =>
    this.session.action(b.action).priority - this.session.action(a.action).priority || a.arrival - b.arrival

  /** The request to grant, or else the waiters that are holding back one that could start. */
  next(): Request | Set<Request> {
    const { started, marking } = this.session.row
    const enabled = this.heads.filter(({ action }) => started && isEnabled(this.session.action(action).start, marking))
    if (enabled[0] && enabled[0] === this.heads[0]) return enabled[0]
    let best: Request | undefined
    for (const head of enabled) {
      if (best && this.compare(best, head) < 0) break
      const free = this.firstFree(head)
      if (free && (!best || this.compare(free, best) < 0)) best = free
    }
    return best ?? this.holdingBack(enabled)
  }

  /** A waiter that this request may not pass. */
  reservationAgainst(request: Request): Request | undefined {
    const [waiter] = this.against(request, (this.reservations ??= this.gatherReservations()))
    return waiter
  }

  /** What holds back one request holds back the rest of its queue too, but for holders older than that waiter. */
  private firstFree(head: Request): Request | undefined {
    let candidate: Request | undefined = head
    while (candidate) {
      const waiter = this.reservationAgainst(candidate)
      if (!waiter) return candidate
      candidate = this.session.waitingHolders.get(head.action)?.firstHoldingSince(waiter.fenceAtArrival)
    }
    return undefined
  }

  private holdingBack(enabled: Request[]): Set<Request> {
    const found = new Set<Request>()
    if (enabled.length === 0) return found
    // Each waiter is struck off as it is found, which uses up the reservations gathered so far.
    const unfound = this.reservations ?? this.gatherReservations()
    this.reservations = undefined
    for (const head of enabled) {
      for (const waiter of this.against(head, unfound)) {
        found.add(waiter)
        for (const stake of this.session.action(waiter.action).claims) unfound.get(stake)?.delete(waiter)
      }
    }
    return found
  }

  private *against(request: Request, reservations: Reservations): Generator<Request, undefined> {
    // A holder passes those who came after its grant: they may be waiting for it, and it must not wait for them.
    const oldestGrant = this.session.actor(request)?.grants.first?.fence ?? Infinity
    for (const stake of this.session.action(request.action).threatens) {
      for (const waiter of reservations.get(stake) ?? []) {
        if (this.compare(waiter, request) >= 0) break
        if (oldestGrant > waiter.fenceAtArrival && request.arrival > (waiter.patience?.passThrough ?? 0)) yield waiter
      }
    }
  }

  /** A waiter reserves if it would be enabled once the running actions finish. Parked ones may never do so. */
  private gatherReservations(): Reservations {
    const { session } = this
    const settled = [...session.row.marking]
    for (const [action, grants] of session.held) fire(session.action(action).finish, settled, grants.size)
    const reservations: Reservations = new Map()
    for (const waiter of this.heads) {
      const { start, claims } = session.action(waiter.action)
      if (!isEnabled(start, settled)) continue
      for (const stake of claims) getOrAdd(reservations, stake, () => new Set<Request>()).add(waiter)
    }
    return reservations
  }
}
