import { CALLER_PREFIX, type CallOperation, type NamedTarget } from '../../../api/calls.js'
import type { LeaseStatus, RequestStatus } from '../../../api/calls.js'
import { OK, type Recall, type Reply, type Target } from '../../../api/commands.js'
import { type ErrorCode, leaseLost, quote, toFailure } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import { replyBytes } from '../../memory/lease-sizes.js'
import type { Enrolment } from '../../sessions/enrolment.js'
import { spendingField } from '../../sessions/spending.js'
import type { RequestTable } from '../../sessions/request-table.js'
import type { Requests } from '../../sessions/requests.js'
import type { Request } from '../../sessions/rows.js'
import type { Scheduler } from '../../sessions/scheduler/scheduler.js'
import type { SessionTable } from '../../sessions/session-table.js'
import type { Store } from '../../store.js'
import type { AuthToken } from '../auth-tokens.js'
import type { ClientEvents } from '../client-events.js'
import type { Lease, Leases } from '../leases.js'
import { allOf } from '../listing.js'
import { requireLease, type Operations } from '../operations.js'
import type { Recalls } from '../recalls.js'
import type { Settings } from '../settings.js'
import type { WorkLimit } from '../work-limit.js'
import { Receipts } from './receipts.js'
import { type TrackedRequest, TrackedRequests } from './tracked-requests.js'
import { type LeaseLists, listsOfLease } from './views.js'

/** No enrolment has this number. */
const NOT_ENROLLED = -1

type Of<Type> = Extract<CallOperation, { type: Type }>

export interface TrackerComponents {
  store: Store
  settings: Settings
  work: WorkLimit
  leases: Leases
  sessionTable: SessionTable
  requestTable: RequestTable
  recalls: Recalls
  requests: Requests
  scheduler: Scheduler
  enrolment: Enrolment
  operations: Operations
  events: ClientEvents
}

const failed = (code: ErrorCode, message: string) => ({ status: 'failed', error: { code, message } }) as const
const waitedField = (waitedMs: number | undefined) => (waitedMs ? { waitedMs } : undefined)
const outcomeId = (client: string, seq: number): string => `${client}/${seq}`

/**
 * Does for an HTTP caller what the library does for its user: it times out waits, and remembers the outcome of each.
 */
export class HttpRequestTracker {
  private readonly trackedRequests: TrackedRequests
  /**
   * The outcomes of requests that ended while their callers were away. An outcome outlives its lease, because the
   * caller must be able to learn that a fired action has had its effect.
   */
  private readonly outcomes: Receipts<RequestStatus>
  /** The grants and recalls that `confirm` will confirm on behalf of HTTP callers. This is empty between entries. */
  private readonly unconfirmed: { lease: number; seq: number }[] = []

  constructor(private readonly components: TrackerComponents) {
    this.trackedRequests = new TrackedRequests(components.store)
    this.outcomes = new Receipts(components.store, 'outcome', (outcome) =>
      outcome.status === 'queued' ? 0 : replyBytes(outcome),
    )
  }

  get nextDue(): number {
    return Math.min(this.trackedRequests.nextDue, this.outcomes.nextDue)
  }

  get outcomeCount(): number {
    return this.outcomes.size
  }

  outcomeCountOf(token: string): number {
    return this.outcomes.countOf(token)
  }

  hasGrant(lease: number, fence: number): boolean {
    return this.trackedRequests.withFence(lease, fence) !== undefined
  }

  /**
   * Describes a lease with its whole lists, however long they are. A node uses `leaseLists` instead, to read in pages.
   */
  leaseStatus(client: string, id: number): LeaseStatus | undefined {
    const lists = this.leaseLists(client, id)
    return lists && { ttl: lists.ttl, recalls: allOf(lists.recalls), participants: allOf(lists.participants) }
  }

  leaseLists(client: string, id: number): LeaseLists | undefined {
    const lease = this.components.leases.of(client, id)
    if (!lease) return undefined
    return listsOfLease(lease, this.components, this.trackedRequests)
  }

  statusOf(client: string, id: number, seq: number): RequestStatus {
    const outcome = this.outcomes.get(outcomeId(client, seq))
    if (outcome) return outcome
    const lease = this.components.leases.of(client, id)
    if (!lease) return { status: 'failed', error: toFailure(leaseLost()) }
    const tracked = this.trackedRequests.get(id, seq)
    if (!tracked && seq >= lease.next) return failed('NOT_FOUND', 'the lease has made no such request')
    if (!tracked) return failed('CLOSED', 'the request has ended, and is no longer on record')
    const recalled = this.components.recalls.reasonFor(id, seq)
    if (recalled) return { status: 'failed', error: recalled }
    if (tracked.fence === 0) return { status: 'queued' }
    const grant = this.components.requestTable.get(id, seq)
    return {
      status: 'granted',
      fence: tracked.fence,
      done: false,
      ...spendingField(grant?.spending),
      ...waitedField(grant?.waitedMs),
    }
  }

  acquire(
    lease: Lease,
    token: AuthToken | undefined,
    seq: number,
    { timeoutMs, ...asked }: Of<'request'>,
    now: number,
  ): Reply {
    const targets = asked.targets.map((target) => this.identify(target))
    const reply = this.components.operations.execute(lease, token, { ...asked, targets }, seq, now)
    if (reply.status === 'queued') {
      const timeout = timeoutMs === undefined ? null : { ms: timeoutMs, due: now + timeoutMs }
      this.trackedRequests.add({ lease: lease.id, seq, fence: 0, timeout })
    } else if (reply.status === 'granted') {
      if (reply.done) this.keepOutcome(lease, seq, reply, now + LIMITS.callLifeMs)
      else this.trackedRequests.add({ lease: lease.id, seq, fence: reply.fence, timeout: null })
    }
    return reply
  }

  /** Replaces a late grant. If the request no longer has the grant with this fence, the reply is its present status. */
  refresh(lease: Lease, { fence, timeoutMs, ...operation }: Of<'refresh'>, now: number): Reply {
    const seq = operation.request
    const tracked = this.trackedRequests.get(lease.id, seq)
    if (!tracked || fence === 0 || tracked.fence !== fence) {
      const status = this.statusOf(lease.client, lease.id, seq)
      if (status.status === 'failed') return status
      // The reply omits `spending`, whose time the node would otherwise take for the time of this call.
      return status.status === 'queued'
        ? { status: 'queued', instant: false }
        : { status: 'granted', fence: status.fence, done: status.done }
    }
    const reply = this.components.operations.execute(lease, undefined, operation, 0, now)
    if (reply.status === 'blocked') this.conclude(tracked)
    if (reply.status === 'failed' && reply.error.code === 'SUPERSEDED') this.conclude(tracked, { outcome: reply, now })
    if (reply.status !== 'granted' && reply.status !== 'queued') return reply
    const timeout =
      reply.status === 'queued' && timeoutMs !== undefined ? { ms: timeoutMs, due: now + timeoutMs } : null
    this.trackedRequests.remove(tracked)
    this.trackedRequests.add({ lease: lease.id, seq, fence: reply.status === 'granted' ? reply.fence : 0, timeout })
    return reply
  }

  end(lease: Lease, { fence, as, charges }: Of<'end'>, now: number): Reply {
    const tracked = this.trackedRequests.withFence(lease.id, fence)
    if (!tracked) return failed('NOT_FOUND', `the lease holds no grant with fence ${fence}`)
    const parts = charges && this.components.requestTable.get(lease.id, tracked.seq)?.parts
    const stray = parts && charges.find(({ rate }) => !parts.some(({ session }) => session === `rate/${rate}`))
    if (stray) return failed('INVALID', `the grant did not spend from the rate ${quote(stray.rate)}, and is still held`)
    const reply = this.components.operations.execute(
      lease,
      undefined,
      { type: 'end', request: tracked.seq, as, charges },
      0,
      now,
    )
    this.conclude(tracked)
    // `blocked` means that the grant was revoked and its participant has left, so that only the recall remained.
    return reply.status === 'blocked' ? failed('CLOSED', reply.reason) : reply
  }

  cancel(lease: Lease, operation: Of<'cancel'>, now: number): Reply {
    this.grantIfPastBarrier(lease.id, operation.request)
    const tracked = this.trackedRequests.get(lease.id, operation.request)
    if (!tracked) {
      const statusOf = this.statusOf(lease.client, lease.id, operation.request)
      const unknown = statusOf.status === 'failed' && ['NOT_FOUND', 'CLOSED'].includes(statusOf.error.code)
      return statusOf.status === 'granted' || unknown ? statusOf : OK
    }
    this.components.operations.execute(lease, undefined, operation, 0, now)
    this.conclude(tracked)
    return OK
  }

  leave(lease: Lease, { session: sessionName, name }: Of<'leave'>, now: number): Reply {
    const { sessionTable, operations } = this.components
    const session = sessionTable.get(sessionName)
    const participant = session?.participants.get(name)
    if (!session || participant?.lease !== lease.id) {
      return failed('NOT_FOUND', `the lease has not enrolled ${quote(name)} in ${quote(sessionName)}`)
    }
    const leave = { type: 'leave', session: sessionName, name, enroll: participant.seq } as const
    return operations.execute(lease, undefined, leave, 0, now)
  }

  /**
   * Handles a request that has ended because its participant left. A revoked one stays tracked until its caller ends
   * it.
   */
  onAborted({ lease, seq }: Request): void {
    const tracked = this.trackedRequests.get(lease, seq)
    if (tracked && !this.components.recalls.reasonFor(lease, seq)) this.conclude(tracked)
  }

  onGranted({ lease, seq, fence, state, spending, waitedMs }: Request, now: number): void {
    const tracked = this.trackedRequests.get(lease, seq)
    if (!tracked) return
    if (state !== 'done') return this.trackedRequests.grant(tracked, fence)
    const outcome = {
      status: 'granted',
      fence,
      done: true,
      ...spendingField(spending),
      ...waitedField(waitedMs),
    } as const
    this.conclude(tracked, { outcome, now })
    this.unconfirmed.push(tracked)
  }

  /**
   * Confirms the recall of a wait or an enrolment on the caller's behalf, since that frees nothing. Only the holder
   * itself can confirm the recall of a grant or a job.
   */
  onRecalled({ id, client }: Lease, { seq, error, worker }: Recall, now: number): void {
    if (!client.startsWith(CALLER_PREFIX) || worker !== undefined || this.components.requestTable.get(id, seq)) return
    const tracked = this.trackedRequests.get(id, seq)
    if (tracked && tracked.fence > 0) return
    if (tracked) this.conclude(tracked, { outcome: { status: 'failed', error }, now })
    this.unconfirmed.push({ lease: id, seq })
  }

  /**
   * Call this at the end of each entry. A request cannot be ended in the middle of the step that grants or recalls it.
   */
  confirm(): void {
    for (let next; (next = this.unconfirmed.pop());) this.components.requests.end(next.lease, next.seq, 'finish')
  }

  expire(now: number): void {
    this.outcomes.expire(now)
    for (const tracked of this.trackedRequests.takeTimedOut(now, this.components.work.allowance)) {
      const { lease, seq, timeout } = tracked
      this.grantIfPastBarrier(lease, seq)
      // The withdrawal of an earlier request in this loop may have let this request through.
      if (!timeout || !this.trackedRequests.get(lease, seq)) continue
      const cancel = { type: 'cancel', request: seq, timedOut: true } as const
      const reply = this.components.operations.execute(this.components.leases.get(lease), undefined, cancel, 0, now)
      const cause = reply.status === 'blocked' ? `: ${reply.reason}` : ''
      this.conclude(tracked, { outcome: failed('TIMEOUT', `not granted within ${timeout.ms} ms${cause}`), now })
    }
  }

  endLease(lease: number): Generator<undefined, undefined> {
    return this.trackedRequests.endLease(lease)
  }

  forgetOutcome(client: string, seq: number, now: number): void {
    this.outcomes.shorten(outcomeId(client, seq), now, now)
  }

  forgetOutcomes(): void {
    this.outcomes.expire(Infinity)
  }

  /** A party that has passed a large barrier is granted now, so that it is not told that it has timed out or given up. */
  private grantIfPastBarrier(lease: number, seq: number): void {
    const request = this.components.requestTable.get(lease, seq)
    if (request) this.components.scheduler.grantIfPastBarrier(request, true)
  }

  private conclude(tracked: TrackedRequest, unheard?: { outcome: RequestStatus; now: number }): void {
    const lease = requireLease(this.components.leases.get(tracked.lease))
    this.trackedRequests.remove(tracked)
    if (unheard) this.keepOutcome(lease, tracked.seq, unheard.outcome, unheard.now + LIMITS.receiptMs)
    this.components.events.emit(lease.client, { type: 'concluded', lease: tracked.lease, request: tracked.seq })
  }

  private keepOutcome({ client, token }: Lease, seq: number, outcome: RequestStatus, expires: number): void {
    const counted = this.components.settings.version >= 2 ? (token ?? undefined) : undefined
    this.outcomes.keep(outcomeId(client, seq), outcome, expires, counted)
  }

  private identify(target: NamedTarget): Target {
    if ('recipe' in target) return target
    const { session, action, participant: name } = target
    if (name === undefined) return { session, action }
    const enroll = this.components.sessionTable.get(session)?.participants.get(name)?.seq ?? NOT_ENROLLED
    return { session, action, participant: { name, enroll } }
  }
}
