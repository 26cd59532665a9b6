import { getOrAdd } from '../../base/collections.js'
import { fire } from '../../petri/net.js'
import type { Action } from '../../spec/compile.js'
import { unknownName } from '../../spec/problem.js'
import { RECIPES } from '../../spec/recipes.js'
import type { OperationOf, Reply, Target } from '../../wire/commands.js'
import { PetrelError, quote } from '../../wire/errors.js'
import { LIMITS } from '../../wire/limits.js'
import type { Counters } from '../counters.js'
import type { Store, Table } from '../store.js'
import { Timers } from '../timers.js'
import type { Directory } from './directory.js'
import { explainWait } from './explain.js'
import { Order } from './order.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'

const OK: Reply = { status: 'ok' }

/** The life of every request: it waits, is granted, and ends. */
export class Requests {
  private readonly table: Table<Request>
  /** Parked grants belong to no lease. */
  private readonly byLease = new Map<number, Map<number, Request>>()
  private readonly patienceTimers = new Timers<Request>()

  constructor(
    store: Store,
    private readonly counters: Counters,
    private readonly directory: Directory,
    private readonly announce: (grant: Request) => void,
  ) {
    this.table = store.table('request', ({ lease, seq }) => `${lease}/${seq}`)
    // Waiters have no fence, so this puts queues in order of arrival and grants in order of age.
    for (const request of this.table.takeRestored().sort((a, b) => a.fence - b.fence || a.arrival - b.arrival)) {
      if (request.state !== 'parked') this.ofLease(request.lease).set(request.seq, request)
      if (request.state !== 'done') directory.find(request.session).add(request)
      if (request.patience?.due != null) this.patienceTimers.set(request, request.patience.due)
    }
  }

  get nextDue(): number {
    return this.patienceTimers.nextDue
  }

  ask(lease: number, seq: number, operation: OperationOf<'request'>, now: number): Reply {
    const own = this.ofLease(lease)
    if (own.size >= LIMITS.requestsPerLease) {
      throw new PetrelError('LIMIT', `a client may have at most ${LIMITS.requestsPerLease} waits and grants`)
    }
    const { session, action, participant } = this.authorize(lease, operation.target)
    const request: Request = {
      lease,
      seq,
      session: session.row.name,
      action: action.name,
      participant,
      label: operation.label ?? null,
      fire: action.instant || operation.fire === true,
      state: 'waiting',
      arrival: this.counters.next('arrival'),
      fenceAtArrival: this.counters.last('fence'),
      fence: 0,
      patience: null,
    }
    own.set(seq, request)
    this.table.save(request)
    session.add(request)
    this.directory.touch(session)
    this.grantWaiters(session, now, request)
    if (request.state === 'waiting') {
      return operation.mode === 'try' ? this.cancel(lease, seq) : { status: 'queued', instant: request.fire }
    }
    if (request.state === 'done') this.forget(request)
    return { status: 'granted', fence: request.fence, done: request.state === 'done' }
  }

  end(lease: number, seq: number, as: 'finish' | 'abort'): Reply {
    const request = this.byLease.get(lease)?.get(seq)
    if (!request) return { status: 'blocked', reason: 'the request has already ended' }
    this.close(request, as)
    return OK
  }

  /** The client never saw a grant that it cancels, so no work has begun and the tokens simply go back. */
  cancel(lease: number, seq: number): Reply {
    const request = this.byLease.get(lease)?.get(seq)
    if (!request) return OK
    const { state, fence } = request
    const reason = state === 'waiting' ? explainWait(this.directory.find(request.session), request) : undefined
    this.close(request, 'rollback')
    if (state === 'done') return { status: 'granted', fence, done: true }
    return { status: 'blocked', reason: reason ?? 'the grant came too late' }
  }

  resolveParked({ session: name, fence, as }: OperationOf<'resolve'>): Reply {
    const request = this.directory.find(name).parked.get(fence)
    if (!request)
      throw new PetrelError('NOT_FOUND', `the session ${quote(name)} has no parked grant with fence ${fence}`)
    this.close(request, as)
    return OK
  }

  endLease(lease: number): void {
    for (const request of [...this.ofLease(lease).values()]) this.close(request, 'abort')
    this.byLease.delete(lease)
  }

  endParticipant(session: Session, lease: number, participant: string): void {
    const actor = session.actor({ lease, participant })
    if (!actor) return
    for (const request of [...actor.grants, ...[...actor.waits.values()].flatMap((line) => [...line])]) {
      this.close(request, 'abort')
    }
  }

  grantsOf(lease: number): Request[] {
    const requests = [...(this.byLease.get(lease)?.values() ?? [])]
    return requests.filter(({ state }) => state !== 'waiting').sort((a, b) => a.seq - b.seq)
  }

  /** Lets those now waiting pass each waiter whose patience has run out. */
  expirePatience(now: number): void {
    for (const waiter of this.patienceTimers.takeDue(now)) {
      const spanMs = 2 * (waiter.patience?.spanMs ?? 0)
      waiter.patience = { spanMs, leftMs: spanMs, due: null, passThrough: this.counters.last('arrival') }
      this.table.save(waiter)
      this.directory.touch(this.directory.find(waiter.session))
    }
  }

  /** Grants all that may go. `asking` hears of its grant in its reply, so it is not announced. */
  grantWaiters(session: Session, now: number, asking?: Request): void {
    while (session.waiting.size > 0) {
      const order = new Order(session)
      const next = order.next()
      if (next instanceof Set) {
        for (const head of order.heads) this.runPatience(session, head, next.has(head), now)
        return
      }
      this.grant(session, next)
      if (next !== asking) this.announce(next)
    }
  }

  private grant(session: Session, request: Request): void {
    const { start, finish } = session.action(request.action)
    session.remove(request)
    this.patienceTimers.delete(request)
    request.patience = null
    request.fence = this.counters.next('fence')
    request.state = request.fire ? 'done' : 'held'
    fire(start, session.row.marking)
    if (request.fire) fire(finish, session.row.marking)
    session.add(request)
    this.table.save(request)
  }

  private close(request: Request, as: 'finish' | 'rollback' | 'abort'): void {
    if (request.state === 'done') return this.forget(request)
    const session = this.directory.find(request.session)
    const action = session.action(request.action)
    const ending = as === 'abort' ? action.onAbort : as
    session.remove(request)
    this.directory.touch(session)
    this.forget(request)
    if (request.state === 'waiting') return this.handOnPatience(session, request)
    if (ending !== 'park') return fire(action[ending], session.row.marking)
    request.state = 'parked'
    session.add(request)
    this.table.save(request)
  }

  private forget(request: Request): void {
    this.byLease.get(request.lease)?.delete(request.seq)
    this.patienceTimers.delete(request)
    this.table.delete(request)
  }

  /** Otherwise waiters that time out and ask again, in turn, could hold the others back for ever. */
  private handOnPatience(session: Session, { action, patience }: Request): void {
    const heir = session.waiting.get(action)?.first
    if (!heir || !patience) return
    heir.patience = patience
    if (patience.due !== null) this.patienceTimers.set(heir, patience.due)
    this.table.save(heir)
  }

  /** Patience runs only while the waiter holds back a request that could start. */
  private runPatience(session: Session, waiter: Request, holdingBack: boolean, now: number): void {
    if (holdingBack === (waiter.patience?.due != null)) return
    const spanMs = session.protocol.patienceMs
    const patience = (waiter.patience ??= { spanMs, leftMs: spanMs, due: null, passThrough: 0 })
    if (patience.due === null) {
      patience.due = now + patience.leftMs
      this.patienceTimers.set(waiter, patience.due)
    } else {
      patience.leftMs = patience.due - now
      patience.due = null
      this.patienceTimers.delete(waiter)
    }
    this.table.save(waiter)
  }

  private authorize(lease: number, target: Target): { session: Session; action: Action; participant: string | null } {
    if ('recipe' in target) {
      const session = this.directory.recipeSession(target.recipe, target.name)
      return { session, action: session.action(RECIPES[target.recipe].action), participant: null }
    }
    const session = this.directory.find(target.session)
    const { actions, roles } = session.protocol
    const action = actions.get(target.action)
    if (!action) throw new PetrelError('NOT_FOUND', unknownName('action', target.action, actions.keys()))
    if (target.participant === undefined) {
      if (roles.size === 0) return { session, action, participant: null }
      throw new PetrelError('FORBIDDEN', `the session ${quote(target.session)} has roles, so enrol before you ask`)
    }
    const { name } = target.participant
    const role = session.enrolled(lease, target.participant)?.role
    if (role === undefined) {
      throw new PetrelError('FORBIDDEN', `this client has not enrolled ${quote(name)} in ${quote(target.session)}`)
    }
    if (action.roles && !action.roles.includes(role ?? '')) {
      const allowed = `${quote(action.name)} is for the role ${action.roles.map(quote).join(' or ')}`
      throw new PetrelError('FORBIDDEN', `${allowed}, and ${quote(name)} is enrolled as ${quote(role ?? '')}`)
    }
    return { session, action, participant: name }
  }

  private ofLease(lease: number): Map<number, Request> {
    return getOrAdd(this.byLease, lease, () => new Map<number, Request>())
  }
}
