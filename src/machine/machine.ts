import { present } from '../base/assert.js'
import { CLUSTER_VERSION, type Command, type LeaseEvent, type Operation, type Reply } from '../wire/commands.js'
import { type Failure, toFailure } from '../wire/errors.js'
import { expand, type LongOperation } from '../wire/shorthand.js'
import { Counters } from './counters.js'
import { type Lease, Leases } from './leases.js'
import { checkScope, checkSizes } from './permission.js'
import { Recalls } from './recalls.js'
import { Directory, type SessionObserver } from './sessions/directory.js'
import { Enrolment } from './sessions/enrolment.js'
import { Grants } from './sessions/grants.js'
import { Ledger } from './sessions/ledger.js'
import { Operator } from './sessions/operator.js'
import { Patiences } from './sessions/patience.js'
import { Requests } from './sessions/requests.js'
import type { Request } from './sessions/rows.js'
import { Scheduler } from './sessions/scheduler.js'
import { Views } from './sessions/views.js'
import { Waiting } from './sessions/waiting.js'
import { Settings } from './settings.js'
import { type StateRecord, Store } from './store.js'
import { type Token, Tokens } from './tokens.js'

export interface Notice {
  client: string
  event: LeaseEvent
}

const OK: Reply = { status: 'ok' }

/** The replicated state. Given the same entries, every replica makes the same changes and the same notices. */
export class Machine {
  readonly store = new Store()
  readonly settings = new Settings(this.store)
  readonly tokens = new Tokens(this.store)
  readonly views: Views
  private readonly counters = new Counters(this.store)
  private readonly leases: Leases
  private readonly directory: Directory
  private readonly recalls: Recalls
  private readonly patiences: Patiences
  private readonly waiting: Waiting
  private readonly grants: Grants
  private readonly scheduler: Scheduler
  private readonly requests: Requests
  private readonly operator: Operator
  private readonly enrolment: Enrolment
  private notices: Notice[] = []
  private now = 0

  /** For a large state, give it no records: pass them to `store.load` as they come, and then step through `restore`. */
  constructor(records?: Iterable<StateRecord>) {
    const { counters, settings } = this
    this.leases = new Leases(this.store, counters)
    const directory = (this.directory = new Directory(this.store, settings))
    const recalls = (this.recalls = new Recalls(
      this.store,
      (lease, recall) => this.tell(this.clientOf(lease), { type: 'recalled', lease, recall }),
      (key) => this.grants.onRecallSettled(key),
    ))
    const ledger = new Ledger(this.store, (request) => this.requests.restore(request))
    this.patiences = new Patiences(counters, directory, ledger)
    const waiting = (this.waiting = new Waiting(counters, directory, ledger, this.patiences))
    const grants = (this.grants = new Grants(counters, directory, ledger, this.leases, recalls))
    this.scheduler = new Scheduler(directory, waiting, this.patiences, grants, (grant) => this.announce(grant))
    this.requests = new Requests(counters, directory, ledger, waiting, grants, this.scheduler, recalls, settings)
    this.enrolment = new Enrolment(this.store, counters, directory, this.requests, recalls)
    this.operator = new Operator(directory, waiting, grants, this.requests, this.enrolment)
    this.views = new Views(directory, waiting)
    if (!records) return
    this.store.load(records)
    Array.from(this.restore())
  }

  /** Builds the state from the loaded records, in short steps. */
  *restore(): Generator<undefined, undefined> {
    yield* this.store.restore()
    this.scheduler.restore(yield* this.waiting.fileRestored())
  }

  /** The log time at which something expires, or Infinity. */
  get nextDue(): number {
    return Math.min(this.leases.nextDue, this.patiences.nextDue, this.grants.nextDue)
  }

  /** Applies one log entry: first whatever is due by its stamp, then its commands. */
  apply(stamp: number, commands: Command[]): Notice[] {
    this.now = stamp
    if (this.nextDue <= stamp) {
      // All of them end before anything is granted, or a waiter could be handed the tokens as its own lease runs out.
      for (const lease of this.leases.takeExpired(stamp)) this.endLease(lease)
      this.grants.expire(stamp)
      this.patiences.expire(stamp)
      this.settle()
    }
    for (const command of commands) this.execute(command)
    return this.notices.splice(0)
  }

  get counts(): Record<'sessions' | 'leases' | 'waiters' | 'lastFence', number> {
    const { directory, leases, waiting, counters } = this
    return { sessions: directory.size, leases: leases.size, waiters: waiting.size, lastFence: counters.last('fence') }
  }

  /**
   * Makes a copy of one cluster's state fit to found another at log time `stamp`. The old clients cannot reach the new
   * cluster, so nothing may be granted to them. They may have renewed since, so each lease gets its whole TTL again.
   */
  disown(stamp: number, fenceAbove: number): void {
    this.now = stamp
    this.counters.raise('fence', fenceAbove)
    this.tokens.removeAll(({ kind }) => kind === 'node')
    for (const lease of this.leases.all()) {
      this.requests.withdrawWaitsOf(lease.id)
      this.leases.renew(lease, lease.next, stamp)
    }
    this.settle()
  }

  observe(observer: SessionObserver): void {
    this.directory.observer = observer
  }

  private execute(command: Command): void {
    const { client, version = 1 } = command
    if (version > CLUSTER_VERSION)
      throw new Error(`the log holds a command of version ${version}, so upgrade this node`)
    if (command.type === 'open') {
      const error = this.refusalToOpen(command.token)
      if (error) return this.tell(client, { type: 'not-opened', error })
      return this.tell(client, { type: 'opened', lease: this.leases.open(command, this.now).id, tag: command.tag })
    }
    const lease = this.leases.get(command.lease)
    if (lease?.client !== client) return this.tell(client, { type: 'ended', lease: command.lease })
    const token = lease.token === null ? undefined : this.tokens.get(lease.token)
    // Its holder may not have heard of the revocation, so the lease is left to run out.
    if (lease.token !== null && !token) return
    switch (command.type) {
      case 'renew': {
        this.leases.renew(lease, command.ack, this.now)
        const { tag, resync, standby } = command
        const recalls = this.recalls.of(lease.id)
        this.tell(client, {
          type: 'renewed',
          lease: lease.id,
          tag,
          ...(resync && { resync }),
          ...(standby && { standby }),
          ...(recalls && { recalls }),
        })
        if (resync) for (const grant of this.requests.grantsAmong(lease.id, resync)) this.announce(grant)
        return
      }
      case 'close':
        this.endLease(lease)
        return this.settle()
      case 'batch': {
        const answered = this.leases.runOnce(lease, command, (operation, seq) =>
          this.answer(lease, token, operation, seq),
        )
        if (answered.replies.length > 0) this.tell(client, { type: 'replies', lease: lease.id, ...answered })
        return
      }
      default:
        return unreadable(command)
    }
  }

  private refusalToOpen(tokenId: string | undefined): Failure | undefined {
    const kind = tokenId === undefined ? 'admin' : this.tokens.get(tokenId)?.scope.kind
    if (!kind) return { code: 'FORBIDDEN', message: 'the token has been revoked' }
    if (kind === 'read' || kind === 'node') return { code: 'FORBIDDEN', message: 'the token may only read' }
    const { leases } = this.settings.limits
    // An admin's token still gets in, to raise the limit.
    if (this.leases.size < leases || (kind === 'admin' && tokenId !== undefined)) return undefined
    return { code: 'LIMIT', message: `the cluster has its ${leases} leases in use` }
  }

  /** Every operation checks all that could refuse it before it changes anything. */
  private answer(lease: Lease, token: Token | undefined, given: Operation, seq: number): Reply {
    try {
      const operation = given.type === 'fire' || given.type === 'lock' ? expand(given) : given
      if (token) checkScope(token, operation)
      checkSizes(this.settings.limits, operation)
      return this.operate(lease, token, operation, seq)
    } catch (error) {
      return { status: 'failed', error: toFailure(error) }
    } finally {
      this.settle()
    }
  }

  private operate(lease: Lease, token: Token | undefined, operation: LongOperation, seq: number): Reply {
    switch (operation.type) {
      case 'request':
        return this.requests.ask(lease, seq, operation, this.now, token?.name)
      case 'end':
        return this.requests.end(lease.id, operation.request, operation.as)
      case 'cancel':
        return this.requests.cancel(lease.id, operation.request)
      case 'resolve':
        this.operator.resolve(operation)
        return OK
      case 'set':
        this.operator.set(operation)
        return OK
      case 'close-session':
        this.operator.close(operation)
        return OK
      case 'create':
        this.directory.create(operation.session, operation.definition)
        return OK
      case 'enroll':
        this.enrolment.enroll(lease, seq, operation)
        return OK
      case 'retract':
        this.enrolment.retract(lease, operation)
        return OK
      case 'leave':
        this.enrolment.leave(lease, operation)
        return OK
      case 'create-token':
        this.tokens.create(operation)
        return OK
      case 'revoke-token':
        this.tokens.revoke(operation.nameOrId, token !== undefined)
        return OK
      case 'set-limits':
        this.settings.setLimits(operation.limits)
        return OK
      case 'upgrade':
        this.settings.upgrade(operation.version)
        return OK
      case 'skip':
        return OK
      default:
        return unreadable(operation)
    }
  }

  private endLease(lease: Lease): void {
    this.requests.endLease(lease.id)
    this.enrolment.endLease(lease.id)
    this.recalls.endLease(lease.id)
    this.leases.end(lease)
    this.tell(lease.client, { type: 'ended', lease: lease.id })
  }

  private settle(): void {
    this.scheduler.settle(this.now)
  }

  private announce({ lease, seq, fence, state }: Request): void {
    this.tell(this.clientOf(lease), { type: 'granted', lease, request: seq, fence, done: state === 'done' })
  }

  private clientOf(lease: number): string {
    return present(this.leases.get(lease), 'the lease').client
  }

  private tell(client: string, event: LeaseEvent): void {
    this.notices.push({ client, event })
  }
}

/** Skipping what a newer version wrote would leave this replica different from the others. */
function unreadable(command: never): never {
  throw new Error(
    `the log holds a command of type "${(command as { type: string }).type}" that this version cannot run`,
  )
}
