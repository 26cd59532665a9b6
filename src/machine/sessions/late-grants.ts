// Replaces the grants that reached their clients too late for their rates. api/grant-age.ts explains how a client tells.
import type { OperationOf, ReplyOrFailure } from '../../api/commands.js'
import { PetrelError } from '../../api/errors.js'
import type { Counters } from '../core/counters.js'
import type { Lease } from '../core/leases.js'
import type { Recalls } from '../core/recalls.js'
import type { Grants } from './grants.js'
import { SUPERSEDED } from './queue-policies.js'
import type { RequestTable } from './request-table.js'
import type { Requests } from './requests.js'
import type { Request, Wait } from './rows.js'
import { Demand } from './scheduler/demand.js'
import type { Scheduler } from './scheduler/scheduler.js'
import type { WaitQueues } from './scheduler/wait-queues.js'
import type { SessionTable } from './session-table.js'
import { spendingField, spendingOf } from './spending.js'
import { refusalAfterUpdate } from './updates/waiters.js'

interface Components {
  counters: Counters
  sessionTable: SessionTable
  requestTable: RequestTable
  waitQueues: WaitQueues
  grants: Grants
  scheduler: Scheduler
  requests: Requests
  recalls: Recalls
}

export class LateGrants {
  constructor(private readonly components: Components) {}

  /** Rolls back an unused grant, which returns what it has spent, and makes its request again under the same number. */
  refresh(lease: Lease, { request: seq, mode }: OperationOf<'refresh'>, now: number): ReplyOrFailure<'refresh'> {
    const { counters, sessionTable, requestTable, waitQueues, grants, scheduler, requests, recalls } = this.components
    const recalled = recalls.reasonFor(lease.id, seq)
    if (recalled) return { status: 'failed', error: recalled }
    const late = requestTable.get(lease.id, seq)
    if (!late) throw new PetrelError('CLOSED', 'the request has already ended')
    if (!late.hold || !late.spending)
      throw new PetrelError('INVALID', 'only a grant that is held, and that has spent from a rate, can be refreshed')
    const sessions = sessionTable.sessionsOf(late)
    if (sessions.some(({ row }) => row.closing)) throw new PetrelError('REVOKED', 'the session is being closed')

    const { due } = late.hold
    const request = this.waitingCopyOf(late, lease)
    grants.rollBackUnseen(late)
    // A waiter with the same `supersede` key arrived after the late grant, so that waiter replaces this request.
    if (request.supersede !== undefined && waitQueues.supersedable.has(request.supersede)) {
      scheduler.runToFixpoint(now)
      return { status: 'failed', error: SUPERSEDED }
    }
    // The protocol of a session may have been replaced since the request was accepted.
    const refusal = sessions.map((session) => refusalAfterUpdate(session, request)).find(Boolean)
    if (refusal) {
      scheduler.runToFixpoint(now)
      return { status: 'failed', error: refusal }
    }
    // The request had won its turn, so it starts ahead of the waiters if it can. No waiter has yet seen its tokens free.
    const canStart = sessions.every((session) => {
      const parts = session.partsOf(request)
      return !parts.some(({ action }) => session.action(action).group) && new Demand(session, parts).isEnabled()
    })
    if (!canStart) request.arrival = counters.next('arrival')
    requestTable.add(request)
    if (canStart) grants.startAgain(request, due, now)
    else waitQueues.add(request)
    scheduler.runToFixpoint(now, { request, trying: mode === 'try' })
    if (request.state !== 'waiting')
      return { status: 'granted', fence: request.fence, done: false, ...spendingField(request.spending) }
    // `cancel` replies `ok` only to a request that has gone, and this request is still waiting.
    if (mode === 'try') return requests.cancel(lease.id, seq, null) as ReplyOrFailure<'refresh'>
    return { status: 'queued', instant: false, ...spendingField(spendingOf(sessionTable, request, now)) }
  }

  private waitingCopyOf(grant: Request, lease: Lease): Request {
    const { counters, sessionTable } = this.components
    const [first] = grant.parts
    const enrolled =
      first?.participant == null ? undefined : sessionTable.find(first.session).participants.get(first.participant)
    const seat = (enrolled ?? lease).arrival
    const wait: Wait = {
      fenceAtArrival: counters.last('fence'),
      seat,
      groupArrival: null,
      passedIn: [],
      patience: null,
    }
    if (grant.fair) wait.turn = null
    if (grant.supersede !== undefined) wait.supersede = grant.supersede
    const parts = grant.parts.map((part) => ({ ...part }))
    const request: Request = { ...grant, parts, state: 'waiting', wait, fence: 0, hold: null }
    delete request.spending
    // The request has been waiting since it was first made, because its client never got to use the late grant.
    if (grant.since !== undefined) request.since = grant.since - (grant.waitedMs ?? 0)
    return request
  }
}
