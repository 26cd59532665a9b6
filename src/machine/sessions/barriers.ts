import { present } from '../../base/assert.js'
import { sizeOf } from '../../spec/move.js'
import type { Cleanup } from '../cleanups.js'
import type { Request } from './rows.js'
import type { SchedulerParts } from './scheduler.js'
import type { Session } from './session.js'

/** The one action of the barrier recipe. */
const WAIT = 'wait'

/**
 * Opens barriers that have more parties than one entry can grant. A barrier has no tokens, so it is enough to decide in
 * one step who passes: the parties up to an arrival. They are then granted a few at a time.
 */
export class LargeBarriers {
  private readonly openings: Cleanup<{ lastArrival: number }>

  constructor(
    private readonly parts: Pick<SchedulerParts, 'cleanups' | 'directory' | 'leases' | 'work' | 'dropIfAbandoned'>,
    grant: (party: Request, now: number) => void,
  ) {
    const { cleanups, directory } = parts
    this.openings = cleanups.define('barrier', function* (name, { lastArrival }, now) {
      const session = directory.get(name)
      for (let party; (party = session?.gathering?.firstsOf(WAIT).first) && party.arrival <= lastArrival; yield) {
        grant(party, now)
      }
      // The parties that came later may be enough to open it again.
      if (session) directory.touch(session)
    })
  }

  /** Whether the session is a barrier that `open` must see to, in place of the forming of groups. */
  handles(session: Session): boolean {
    const { source } = session.row
    if (!('recipe' in source) || source.recipe !== 'barrier') return false
    return partiesOf(session) > this.parts.work.allowance || this.openings.pending(session.name) !== undefined
  }

  /** Returns false if the barrier is complete, and it must be opened in a later entry. */
  open(session: Session): boolean {
    const waiting = session.gathering?.firstsOf(WAIT)
    if (!waiting || waiting.size < partiesOf(session) || this.openings.pending(session.name)) return true
    const { cleanups, leases, work, dropIfAbandoned } = this.parts
    if (work.isSpent || leases.nextDue <= cleanups.now) return false
    const parties = partiesOf(session)
    // A party whose lease has ended must not count. Dropping one changes the session, so this is called again.
    let hasDropped = false
    for (const party of cleanups.size > 0 ? waiting.take(-Infinity, parties) : []) {
      if (work.isSpent || !dropIfAbandoned(party)) continue
      hasDropped = true
      work.spend()
    }
    if (hasDropped) return true
    const last = waiting.size === parties ? waiting.last : waiting.take(-Infinity, parties).at(-1)
    this.openings.start(session.name, { lastArrival: present(last, 'the last party').arrival })
    return true
  }

  /** Whether the request has passed a barrier, and only has yet to be told. */
  hasPassed({ parts: [part], arrival, wait }: Request): boolean {
    const opening = part && wait?.groupArrival === null && this.openings.pending(part.session)
    return opening ? arrival <= opening.lastArrival : false
  }
}

const partiesOf = ({ protocol }: Session): number => sizeOf(present(protocol.groups[0], "the barrier's group"))
