import { present } from '../../base/assert.js'
import { sizeOf } from '../../spec/move.js'
import type { Cleanup, Cleanups } from '../cleanups.js'
import type { WorkLimit } from '../work.js'
import type { Directory } from './directory.js'
import type { Request } from './rows.js'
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
    cleanups: Cleanups,
    directory: Directory,
    private readonly work: WorkLimit,
    grant: (party: Request, now: number) => void,
  ) {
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
    return partiesOf(session) > this.work.allowance || this.openings.pending(session.name) !== undefined
  }

  /** Returns false if the barrier is complete, and the work limit has left it unopened. */
  open(session: Session): boolean {
    const waiting = session.gathering?.firstsOf(WAIT)
    if (!waiting || waiting.size < partiesOf(session) || this.openings.pending(session.name)) return true
    if (this.work.isSpent) return false
    const last = waiting.size === partiesOf(session) ? waiting.last : waiting.take(-Infinity, partiesOf(session)).at(-1)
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
