import type { Activity, ActivityType, Outcome } from '../../api/history.js'
import type { Activities } from '../core/activities.js'
import type { Leases } from '../core/leases.js'
import type { Ending, Request } from './rows.js'

/** Reports grants, their ends and the ends of waits to the change feed. Call each method before the request changes. */
export class RequestActivities {
  constructor(
    private readonly activities: Activities,
    private readonly leases: Leases,
  ) {}

  /** The request must have its fence and the date of its grant already. */
  granted(request: Request): void {
    if (this.activities.isWanted)
      this.activities.report(this.create('granted', request, request.fire ? 'finished' : null))
  }

  released(grant: Request, as: Ending | 'park' | 'taken-over'): void {
    const { hold } = grant
    // A parked grant, and one whose release has been deferred, were reported when their holders gave them up.
    if (!this.activities.isWanted || !hold || (hold.orphaned && hold.revokedAs)) return
    this.activities.report(this.create('released', grant, this.outcomeOf(grant, as)))
  }

  waitEnded(request: Request, outcome: Outcome): void {
    if (!this.activities.isWanted) return
    this.activities.report(this.create('wait-ended', request, this.hasLostLease(request) ? 'lease-lost' : outcome))
  }

  private outcomeOf(grant: Request, as: Ending | 'park' | 'taken-over'): Outcome {
    const { hold } = grant
    if (as === 'taken-over') return as
    // At cluster version 1, an operator's choice is the only thing that revokes a grant with an ending other than abort.
    if (hold?.choices || (hold?.revokedAs ?? 'abort') !== 'abort' || (hold?.orphaned && as !== 'abort')) return 'forced'
    if (hold?.revokedAs || hold?.orphaned) return 'revoked'
    if (as === 'abort') return this.hasLostLease(grant) ? 'lease-lost' : 'aborted'
    return as === 'finish' ? 'finished' : 'unused'
  }

  /** A lease that has ended before its deadline was closed by its client. */
  private hasLostLease(request: Request): boolean {
    const lease = this.leases.get(request.lease)
    return lease?.ended === true && lease.deadline <= this.activities.calendar.logTime
  }

  private create(type: ActivityType, request: Request, outcome: Outcome | null): Activity {
    const { parts, lease } = request
    const sessions = parts.map(({ session }) => session)
    const actions = parts.map(({ action }) => action)
    const activity = this.activities.create(type, this.leases.get(lease), sessions, actions)
    // An owned grant outlives its lease.
    if (lease >= 0) activity.lease = lease
    activity.label = request.label
    activity.client = request.client ?? activity.client
    const { since, waitedMs = null } = request
    const ageMs = since === undefined ? null : Math.max(0, this.activities.calendar.now - since)
    if (type !== 'wait-ended') activity.fence = request.fence
    activity.waitedMs = type === 'wait-ended' ? ageMs : waitedMs
    if (type === 'released') activity.heldMs = ageMs
    activity.outcome = outcome
    return activity
  }
}
