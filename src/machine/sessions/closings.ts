import { type Failure, quote } from '../../wire/errors.js'
import type { Cleanup, Cleanups } from '../cleanups.js'
import type { Counters } from '../counters.js'
import type { Directory } from './directory.js'
import type { Enrolment } from './enrolment.js'
import type { Grants } from './grants.js'
import type { Requests } from './requests.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'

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

interface Parts {
  cleanups: Cleanups
  counters: Counters
  directory: Directory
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
export class Closings {
  private readonly cleanup: Cleanup<Closing>

  constructor(private readonly parts: Parts) {
    this.cleanup = parts.cleanups.define('session', (name, closing) => this.steps(name, closing))
    parts.directory.isBeingClosed = (name) => this.cleanup.pending(name) !== undefined
  }

  begin({ name }: Session): void {
    const { counters } = this.parts
    const [lastArrival, lastFence] = [counters.last('arrival'), counters.last('fence')]
    this.cleanup.start(name, { lastArrival, lastFence, revokedThrough: 0 })
  }

  /** Ends a wait in a session that has been closed, if the cleanup has yet to reach it. Returns whether it did. */
  dropIfClosed(request: Request): boolean {
    const part = request.parts.find(
      ({ session }) => request.arrival <= (this.cleanup.pending(session)?.lastArrival ?? 0),
    )
    if (part) this.parts.requests.drop(request, closed(part.session))
    return part !== undefined
  }

  private *steps(name: string, closing: Closing): Generator<undefined, undefined> {
    const { directory, requests, grants, enrolment } = this.parts
    const session = directory.find(name)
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
    yield* this.parts.closeChannels(name, error)
    directory.touch(session)
  }
}
