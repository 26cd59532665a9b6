import { assertDefined } from '../../../base/assert.js'
import { sizeOf } from '../../../spec/action.js'
import type { Cleanup, Cleanups } from '../../core/cleanups.js'
import type { Leases } from '../../core/leases.js'
import type { WorkLimit } from '../../core/work-limit.js'
import type { Request } from '../rows.js'
import type { Session } from '../session.js'
import type { SessionTable } from '../session-table.js'

/** The name of the barrier recipe's only action. */
const WAIT = 'wait'

export interface BarrierComponents {
  sessionTable: SessionTable
  leases: Leases
  work: WorkLimit
  cleanups: Cleanups
  /**
   * Ends a wait that an unfinished cleanup is going to end anyway, such as a wait whose lease has ended. Returns
   * whether the wait was ended.
   */
  dropIfAbandoned: (wait: Request) => boolean
}

/**
 * Opens barriers that have more parties than one log entry can grant. A barrier has no tokens, so one step only has to
 * decide who passes: all parties up to an arrival number. A cleanup then grants those parties a few at a time.
 */
export class LargeBarriers {
  private readonly openings: Cleanup<{ lastArrival: number }>

  constructor(
    private readonly components: BarrierComponents,
    grant: (party: Request, now: number) => void,
  ) {
    const { cleanups, sessionTable } = components
    this.openings = cleanups.define('barrier', function* (name, { lastArrival }, now) {
      const session = sessionTable.get(name)
      for (
        let party;
        (party = session?.incompleteGroups?.firstsOf(WAIT).first) && party.arrival <= lastArrival;
        yield
      ) {
        grant(party, now)
      }
      // The parties that came later may be enough to open the barrier again.
      if (session) sessionTable.markChanged(session)
    })
  }

  /** Whether the session is a large barrier, for which the scheduler calls `open` instead of forming a group. */
  handles(session: Session): boolean {
    const { source } = session.row
    if (!('recipe' in source) || source.recipe !== 'barrier') return false
    return partiesOf(session) > this.components.work.allowance || this.openings.pending(session.name) !== undefined
  }

  /** Opens the barrier if all its parties are waiting. Returns false if the opening must wait for a later entry. */
  open(session: Session): boolean {
    const waiting = session.incompleteGroups?.firstsOf(WAIT)
    if (!waiting || waiting.size < partiesOf(session) || this.openings.pending(session.name)) return true
    const { cleanups, leases, work, dropIfAbandoned } = this.components
    if (work.isSpent || leases.nextDue <= cleanups.now) return false
    const parties = partiesOf(session)
    // A party whose lease has ended must not count. Dropping a party changes the session, so `open` is then called
    // again.
    let hasDropped = false
    for (const party of cleanups.size > 0 ? waiting.take(-Infinity, parties) : []) {
      if (work.isSpent || !dropIfAbandoned(party)) continue
      hasDropped = true
      work.spend()
    }
    if (hasDropped) return true
    const last = waiting.size === parties ? waiting.last : waiting.take(-Infinity, parties).at(-1)
    this.openings.start(session.name, { lastArrival: assertDefined(last, 'the last party').arrival })
    return true
  }

  /** Whether a barrier has opened for the request, although the cleanup has not granted the request yet. */
  hasPassed({ parts: [part], arrival, wait }: Request): boolean {
    const opening = part && wait?.groupArrival === null && this.openings.pending(part.session)
    return opening ? arrival <= opening.lastArrival : false
  }
}

const partiesOf = ({ protocol }: Session): number => sizeOf(assertDefined(protocol.groups[0], "the barrier's group"))
