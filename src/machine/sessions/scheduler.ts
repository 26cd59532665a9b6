import { quote } from '../../wire/errors.js'
import { Heap } from '../heap.js'
import { type Choice, chooseIn } from './choice.js'
import { byName, type Directory } from './directory.js'
import { who } from './explain.js'
import type { Grants } from './grants.js'
import { Order } from './order.js'
import type { Patiences } from './patience.js'
import { victimsIn } from './preempt.js'
import { compareWaiters } from './queue.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'
import type { Waiting } from './waiting.js'

/** The request that is being applied. It hears of its grant in its reply, and a try preempts nobody. */
export interface Asking {
  request: Request
  trying: boolean
}

/**
 * After each change, grants all that may go, in the cluster-wide order. It looks only at the sessions that changed and
 * those that depend on them. Looking at any other would change nothing, so replicas need not agree on which these are.
 */
export class Scheduler {
  /** All that have changed in this step. */
  private changed: Session[] = []

  constructor(
    private readonly directory: Directory,
    private readonly waiting: Waiting,
    private readonly patiences: Patiences,
    private readonly grants: Grants,
    private readonly announce: (grant: Request) => void,
  ) {}

  /** Works out again what is not stored: who is stopped where, and which sessions depend on which. */
  restore(withQueues: Set<Session>): void {
    const sessions = [...withQueues].sort(byName)
    const order = new Order()
    for (const session of sessions) {
      chooseIn(session, order)
      victimsIn(session, undefined)
    }
    this.patiences.survey(new Set(sessions))
  }

  settle(now: number, asking?: Asking): void {
    // Revoking a grant that has no lease frees its tokens at once, which changes its sessions again.
    while (this.directory.hasChanged) {
      const changed = this.directory.takeChanged()
      for (const session of changed) this.waiting.formGroups(session)
      const affected = this.affectedBy(changed)
      if (affected.length === 0) continue
      const scope = new Set(affected)
      this.grantInOrder(scope, now, asking?.request)
      this.patiences.review(scope, now)
      this.preempt(scope, asking?.trying ? asking.request : undefined)
    }
    for (const session of this.changed) this.directory.settled(session)
    this.changed = []
  }

  /** Some may be listed twice. */
  private affectedBy(changed: Session[]): Session[] {
    const affected: Session[] = []
    for (const session of changed) {
      this.changed.push(session)
      for (const one of session.takeWithDependents()) {
        if (one.lanes.size > 0) affected.push(one)
        else one.holdingBack = undefined
      }
    }
    return affected
  }

  /** Adds to `scope` the sessions that its grants affect. */
  private grantInOrder(scope: Set<Session>, now: number, asking: Request | undefined): void {
    /** Each session's best choice when it was last looked at. Another's grant may since have spoilt it. */
    const offers = new Heap<Session, Choice>((a, b) => compareWaiters(a.place, b.place))
    let order = new Order()
    const offer = (session: Session): Choice | undefined => {
      const choice = chooseIn(session, order)
      if (choice) offers.set(session, choice)
      else offers.delete(session)
      return choice
    }
    for (const session of scope) offer(session)
    for (let first; (first = offers.first);) {
      const { owner: session, key: offered } = first
      const choice = offer(session)
      if (choice?.place !== offered.place) continue
      offers.delete(session)
      const { members } = choice.waiter
      this.waiting.take(choice.waiter)
      this.grants.start(members, now)
      for (const member of members) if (member !== asking) this.announce(member)
      order = new Order()
      for (const affected of new Set(this.affectedBy(this.directory.takeChanged()))) {
        scope.add(affected)
        offer(affected)
      }
    }
  }

  /** A victim may hold in several sessions, so each chooses only once those before it have revoked theirs. */
  private preempt(scope: Set<Session>, exempt: Request | undefined): void {
    const candidates = [...scope].filter(({ lanes }) => lanes.values().some(({ demand }) => demand.preempts.length > 0))
    for (const session of candidates.filter((one) => victimsIn(one, exempt).size > 0).sort(byName)) {
      for (const [victim, waiter] of victimsIn(session, exempt)) {
        const action = session.partsOf(waiter)[0]?.action ?? ''
        this.grants.revoke(victim, 'abort', `${who(waiter)} preempted it for ${quote(action)}`)
      }
    }
  }
}
