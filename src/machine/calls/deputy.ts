import { CALLER_PREFIX, type CallEvent, type CallOperation, type NamedTarget } from '../../wire/calls.js'
import type { LeaseStanding, Standing } from '../../wire/calls.js'
import { OK, type Recall, type Reply, type Target } from '../../wire/commands.js'
import { type ErrorCode, leaseLost, quote, toFailure } from '../../wire/errors.js'
import { LIMITS } from '../../wire/limits.js'
import type { Lease, Leases } from '../leases.js'
import { replyBytes } from '../memory/lease-sizes.js'
import { allOf } from '../listing.js'
import { needed, type Operations } from '../operations.js'
import type { Recalls } from '../recalls.js'
import type { Directory } from '../sessions/directory.js'
import type { Enrolment } from '../sessions/enrolment.js'
import type { Ledger } from '../sessions/ledger.js'
import type { Requests } from '../sessions/requests.js'
import type { Request } from '../sessions/rows.js'
import type { Scheduler } from '../sessions/scheduler.js'
import type { Store } from '../store.js'
import type { Token } from '../tokens.js'
import type { WorkLimit } from '../work.js'
import { Receipts } from './receipts.js'
import { type Ticket, Tickets } from './tickets.js'
import { type LeaseLists, listsOfLease } from './views.js'

/** No enrolment has this number. */
const NOT_ENROLLED = -1

type Of<Type> = Extract<CallOperation, { type: Type }>

export interface DeputyParts {
  store: Store
  work: WorkLimit
  leases: Leases
  directory: Directory
  ledger: Ledger
  recalls: Recalls
  requests: Requests
  scheduler: Scheduler
  enrolment: Enrolment
  operations: Operations
  tell(client: string, event: CallEvent): void
}

const failed = (code: ErrorCode, message: string) => ({ status: 'failed', error: { code, message } }) as const
const outcomeId = (client: string, seq: number): string => `${client}/${seq}`

/** Does for an HTTP caller what the library does for its user: it times waits out, and remembers what became of them. */
export class Deputy {
  private readonly tickets: Tickets
  /** Of the requests that ended without their callers. They outlast the lease, since a fired action has had its effect. */
  private readonly outcomes: Receipts<Standing>
  /** What the machine keeps until a client confirms that it knows. Empty between entries. */
  private readonly unconfirmed: { lease: number; seq: number }[] = []

  constructor(private readonly parts: DeputyParts) {
    this.tickets = new Tickets(parts.store)
    this.outcomes = new Receipts(parts.store, 'outcome', (outcome) =>
      outcome.status === 'queued' ? 0 : replyBytes(outcome),
    )
  }

  get nextDue(): number {
    return Math.min(this.tickets.nextDue, this.outcomes.nextDue)
  }

  get outcomeCount(): number {
    return this.outcomes.size
  }

  hasGrant(lease: number, fence: number): boolean {
    return this.tickets.withFence(lease, fence) !== undefined
  }

  /** With its whole lists, however long. A node reads them through `leaseLists`. */
  leaseStanding(client: string, id: number): LeaseStanding | undefined {
    const lists = this.leaseLists(client, id)
    return lists && { ttl: lists.ttl, recalls: allOf(lists.recalls), participants: allOf(lists.participants) }
  }

  leaseLists(client: string, id: number): LeaseLists | undefined {
    const lease = this.parts.leases.of(client, id)
    if (!lease) return undefined
    return listsOfLease(lease, this.parts, this.tickets)
  }

  standing(client: string, id: number, seq: number): Standing {
    const outcome = this.outcomes.get(outcomeId(client, seq))
    if (outcome) return outcome
    const lease = this.parts.leases.of(client, id)
    if (!lease) return { status: 'failed', error: toFailure(leaseLost()) }
    const ticket = this.tickets.get(id, seq)
    if (!ticket && seq >= lease.next) return failed('NOT_FOUND', 'the lease has made no such request')
    if (!ticket) return failed('CLOSED', 'the request has ended, and is no longer on record')
    const recalled = this.parts.recalls.reasonFor(id, seq)
    if (recalled) return { status: 'failed', error: recalled }
    return ticket.fence === 0 ? { status: 'queued' } : { status: 'granted', fence: ticket.fence, done: false }
  }

  ask(lease: Lease, token: Token | undefined, seq: number, { timeoutMs, ...asked }: Of<'request'>, now: number): Reply {
    const targets = asked.targets.map((target) => this.identify(target))
    const reply = this.parts.operations.answer(lease, token, { ...asked, targets }, seq, now)
    if (reply.status === 'queued') {
      const timeout = timeoutMs === undefined ? null : { ms: timeoutMs, due: now + timeoutMs }
      this.tickets.add({ lease: lease.id, seq, fence: 0, timeout })
    } else if (reply.status === 'granted') {
      if (reply.done) this.outcomes.keep(outcomeId(lease.client, seq), reply, now + LIMITS.callLifeMs)
      else this.tickets.add({ lease: lease.id, seq, fence: reply.fence, timeout: null })
    }
    return reply
  }

  end(lease: Lease, { fence, as }: Of<'end'>, now: number): Reply {
    const ticket = this.tickets.withFence(lease.id, fence)
    if (!ticket) return failed('NOT_FOUND', `the lease holds no grant with fence ${fence}`)
    const reply = this.parts.operations.answer(lease, undefined, { type: 'end', request: ticket.seq, as }, 0, now)
    this.conclude(ticket)
    // It was revoked and its participant has left, so only the recall remained.
    return reply.status === 'blocked' ? failed('CLOSED', reply.reason) : reply
  }

  cancel(lease: Lease, operation: Of<'cancel'>, now: number): Reply {
    this.finishPassing(lease.id, operation.request)
    const ticket = this.tickets.get(lease.id, operation.request)
    if (!ticket) {
      const standing = this.standing(lease.client, lease.id, operation.request)
      const unknown = standing.status === 'failed' && ['NOT_FOUND', 'CLOSED'].includes(standing.error.code)
      return standing.status === 'granted' || unknown ? standing : OK
    }
    this.parts.operations.answer(lease, undefined, operation, 0, now)
    this.conclude(ticket)
    return OK
  }

  leave(lease: Lease, { session: sessionName, name }: Of<'leave'>, now: number): Reply {
    const { directory, operations } = this.parts
    const session = directory.get(sessionName)
    const participant = session?.participants.get(name)
    if (!session || participant?.lease !== lease.id) {
      return failed('NOT_FOUND', `the lease has not enrolled ${quote(name)} in ${quote(sessionName)}`)
    }
    const leave = { type: 'leave', session: sessionName, name, enroll: participant.seq } as const
    return operations.answer(lease, undefined, leave, 0, now)
  }

  /** For a request that has ended because its participant left. A revoked one keeps its ticket until its caller ends it. */
  onAborted({ lease, seq }: Request): void {
    const ticket = this.tickets.get(lease, seq)
    if (ticket && !this.parts.recalls.reasonFor(lease, seq)) this.conclude(ticket)
  }

  onGranted({ lease, seq, fence, state }: Request, now: number): void {
    const ticket = this.tickets.get(lease, seq)
    if (!ticket) return
    if (state !== 'done') return this.tickets.grant(ticket, fence)
    this.conclude(ticket, { outcome: { status: 'granted', fence, done: true }, now })
    this.unconfirmed.push(ticket)
  }

  /** Only the holder can confirm the recall of a grant or a job. That of a wait or an enrolment frees nothing. */
  onRecalled({ id, client }: Lease, { seq, error, worker }: Recall, now: number): void {
    if (!client.startsWith(CALLER_PREFIX) || worker !== undefined || this.parts.ledger.get(id, seq)) return
    const ticket = this.tickets.get(id, seq)
    if (ticket && ticket.fence > 0) return
    if (ticket) this.conclude(ticket, { outcome: { status: 'failed', error }, now })
    this.unconfirmed.push({ lease: id, seq })
  }

  /** Call at the end of each entry. It cannot be done in the midst of the step that grants or recalls. */
  confirm(): void {
    for (let next; (next = this.unconfirmed.pop());) this.parts.requests.end(next.lease, next.seq, 'finish')
  }

  expire(now: number): void {
    this.outcomes.expire(now)
    for (const ticket of this.tickets.takeTimedOut(now, this.parts.work.allowance)) {
      const { lease, seq, timeout } = ticket
      this.finishPassing(lease, seq)
      // The withdrawal of an earlier one may have let it through.
      if (!timeout || !this.tickets.get(lease, seq)) continue
      const cancel = { type: 'cancel', request: seq } as const
      const reply = this.parts.operations.answer(this.parts.leases.get(lease), undefined, cancel, 0, now)
      const cause = reply.status === 'blocked' ? `: ${reply.reason}` : ''
      this.conclude(ticket, { outcome: failed('TIMEOUT', `not granted within ${timeout.ms} ms${cause}`), now })
    }
  }

  endLease(lease: number): Generator<undefined, undefined> {
    return this.tickets.endLease(lease)
  }

  forgetOutcomes(): void {
    this.outcomes.expire(Infinity)
  }

  /** A party that has passed a large barrier is granted now, so that it is not told that it has timed out or given up. */
  private finishPassing(lease: number, seq: number): void {
    const request = this.parts.ledger.get(lease, seq)
    if (request) this.parts.scheduler.finishPassing(request, true)
  }

  private conclude(ticket: Ticket, unheard?: { outcome: Standing; now: number }): void {
    const { client } = needed(this.parts.leases.get(ticket.lease))
    this.tickets.remove(ticket)
    if (unheard) this.outcomes.keep(outcomeId(client, ticket.seq), unheard.outcome, unheard.now + LIMITS.receiptMs)
    this.parts.tell(client, { type: 'concluded', lease: ticket.lease, request: ticket.seq })
  }

  private identify(target: NamedTarget): Target {
    if ('recipe' in target) return target
    const { session, action, participant: name } = target
    if (name === undefined) return { session, action }
    const enroll = this.parts.directory.get(session)?.participants.get(name)?.seq ?? NOT_ENROLLED
    return { session, action, participant: { name, enroll } }
  }
}
