import { PetrelError, toFailure } from '../../api/errors.js'
import type { ServerMessage } from '../../api/frames.js'
import type { Logger } from '../../replica/interfaces.js'
import type { Caller } from '../../service/authenticator.js'
import { type Account, outOfClientMemory } from '../../service/client-memory.js'
import type { ClientService } from '../../service/client-service.js'
import type { SessionWatcher } from '../../service/session-watches.js'
import type { WorkflowSubscriber } from '../../service/workflow-watches.js'
import type { InboxSubscriptions } from './inbox-subscriptions.js'
import type { QuerySource } from './open-queries.js'
import { type ClientSocket, type Flusher, Outbox } from './outbox.js'

export interface Backlog {
  /** The operations that are held or waiting end with those of this lease from `firstSeq` up to `nextSeq`, without a gap. */
  lease: number
  firstSeq: number
  nextSeq: number
  /** Each waiting frame. `resume` goes on with it, after `held` has been closed. */
  frames: { held: Account; resume(): void }[]
}

/** What all the connections of one gateway share. */
export interface ConnectionHost {
  service: ClientService
  flusher: Flusher
  logger: Logger
  /** Called when a connection has closed and has released its subscriptions. It may be called more than once. */
  onClosed(connection: Connection): void
}

/** A client's connection: its identity, its output and its subscriptions, and the ways in which it can end. */
export class Connection implements QuerySource, SessionWatcher {
  readonly outbox: Outbox
  /** The account that is charged for the connection's watches, inboxes and followed runs. */
  readonly tables: Account
  open = true
  openQueries = 0
  pendingText = 0
  /** Whether any frame has arrived. Only the first frame is paced, so that one connection cannot fill the pacer. */
  hasSent = false
  /** The first frame, while it waits in the pacer. */
  firstFrame: string | undefined
  helloReceived = false
  /** The client's id and permissions, once its hello has been accepted. */
  identity: { client: string; caller: Caller } | undefined
  lastBatchAt = -Infinity
  /** The priority with which a cluster notice for this connection waits in the pacer, if one does. */
  noticeDue: 'urgent notice' | 'notice' | undefined
  /** While a frame is held until its operations have been checked, this has the batches that wait behind it. */
  backlog: Backlog | undefined
  /** The state of each kind of subscription is created on first use, since many clients subscribe to nothing. */
  watchedSessions: Set<string> | undefined
  inboxes: InboxSubscriptions | undefined
  workflowSubscriber: WorkflowSubscriber | undefined

  constructor(
    readonly socket: ClientSocket,
    private readonly host: ConnectionHost,
  ) {
    const { memory } = host.service
    const evict = (): void => this.evict(outOfClientMemory())
    this.outbox = new Outbox(socket, host.flusher, memory.open('buffer', evict))
    this.tables = memory.open('table', evict)
  }

  get hasSubscribed(): boolean {
    return (this.watchedSessions ?? this.inboxes ?? this.workflowSubscriber) !== undefined
  }

  send(message: ServerMessage): void {
    this.outbox.send(JSON.stringify(message))
  }

  /** Runs work for this connection unless it has closed. An error in the work ends this connection and no other. */
  guard(work: () => void): void {
    if (!this.open) return
    try {
      work()
    } catch (error) {
      if (error instanceof PetrelError) return this.fail(error)
      // The work has not touched the replicated state, so an unexpected error need not stop the node.
      this.host.logger.warn({ err: error }, 'could not read a frame')
      this.fail(new PetrelError('INVALID', 'the node could not read the frame'))
    }
  }

  /** Sends one error and closes the connection. */
  fail(error: PetrelError): void {
    if (this.open) this.closeWith(error)
  }

  /**
   * Refunds the connection's memory now, and closes the connection in a microtask. Any charge to the client memory may
   * evict, even while subscribers are being notified, so the subscriptions cannot be removed at once.
   */
  evict(reason: PetrelError): void {
    this.tables.close()
    this.outbox.close()
    if (!this.open) return
    this.open = false
    queueMicrotask(() => this.closeWith(reason))
  }

  close(): void {
    this.release()
    this.socket.close()
  }

  /** Releases everything that the node holds for the connection. Call it when the socket has closed. */
  release(): void {
    const { subscriptions, replica } = this.host.service
    this.open = false
    this.outbox.close()
    this.tables.close()
    subscriptions.sessions.removeAll(this)
    this.inboxes?.close()
    if (this.workflowSubscriber) subscriptions.workflows.forget(this.workflowSubscriber)
    replica.admissionQueue.forget(this)
    this.host.onClosed(this)
  }

  private closeWith(error: PetrelError): void {
    const failure = toFailure(error)
    this.host.logger.warn({ address: this.socket.address, ...failure }, 'refused a frame')
    // The outbox is flushed first, because a client that has revoked its own token is still owed the reply.
    this.outbox.flush()
    this.socket.send(JSON.stringify([{ type: 'error', error: failure }] satisfies ServerMessage[]))
    this.close()
  }
}
