import { present } from '../base/assert.js'
import { type Command, COMMAND_VERSION, type LeaseEvent, type Operation, type Reply } from '../wire/commands.js'
import { toFailure } from '../wire/errors.js'
import type { SessionSummary, SessionView } from '../wire/views.js'
import { Counters } from './counters.js'
import { type Lease, Leases } from './leases.js'
import { Directory } from './sessions/directory.js'
import { Enrolment } from './sessions/enrolment.js'
import { Requests } from './sessions/requests.js'
import type { Request } from './sessions/rows.js'
import { describe, summarize } from './sessions/views.js'
import { type StateRecord, Store } from './store.js'

export interface Notice {
  client: string
  event: LeaseEvent
}

const OK: Reply = { status: 'ok' }

/** The replicated state. Given the same entries, every replica makes the same changes and the same notices. */
export class Machine {
  readonly store: Store
  private readonly leases: Leases
  private readonly directory: Directory
  private readonly requests: Requests
  private readonly enrolment: Enrolment
  private notices: Notice[] = []
  private now = 0

  constructor(records: Iterable<StateRecord> = []) {
    this.store = new Store(records)
    const counters = new Counters(this.store)
    this.leases = new Leases(this.store, counters)
    this.directory = new Directory(this.store)
    this.requests = new Requests(this.store, counters, this.directory, (grant) => this.announce(grant))
    this.enrolment = new Enrolment(this.store, counters, this.directory, this.requests)
    this.store.checkAllRestored()
  }

  /** The log time at which something expires, or Infinity. */
  get nextDue(): number {
    return Math.min(this.leases.nextDue, this.requests.nextDue)
  }

  /** Applies one log entry: first whatever is due by its stamp, then its commands. */
  apply(stamp: number, commands: Command[]): Notice[] {
    this.now = stamp
    if (this.nextDue <= stamp) {
      // All of them end before anything is granted, or a waiter could be handed the tokens as its own lease runs out.
      for (const lease of this.leases.takeExpired(stamp)) this.endLease(lease)
      this.requests.expirePatience(stamp)
      this.settle()
    }
    for (const command of commands) this.execute(command)
    return this.notices.splice(0)
  }

  listSessions(): SessionSummary[] {
    return this.directory.all().map(summarize)
  }

  getSession(name: string): SessionView {
    return describe(this.directory.find(name))
  }

  private execute(command: Command): void {
    const { client, version = 1 } = command
    if (version > COMMAND_VERSION)
      throw new Error(`the log holds a command of version ${version}, so upgrade this node`)
    if (command.type === 'open') {
      const lease = this.leases.open(client, command.address ?? '', command.ttl, this.now)
      return this.tell(client, lease ? { type: 'opened', lease: lease.id, tag: command.tag } : { type: 'full' })
    }
    const lease = this.leases.get(command.lease)
    if (lease?.client !== client) return this.tell(client, { type: 'ended', lease: command.lease })
    switch (command.type) {
      case 'renew':
        this.leases.renew(lease, command.ack, this.now)
        this.tell(client, { type: 'renewed', lease: lease.id, tag: command.tag, resync: command.resync })
        if (command.resync) for (const grant of this.requests.grantsOf(lease.id)) this.announce(grant)
        return
      case 'close':
        this.endLease(lease)
        return this.settle()
      case 'batch': {
        const answered = this.leases.runOnce(lease, command, (operation, seq) => this.answer(lease, operation, seq))
        if (answered.replies.length > 0) this.tell(client, { type: 'replies', lease: lease.id, ...answered })
        return
      }
      default:
        return unreadable(command)
    }
  }

  /** Every operation checks all that could refuse it before it changes anything. */
  private answer(lease: Lease, operation: Operation, seq: number): Reply {
    try {
      const reply = this.operate(lease, operation, seq)
      this.settle()
      return reply
    } catch (error) {
      return { status: 'failed', error: toFailure(error) }
    }
  }

  private operate(lease: Lease, operation: Operation, seq: number): Reply {
    switch (operation.type) {
      case 'request':
        return this.requests.ask(lease.id, seq, operation, this.now)
      case 'end':
        return this.requests.end(lease.id, operation.request, operation.as)
      case 'cancel':
        return this.requests.cancel(lease.id, operation.request)
      case 'resolve':
        return this.requests.resolveParked(operation)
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
      case 'skip':
        return OK
      default:
        return unreadable(operation)
    }
  }

  private endLease(lease: Lease): void {
    this.requests.endLease(lease.id)
    this.enrolment.endLease(lease.id)
    this.leases.end(lease)
    this.tell(lease.client, { type: 'ended', lease: lease.id })
  }

  private settle(): void {
    this.directory.settleChanged((session) => this.requests.grantWaiters(session, this.now))
  }

  private announce({ lease, seq, fence, state }: Request): void {
    const { client } = present(this.leases.get(lease), "the grant's lease")
    this.tell(client, { type: 'granted', lease, request: seq, fence, done: state === 'done' })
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
