import { OK, type OperationOf, type ReplyOf, type ReplyOrFailure } from '../../api/commands.js'
import { type Failure, PetrelError, quote } from '../../api/errors.js'
import type { Outcome } from '../../api/history.js'
import type { Charge } from '../../api/rates.js'
import { isEnabled } from '../../petri/net.js'
import type { Counters } from '../core/counters.js'
import { clientNameOf, type Lease } from '../core/leases.js'
import type { Recalls } from '../core/recalls.js'
import type { Settings } from '../core/settings.js'
import type { WorkLimit } from '../core/work-limit.js'
import type { MemoryBudget } from '../memory/budget.js'
import { requestBytes } from '../memory/session-sizes.js'
import { setCandidateValue } from './elections.js'
import { explainWait } from './explain.js'
import { reportDelays } from './explain-delays.js'
import type { Grants } from './grants.js'
import { chargeRates } from './rates.js'
import { applyOrderOptions } from './order-options.js'
import { CANCELLED, fullQueueError, SUPERSEDED, supersedeDigestOf } from './queue-policies.js'
import type { Quotas } from './quotas.js'
import type { RequestTable } from './request-table.js'
import type { RequestPart, Request } from './rows.js'
import { Demand } from './scheduler/demand.js'
import { ReservationRules } from './scheduler/reservation-rules.js'
import type { Scheduler } from './scheduler/scheduler.js'
import type { WaitQueues } from './scheduler/wait-queues.js'
import type { SessionTable } from './session-table.js'
import { spendingField, spendingOf } from './spending.js'
import { authorize, noteParams, type Authorized } from './targets.js'

/**
 * `mustHold` marks a workflow's task. A task may give a grant back unused and ask again, which would fire an instant
 * action twice, or strand the other members of a `together` group.
 */
type Requester = Pick<Lease, 'id' | 'arrival'> & Partial<Pick<Lease, 'name' | 'address'>> & { mustHold?: boolean }

/**
 * Applies what clients do with their requests: making, ending and cancelling them. It also ends requests whose clients
 * have gone.
 */
export class Requests {
  constructor(
    private readonly counters: Counters,
    private readonly sessionTable: SessionTable,
    private readonly requestTable: RequestTable,
    private readonly waitQueues: WaitQueues,
    private readonly grants: Grants,
    private readonly scheduler: Scheduler,
    private readonly recalls: Recalls,
    private readonly settings: Settings,
    private readonly work: WorkLimit,
    private readonly memory: MemoryBudget,
    private readonly quotas: Quotas,
    /** Whether the lease has a grant that it identifies by this fence alone, as an HTTP caller does. */
    private readonly isHttpGrant: (lease: number, fence: number) => boolean,
  ) {}

  restore(request: Request): void {
    if (request.state === 'waiting') this.waitQueues.restore(request)
    else if (request.state !== 'done') this.grants.restore(request)
  }

  /**
   * Makes a request, and replies that it is granted, queued or blocked. A refusal is thrown before the request is
   * stored.
   */
  acquire(
    lease: Requester,
    seq: number,
    operation: OperationOf<'request'>,
    now: number,
    tokenName?: string,
  ): ReplyOf<'request'> {
    const { requestsPerLease, waiters } = this.settings.limits
    if (this.requestTable.countOf(lease.id) >= requestsPerLease) {
      throw new PetrelError('LIMIT', `a client may have at most ${requestsPerLease} waits and grants`)
    }
    this.work.spend(Math.max(0, operation.targets.length - 1))
    this.quotas.prepare(operation.targets)
    const targets = authorize(this.sessionTable, lease.id, operation.targets)
    // A takeover hands over a grant without starting it again, so every new holder would use the same spent tokens.
    if (operation.owner !== undefined && targets.some(({ action }) => action.spend)) {
      throw new PetrelError(
        'INVALID',
        'a request that spends from a rate cannot have an owner; ask for the rate separately',
      )
    }
    const request = this.newRequest(lease, seq, operation, targets)
    applyOrderOptions(request, operation, targets)
    if (request.owner !== null) request.ownerToken = tokenName ?? null
    const trying = operation.mode === 'try'
    const predecessor = this.requestTable.predecessorOf(request)
    if (predecessor?.state === 'held' && !hasSameCounts(request, predecessor)) {
      throw new PetrelError('INVALID', `the owner ${quote(request.owner ?? '')} holds this with another count`)
    }
    setCandidateValue(request, operation, predecessor)
    // An HTTP caller ends a grant by its fence, which a takeover keeps. A takeover within one lease is therefore
    // refused:
    // 1. A second request of the same owner and lease takes over the grant, with the same fence.
    // 2. The first holder ends its grant by that fence.
    // 3. That would end the second request, whose holder has not been told.
    if (predecessor?.state === 'held' && this.isHttpGrant(lease.id, predecessor.fence)) {
      throw new PetrelError('INVALID', `the lease has yet to end its grant ${predecessor.fence} of this owner`)
    }
    if (trying && predecessor?.state === 'waiting') return { status: 'blocked', reason: 'its owner is already waiting' }
    const adoption = operation.adopt === undefined ? undefined : this.adoptionBy(request, operation.adopt)
    const digest = operation.supersede && supersedeDigestOf(operation.supersede, tokenName, request)
    const superseded = digest ? this.waitQueues.supersedable.get(digest) : undefined
    // A request that replaces another makes no queue longer, and a task belongs to a run that has been accepted.
    const ignoresMaxWaiters = trying || adoption || predecessor || superseded || lease.mustHold
    // Only the scheduler can tell whether a request has to wait, so a request for a full queue runs as a `try`.
    const queueFull = ignoresMaxWaiters ? undefined : fullQueueError(this.sessionTable.quotaTable, targets)
    if (digest && request.wait && !trying) request.wait.supersede = digest
    if (
      this.waitQueues.size >= waiters &&
      !(trying || adoption || predecessor || superseded || this.isUncontended(request, targets))
    ) {
      throw new PetrelError('LIMIT', `the request would have to wait, and the cluster has its ${waiters} waiters`)
    }
    // The memory budget does not refuse a task's request, which belongs to a run that was accepted. Nor does it refuse
    // an adoption or a takeover, which only replaces another request.
    if (
      !(lease.mustHold || adoption || predecessor) &&
      !this.memory.admitsNewWork(requestBytes(this.sessionTable, request))
    ) {
      const delaysTokens = targets.some(({ action }) => action.spend ?? action.cooldown)
      const leavesNoRecord = request.fire && !delaysTokens && this.isUncontended(request, targets)
      if (!leavesNoRecord) throw this.memory.limitError()
    }
    // After this point a request can fail only as a `try` does, which leaves nothing behind, so the state may change.
    request.arrival = this.counters.next('arrival')
    noteParams(this.sessionTable, operation.targets)
    if (superseded && !trying) this.drop(superseded, SUPERSEDED)
    if (adoption) this.grants.adopt(request, adoption.grant, adoption.left, now)
    else if (predecessor?.state === 'held') this.grants.takeOver(request, predecessor)
    else {
      if (predecessor && predecessor !== superseded) {
        const message = `the wait went to a later request by the owner ${quote(request.owner ?? '')}`
        this.drop(predecessor, { code: 'REVOKED', message })
      }
      const clear = this.isUncontended(request, targets)
      // An uncontended request that finishes at once is over before its reply, so it never needs a row.
      if (clear && request.fire) {
        const fence = this.grants.fireAtOnce(request)
        return { status: 'granted', fence, done: true, ...spendingField(request.spending) }
      }
      this.requestTable.add(request)
      if (clear) this.grants.start([request], now)
      else this.waitQueues.add(request)
    }
    this.scheduler.runToFixpoint(now, { request, trying: trying || queueFull !== undefined })
    if (request.state === 'waiting') {
      if (queueFull) return this.refuseUnlessPassed(request, queueFull)
      if (!trying) {
        reportDelays(this.sessionTable, request, targets)
        return {
          status: 'queued',
          instant: request.fire,
          ...spendingField(spendingOf(this.sessionTable, request, now)),
        }
      }
      // `cancel` replies `ok` only to a request that has gone, and this request is still waiting.
      return this.cancel(lease.id, seq, null) as ReplyOf<'request'>
    }
    // A `try` supersedes only once it has been granted, and the earlier waiter may have been granted in the same step.
    if (trying && superseded && digest && this.waitQueues.supersedable.has(digest)) this.drop(superseded, SUPERSEDED)
    if (request.state === 'done') this.requestTable.remove(request)
    return {
      status: 'granted',
      fence: request.fence,
      done: request.state === 'done',
      ...spendingField(request.spending),
    }
  }

  /**
   * Ends a request as its client asks. `finish` counts even for a revoked grant, because the holder has done its work.
   */
  end(lease: number, seq: number, as: 'finish' | 'abort', charges?: Charge[]): ReplyOrFailure<'end'> {
    const recalled = this.recalls.confirm(lease, seq)
    const request = this.requestTable.get(lease, seq)
    if (!request && recalled) return { status: 'failed', error: recalled }
    if (!request) return { status: 'blocked', reason: 'the request has already ended' }
    if (charges && request.state === 'held') chargeRates(this.sessionTable, request, charges)
    this.close(request, 'withdrawn', () => this.grants.end(request, as))
    return OK
  }

  /**
   * Ends a request whose client has stopped waiting. If it has been granted meanwhile, the grant is undone, unless its
   * action has finished already. `outcome` is null for a request that only tried, and so has never waited.
   */
  cancel(lease: number, seq: number, outcome: Outcome | null = 'withdrawn'): ReplyOf<'cancel'> {
    this.recalls.confirm(lease, seq)
    const request = this.requestTable.get(lease, seq)
    if (!request) return OK
    this.scheduler.grantIfPastBarrier(request, false)
    const { state, fence } = request
    const reason =
      state === 'waiting'
        ? explainWait(this.sessionTable, this.waitQueues, request, new ReservationRules()).text
        : undefined
    this.close(request, outcome, () => this.grants.rollBackUnseen(request))
    if (state === 'done') return { status: 'granted', fence, done: true, ...spendingField(request.spending) }
    return { status: 'blocked', reason: reason ?? 'the grant came too late' }
  }

  /** Ends a wait whose client is alive, and tells that client. */
  drop(request: Request, error: Failure): void {
    if (this.scheduler.grantIfPastBarrier(request, true)) return
    const outcome = error === SUPERSEDED ? 'superseded' : error === CANCELLED ? 'cancelled' : 'revoked'
    this.close(request, outcome, () => undefined)
    this.recalls.add(request, error)
  }

  /** Ends a request whose lease has ended. */
  abandon(request: Request): void {
    this.close(request, 'withdrawn', () => this.grants.abandon(request))
  }

  withdrawWaitsOf(lease: number): void {
    for (const request of this.requestTable.of(lease))
      if (request.state === 'waiting') this.close(request, 'withdrawn', () => undefined)
  }

  /** Ends a request whose participant has left. */
  abort(request: Request): void {
    this.close(request, 'withdrawn', () => this.grants.end(request, 'abort'))
  }

  grantsAmong(lease: number, seqs: number[]): Request[] {
    return seqs.flatMap((seq) => this.requestTable.get(lease, seq) ?? []).filter(({ state }) => state !== 'waiting')
  }

  /** Withdraws a request that may not wait, and throws. The last party of a large barrier has passed it, and is granted. */
  private refuseUnlessPassed({ lease, seq }: Request, error: PetrelError): ReplyOf<'request'> {
    const reply = this.cancel(lease, seq, null)
    if (reply.status === 'granted') return reply
    throw error
  }

  /** `waitOutcome` is reported if the request is still waiting. */
  private close(request: Request, waitOutcome: Outcome | null, endGrant: () => void): void {
    if (request.state === 'held') return endGrant()
    if (request.state === 'waiting' && waitOutcome) this.grants.activities.waitEnded(request, waitOutcome)
    if (request.state === 'waiting') this.waitQueues.withdraw(request)
    this.requestTable.remove(request)
  }

  /**
   * Whether the request can start at once and no waiter is in its sessions. Most requests are uncontended, and skip the
   * queues.
   */
  private isUncontended(request: Request, targets: Authorized[]): boolean {
    return targets.every(({ session, action, part }) => {
      if (session.queues || action.group || action.roundRobin) return false
      if (targets.length > 1 || part.count > 1) return new Demand(session, session.partsOf(request)).isEnabled()
      return session.isGranting && isEnabled(action.start, session.row.marking)
    })
  }

  private newRequest(lease: Requester, seq: number, operation: OperationOf<'request'>, targets: Authorized[]): Request {
    const [first] = targets
    const { owner = null, label = null, adopt } = operation
    const fire = first?.action.instant === true || operation.fire === true
    if (!first && adopt === undefined) throw new PetrelError('INVALID', 'a request must name something')
    if (owner !== null && (fire || adopt !== undefined || first?.action.group)) {
      throw new PetrelError('INVALID', 'an owner cannot hold what is instant, adopted, or started together with others')
    }
    if (lease.mustHold && (fire || first?.action.group))
      throw new PetrelError('INVALID', 'a task cannot hold what is instant, or started together with others')
    if (fire && adopt !== undefined) throw new PetrelError('INVALID', 'an adopted grant must be held')
    const enrolled =
      first?.part.participant == null ? undefined : first.session.participants.get(first.part.participant)
    const seat = (enrolled ?? lease).arrival
    const fenceAtArrival = this.counters.last('fence')
    const isDated = this.settings.version >= 2
    return {
      lease: lease.id,
      seq,
      parts: targets.map(({ part }) => part),
      label,
      owner,
      ownerToken: null,
      fire,
      state: 'waiting',
      arrival: 0,
      wait: { fenceAtArrival, seat, groupArrival: null, passedIn: [], patience: null },
      fence: 0,
      hold: null,
      // JSON leaves out undefined fields, so cluster version 1 stores the rows that the first release stores.
      client: isDated ? clientNameOf(lease) : undefined,
      since: isDated ? this.sessionTable.calendar.now : undefined,
      waitedMs: isDated ? 0 : undefined,
    }
  }

  /**
   * Returns the parked grant that a request adopts, and the parts that stay parked. A request that names no target
   * adopts all the parts.
   */
  private adoptionBy(successor: Request, fence: number): { grant: Request; left: RequestPart[] } {
    const grant = this.grants.parked.get(fence)
    if (!grant) throw new PetrelError('NOT_FOUND', `there is no parked grant with fence ${fence}`)
    const left = [...grant.parts]
    if (successor.parts.length === 0) successor.parts = left.splice(0).map((part) => ({ ...part, participant: null }))
    else {
      for (const { session, action } of successor.parts) {
        const at = left.findIndex((part) => part.session === session && part.action === action)
        if (at === -1)
          throw new PetrelError('INVALID', `the grant ${fence} has no parked ${quote(action)} in ${quote(session)}`)
        left.splice(at, 1)
      }
    }
    return { grant, left }
  }
}

function hasSameCounts(a: Request, b: Request): boolean {
  return a.parts.every(({ session, count }) => b.parts.some((part) => part.session === session && part.count === count))
}
