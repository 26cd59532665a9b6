import type { Failure } from '../../api/errors.js'
import type { Cleanup, Cleanups } from '../core/cleanups.js'
import type { Counters } from '../core/counters.js'
import type { Grants } from './grants.js'
import type { Requests } from './requests.js'
import type { Participant, Request } from './rows.js'
import type { SessionTable } from './session-table.js'

/** The stored progress of ending one participant's requests. */
interface Departure {
  session: string
  name: string
  /**
   * The last arrival number at the time of leaving. The name can be enrolled again once all its requests have ended, so
   * a request with a later number belongs to the new participant.
   */
  lastArrival: number
  /** The reason why the participant was evicted, or null if it left by itself. */
  eviction: Failure | null
  /** The fence of the last grant that has been revoked. */
  revokedThrough: number
}

const subjectOf = (session: string, name: string): string => JSON.stringify([session, name])

/**
 * Ends the waits and grants of participants that have left, as a cleanup that may take several entries. An evicted
 * participant may still be working under its grants, so those are revoked and not ended at once.
 */
export class Departures {
  /** Called for each request that has ended because its participant left by itself. */
  onAborted: ((request: Request) => void) | undefined
  private readonly cleanup: Cleanup<Departure>

  constructor(
    cleanups: Cleanups,
    private readonly counters: Counters,
    private readonly sessionTable: SessionTable,
    private readonly requests: Requests,
    private readonly grants: Grants,
  ) {
    this.cleanup = cleanups.define('participant', (_, departure) => this.steps(departure))
  }

  begin({ session, name }: Participant, eviction: Failure | null = null): void {
    const lastArrival = this.counters.last('arrival')
    this.cleanup.start(subjectOf(session, name), { session, name, lastArrival, eviction, revokedThrough: 0 })
  }

  /**
   * Ends or revokes a request whose participant has left, if the cleanup has yet to reach it. Returns whether it did.
   */
  endIfLeft(request: Request): boolean {
    return request.parts.some(({ session, participant }) => {
      const departure = participant !== null && this.cleanup.pending(subjectOf(session, participant))
      if (!departure || request.arrival > departure.lastArrival) return false
      this.end(request, departure)
      return true
    })
  }

  private *steps(departure: Departure): Generator<undefined, undefined> {
    const { name, lastArrival } = departure
    const session = this.sessionTable.get(departure.session)
    for (let wait; (wait = session?.waitsBy.get(name)?.first) && wait.arrival <= lastArrival; yield) {
      this.end(wait, departure)
    }
    const nextGrant = (): Request | undefined => session?.grantsBy.get(name)?.above(departure.revokedThrough)
    for (let grant; (grant = nextGrant()) && grant.arrival <= lastArrival; yield) {
      departure.revokedThrough = grant.fence
      this.end(grant, departure)
    }
  }

  private end(request: Request, { eviction }: Departure): void {
    if (eviction && request.state === 'held') return this.grants.revoke(request, 'abort', eviction.message)
    if (eviction && request.state === 'waiting') return this.requests.drop(request, eviction)
    if (request.state === 'done') return
    this.requests.abort(request)
    this.onAborted?.(request)
  }
}
