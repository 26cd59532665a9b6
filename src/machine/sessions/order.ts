import { present } from '../../base/assert.js'
import { fire, isEnabled, type Marking } from '../../petri/net.js'
import type { Action } from '../../spec/compile.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'

/**
 * Who goes next in a session, as it stands now. Waiters for one action are enabled together and ordered by arrival,
 * so the head of each queue speaks for the rest.
 */
export class Order {
  /** The first waiter for each action, by priority and then arrival. */
  readonly heads: Request[]
  private settledMarking: Marking | undefined

  constructor(private readonly session: Session) {
    this.heads = [...session.waiting.values()].map((line) => present(line.first, 'a head')).sort(this.compare)
  }

  readonly compare = (a: Request, b: Request): number =>
    this.session.action(b.action).priority - this.session.action(a.action).priority || a.arrival - b.arrival

  /** The request to grant, or else the waiters that are holding back one that could start. */
  next(): Request | Set<Request> {
    const holdingBack = new Set<Request>()
    if (!this.session.row.started) return holdingBack
    const enabled = this.heads.filter(({ action }) =>
      isEnabled(this.session.action(action).start, this.session.row.marking),
    )
    if (enabled[0] && enabled[0] === this.heads[0]) return enabled[0]
    const candidates = new Set(enabled)
    for (const { action } of enabled) {
      for (const holder of this.session.waitingHolders) {
        const first = holder.waits.get(action)?.first
        if (first) candidates.add(first)
      }
    }
    for (const candidate of [...candidates].sort(this.compare)) {
      const ahead = this.reservationsAgainst(candidate)
      if (ahead.length === 0) return candidate
      for (const waiter of ahead) holdingBack.add(waiter)
    }
    return holdingBack
  }

  reservationsAgainst(request: Request): Request[] {
    // A holder passes those who came after its grant: they may be waiting for it, and it must not wait for them.
    const oldestGrant = this.session.actor(request)?.grants.first?.fence ?? Infinity
    const action = this.session.action(request.action)
    return this.heads.filter(
      (waiter) =>
        this.compare(waiter, request) < 0 &&
        oldestGrant > waiter.fenceAtArrival &&
        request.arrival > (waiter.patience?.passThrough ?? 0) &&
        competes(action, this.session.action(waiter.action)) &&
        this.reserves(waiter),
    )
  }

  /** A waiter reserves if it would be enabled once the running actions finish. Parked ones may never do so. */
  private reserves(waiter: Request): boolean {
    if (!this.settledMarking) {
      this.settledMarking = [...this.session.row.marking]
      for (const [action, grants] of this.session.held) {
        fire(this.session.action(action).finish, this.settledMarking, grants.size)
      }
    }
    return isEnabled(this.session.action(waiter.action).start, this.settledMarking)
  }
}

function competes(later: Action, waiter: Action): boolean {
  if (waiter.start.atLeast.some(({ place }) => later.takes.has(place))) return true
  for (const place of waiter.reads) if (later.changes.has(place)) return true
  return false
}
