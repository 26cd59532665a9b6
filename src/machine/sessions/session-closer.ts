import { type Failure, quote } from '../../api/errors.js'
import type { Cleanup, Cleanups } from '../core/cleanups.js'
import type { Counters } from '../core/counters.js'
import type { Enrolment } from './enrolment.js'
import type { Grants } from './grants.js'
import type { Requests } from './requests.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'
import type { SessionTable } from './session-table.js'

/**
 * The stored progress of closing one session. A recipe's session stays open to new requests, so the closing covers only
 * the waits up to `lastArrival` and the grants up to `lastFence`.
 */
interface Closing {
  lastArrival: number
  lastFence: number
  /** The fence of the last grant that has been revoked. */
  revokedThrough: number
}

interface Components {
  cleanups: Cleanups
  counters: Counters
  sessionTable: SessionTable
  requests: Requests
  grants: Grants
  enrolment: Enrolment
  closeChannels(session: string, error: Failure): Generator<undefined, undefined>
}

const closed = (name: string): Failure => ({ code: 'REVOKED', message: `the session ${quote(name)} was closed` })

/**
 * Empties the sessions that an operator has closed. It ends their waits, then revokes their grants, and then removes
 * their participants and channels. The work is a cleanup, so a large session is emptied over several entries.
 */
export class SessionCloser {
  private readonly cleanup: Cleanup<Closing>

  constructor(private readonly components: Components) {
    this.cleanup = components.cleanups.define('session', (name, closing) => this.steps(name, closing))
    components.sessionTable.isBeingClosed = (name) => this.cleanup.pending(name) !== undefined
  }

  begin({ name }: Session): void {
    const { counters } = this.components
    const [lastArrival, lastFence] = [counters.last('arrival'), counters.last('fence')]
    this.cleanup.start(name, { lastArrival, lastFence, revokedThrough: 0 })
  }

  /** Ends a wait in a session that has been closed, if the cleanup has yet to reach it. Returns whether it did. */
  dropIfClosed(request: Request): boolean {
    const part = request.parts.find(
      ({ session }) => request.arrival <= (this.cleanup.pending(session)?.lastArrival ?? 0),
    )
    if (part) this.components.requests.drop(request, closed(part.session))
    return part !== undefined
  }

  private *steps(name: string, closing: Closing): Generator<undefined, undefined> {
    const { sessionTable, requests, grants, enrolment } = this.components
    const session = sessionTable.find(name)
    const error = closed(name)
    for (let wait; (wait = session.waitList?.first) && wait.arrival <= closing.lastArrival; yield) {
      requests.drop(wait, error)
    }
    // A parked grant that is adopted during the closing gets a later fence, so a session that is going away has no
    // bound.
    const lastFence = session.row.closing ? Infinity : closing.lastFence
    for (let grant; (grant = session.grantAbove(closing.revokedThrough)) && grant.fence <= lastFence; yield) {
      closing.revokedThrough = grant.fence
      if (grant.state === 'parked') grants.end(grant, 'rollback', name)
      else grants.revoke(grant, 'abort', error.message)
    }
    for (let participant; (participant = session.participantList?.first); yield) enrolment.expel(participant, error)
    yield* this.components.closeChannels(name, error)
    sessionTable.markChanged(session)
  }
}
