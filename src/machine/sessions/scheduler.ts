import { getOrAdd } from '../../base/collections.js'
import { quote } from '../../wire/errors.js'
import { byName, type Directory } from './directory.js'
import { who } from './explain.js'
import type { Grants } from './grants.js'
import type { Ledger } from './ledger.js'
import { type Choice, Order, PASSES_TO_INSIST } from './order.js'
import type { Patiences } from './patience.js'
import { victimsIn } from './preempt.js'
import { compareWaiters, type Queue, type Waiter } from './queue.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'
import type { Waiting } from './waiting.js'

/** The request of the operation that is being applied. It hears of its grant in its reply, and a try preempts nobody. */
export interface Asking {
  request: Request
  trying: boolean
}

/** After each change, grants all that may go, in the cluster-wide order. It looks only at sessions that can be affected. */
export class Scheduler {
  constructor(
    private readonly directory: Directory,
    private readonly ledger: Ledger,
    private readonly waiting: Waiting,
    private readonly patiences: Patiences,
    private readonly grants: Grants,
    private readonly announce: (grant: Request) => void,
  ) {}

  settle(now: number, asking?: Asking): void {
    const affected = new Set<Session>()
    // Revoking a grant that has no lease frees its tokens at once, which changes its sessions again.
    for (let changed; (changed = this.directory.takeChanged()).length > 0;) {
      for (const session of changed) {
        affected.add(session)
        this.waiting.formGroups(session)
      }
      const scope = withTangled(changed.filter((session) => session.lanes.size > 0))
      if (scope.size === 0) continue
      this.grantInOrder(scope, now, asking?.request)
      for (const session of this.directory.takeChanged()) {
        affected.add(session)
        scope.add(session)
      }
      this.runPatience(withTangled(scope), now)
      this.preempt(scope, asking?.trying ? asking.request : undefined)
    }
    for (const session of affected) this.directory.settled(session)
  }

  private grantInOrder(scope: Set<Session>, now: number, asking: Request | undefined): void {
    /** Each session's best choice when it was last looked at, with the first in order at the end. */
    const choices: (Choice & { session: Session })[] = []
    /** For each session, those in which a waiter that spans it holds someone back. */
    const dependents = new Map<Session, Set<Session>>()
    let order = new Order()
    const next = (session: Session): Choice | undefined =>
      order.next(session, (blocker) => {
        if (!blocker.spansSessions) return
        for (const other of blocker.demands) getOrAdd(dependents, other.session, () => new Set()).add(session)
      })
    const offer = (session: Session, choice = next(session)): void => {
      if (choice) choices.splice(slotFor(choices, choice), 0, { ...choice, session })
    }
    const offered = [...scope].flatMap((session) =>
      [next(session) ?? []].flat().map((choice) => ({ ...choice, session })),
    )
    for (const choice of offered.sort((a, b) => compareWaiters(b.place, a.place))) choices.push(choice)

    for (let stale; (stale = choices.pop());) {
      const choice = next(stale.session)
      if (!choice) continue
      if (choice.place !== stale.place) {
        offer(stale.session, choice)
        continue
      }
      const { waiter } = choice
      const sessions = waiter.queue.demands.map(({ session }) => session)
      this.grant(waiter, now, asking)
      order = new Order()
      const stirred = new Set(sessions)
      for (const session of sessions) {
        for (const other of dependents.get(session) ?? []) stirred.add(other)
        dependents.delete(session)
        if (scope.has(session)) continue
        for (const other of withTangled([session])) stirred.add(other)
      }
      for (const session of stirred) {
        scope.add(session)
        offer(session)
      }
    }
  }

  private grant(waiter: Waiter, now: number, asking: Request | undefined): void {
    this.notePassed(waiter)
    this.waiting.take(waiter)
    this.grants.start(waiter.members, now)
    for (const member of waiter.members) if (member !== asking) this.announce(member)
  }

  private notePassed(passer: Waiter): void {
    for (const { session, threatens } of passer.queue.demands) {
      for (const { demand, unpassed } of session.lanes.values()) {
        if (unpassed.size === 0 || !demand.claims.some((stake) => threatens.includes(stake))) continue
        for (let passed; (passed = unpassed.first) && compareWaiters(passed, passer) < 0;) {
          unpassed.delete(passed.arrival)
          if (passed.wait.passedIn.length === PASSES_TO_INSIST) continue
          passed.wait.passedIn.push(session.name)
          this.ledger.save(passed.lead)
        }
      }
    }
  }

  /** Nothing more can be granted, so every queue that is enabled is being held back. */
  private runPatience(scope: Set<Session>, now: number): void {
    const order = new Order()
    const heldBack = new Set<Queue>()
    for (const session of scope) for (const queue of order.enabledIn(session)) heldBack.add(queue)
    const holdingBack = order.holdingBack(heldBack)
    for (const queue of holdingBack) this.patiences.start(queue, now)
    for (const session of scope) {
      for (const waiter of this.patiences.runningIn(session)) {
        if (!holdingBack.has(waiter.queue)) this.patiences.pause(waiter, now)
      }
      for (const queue of session.tangled)
        if (!holdingBack.has(queue) && !heldBack.has(queue)) this.tangle(queue, false)
    }
    for (const queue of [...holdingBack, ...heldBack]) this.tangle(queue, queue.spansSessions)
  }

  private tangle(queue: Queue, tangled: boolean): void {
    const { wait, lead } = queue.head
    if (wait.tangled === tangled) return
    wait.tangled = tangled
    this.ledger.save(lead)
    queue.indexTangle()
  }

  private preempt(scope: Set<Session>, exempt: Request | undefined): void {
    const sessions = new Set<Session>()
    for (const { lanes } of scope) {
      for (const { preempting, queues } of lanes.values()) {
        for (const { demands } of preempting ? queues : []) {
          for (const { session, preempts } of demands) if (preempts.length > 0) sessions.add(session)
        }
      }
    }
    for (const session of [...sessions].sort(byName)) {
      for (const [victim, waiter] of victimsIn(session, exempt)) {
        const action = session.partsOf(waiter)[0]?.action ?? ''
        this.grants.revoke(victim, 'abort', `${who(waiter)} preempted it for ${quote(action)}`)
      }
    }
  }
}

function withTangled(sessions: Iterable<Session>): Set<Session> {
  const all = new Set(sessions)
  for (const { tangled } of all) for (const { demands } of tangled) for (const { session } of demands) all.add(session)
  return all
}

function slotFor(choices: Choice[], { place }: Choice): number {
  let [low, high] = [0, choices.length]
  while (low < high) {
    const middle = (low + high) >> 1
    const other = choices[middle]
    if (other && compareWaiters(other.place, place) > 0) low = middle + 1
    else high = middle
  }
  return low
}
