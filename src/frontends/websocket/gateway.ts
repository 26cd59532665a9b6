import { covers } from '../../api/admin.js'
import type { BestEffortMessage } from '../../api/channels.js'
import type { Operation } from '../../api/commands.js'
import { PetrelError, revoked, toFailure } from '../../api/errors.js'
import { type ClientMessage, parseClientFrame, type ServerMessage } from '../../api/frames.js'
import type { Limits } from '../../api/limits.js'
import { inboxKeyOf } from '../../api/messaging.js'
import { checkVersion } from '../../api/versions.js'
import { NO_SESSION, type Recoveries } from '../../api/views.js'
import { isWorkflowOperation } from '../../api/workflow-operations.js'
import { assertDefined } from '../../base/assert.js'
import type { Clock } from '../../base/clock.js'
import { Pacer } from '../../base/pacer.js'
import type { ClientEvent } from '../../machine/machine.js'
import { holdsBatch } from '../../replica/admission-queue.js'
import type { Logger, Relay } from '../../replica/interfaces.js'
import type { Replica } from '../../replica/replica.js'
import { type Caller, Authenticator, isPrivileged } from '../../service/authenticator.js'
import { type Account, ChargedSet, ClientMemory, outOfClientMemory } from '../../service/client-memory.js'
import { type Addresses, ClusterView } from '../../service/cluster-view.js'
import { Definitions, isDefining, type DefinitionCompiler } from '../../service/definitions.js'
import type { FrontendListener, SessionWatcher } from '../../service/frontend-listener.js'
import { BestEffortRouter } from '../../service/messaging/best-effort-router.js'
import { InboxCursors } from '../../service/messaging/inbox-cursors.js'
import { QueryHandler } from '../../service/query-handler.js'
import { Watches } from '../../service/session-watches.js'
import { WorkflowWatches, type WorkflowSubscriber } from '../../service/workflow-watches.js'
import { InboxSubscriptions } from './inbox-subscriptions.js'
import { type QuerySource, COULD_NOT_ANSWER, OpenQueries } from './open-queries.js'
import { type ClientSocket, Flusher, Outbox } from './outbox.js'

export interface ClientHandler {
  /** Whether its hello has been accepted. */
  isAdmitted(): boolean
  frame(text: string): void
  /** The socket has fewer unsent bytes than before. */
  sent(): void
  /** Sends one error and closes the connection. */
  refuse(error: PetrelError): void
  closed(): void
}

export interface GatewayOptions {
  cluster: string
  replica: Replica
  compiler: DefinitionCompiler
  relay: Relay
  logger: Logger
  clock: Clock
  /** The most memory to hold for clients outside the replicated state. The default is no bound. */
  clientMemoryBytes?: number
  /** By name, where members are not at the addresses with which they joined. */
  addresses?: Map<string, Partial<Addresses>>
  tokensRequired?: boolean
  /** Milliseconds since 1970, for the histories of runs. Without it they are dated by log time. */
  wallClock?: () => number
  recoveries?: () => Recoveries | undefined
}

interface Connection extends QuerySource {
  socket: ClientSocket
  /** Pays for its watches, inboxes and followed runs. */
  tables: Account
  /** Its first frame, while that waits for its turn. */
  firstFrame?: string
  /** Only a connection's first frame is paced, so that it cannot fill the pacer's line. */
  hasSent?: true
  helloReceived: boolean
  /** Once its hello has been accepted. */
  identity?: { client: string; caller: Caller }
  lastBatchAt?: number
  noticeDue?: 'urgent notice' | 'notice'
  /** One of its frames is held until the definitions in it have been validated. */
  isValidating?: boolean
  /** From its first fetch. */
  subscriptions?: InboxSubscriptions
  workflowSubscriber?: WorkflowSubscriber
  watched?: Set<string>
}

type Hello = Extract<ClientMessage, { type: 'hello' }>
type Call = Exclude<ClientMessage, Hello>

/** Only renewals and pings may overtake a batch that waits in the intake. */
const KEEPALIVE_FRAME = /^\[\{"type":"(renew|ping)"[^{]*$/

/**
 * Handshakes and cluster notices come by the thousand after an election, so each turn does only a few, between Raft's
 * messages and the renewals, which are never paced. A client that is waiting for an answer hears of a new leader first.
 * After that, handshakes that have begun are finished before more begin.
 */
const PACED = ['urgent notice', 'hello', 'upgrade', 'notice', 'accept'] as const
const PACED_PER_TURN = { tasks: 32, ms: 4 }
/** A connection that has sent a batch this recently may be waiting to send it again. */
const URGENT_FOR_MS = 2000
/** A longer first frame is read at once rather than kept. A hello alone is far shorter. */
const MAX_PACED_HELLO_LENGTH = 1024
/** Clients are asked to spread their dials over about the time that their handshakes take, unless there are only a few. */
const SPREAD = { msPerClient: 1, minClients: 32 }

/** Estimates of the heap that each takes, without its name. A connection's covers the client's standby too. */
const BYTES = { connection: 8192, watch: 640, subject: 320 }

const operationsIn = (calls: Call[]): Operation[] =>
  calls.flatMap((call) => (call.type === 'batch' ? call.operations : []))

/** Speaks the client protocol for one replica. It holds no state that a client could miss on another node. */
export class Gateway {
  readonly view: ClusterView
  readonly authenticator: Authenticator
  readonly queryHandler: QueryHandler
  readonly watches: Watches<Connection | SessionWatcher>
  readonly inboxCursors: InboxCursors
  readonly workflowWatches: WorkflowWatches
  readonly bestEffortRouter: BestEffortRouter
  readonly memory: ClientMemory
  readonly pacer: Pacer<(typeof PACED)[number]>
  /** The HTTP streams that watch a session. */
  readonly sessionWatchers = new Set<SessionWatcher>()
  frontendListener: FrontendListener | undefined
  private readonly byClient = new Map<string, Connection>()
  private readonly standbyByClient = new Map<string, Connection>()
  private readonly flusher: Flusher
  private readonly definitions: Definitions
  private readonly queries: OpenQueries
  private readonly replica: Replica
  private lastRefreshed: { revocations: number; limits?: Limits } = { revocations: 0 }

  constructor(private readonly options: GatewayOptions) {
    const { replica, cluster, addresses, compiler, tokensRequired = false } = options
    const { clock, logger, clientMemoryBytes = Infinity } = options
    this.replica = replica
    this.memory = new ClientMemory(clientMemoryBytes, clock, logger)
    this.pacer = new Pacer(clock, PACED, PACED_PER_TURN)
    this.flusher = new Flusher(clock)
    this.view = new ClusterView(replica, cluster, addresses, options.recoveries)
    this.authenticator = new Authenticator(replica, cluster, tokensRequired)
    this.definitions = new Definitions(compiler, {
      current: () => this.replica.machine.settings.version,
      catchUp: () =>
        new Promise((resolve, reject) =>
          this.replica.read((isCurrent) => {
            if (isCurrent) resolve()
            else reject(new PetrelError('UNAVAILABLE', 'no majority of the cluster confirmed its version'))
          }),
        ),
    })
    this.queryHandler = new QueryHandler(replica, this.view, this.definitions)
    this.queries = new OpenQueries(this.queryHandler, this.memory, logger)
    this.inboxCursors = new InboxCursors(replica, this.memory)
    this.workflowWatches = new WorkflowWatches(replica)
    this.bestEffortRouter = new BestEffortRouter(replica, this.inboxCursors, options.relay)
    this.lastRefreshed.limits = replica.machine.settings.limits
    this.watches = new Watches(this.replica, {
      send: (watcher, message) => ('see' in watcher ? watcher.see(message) : this.send(watcher, message)),
      fail: (watcher, error) => ('see' in watcher ? watcher.fail(error) : this.refuse(watcher, error)),
    })
    this.replica.listener = {
      hasClients: () =>
        this.byClient.size + this.standbyByClient.size > 0 || this.frontendListener?.hasClients() === true,
      onApplied: (notices) => this.deliver(notices),
      onResync: () => {
        for (const publisher of [this.watches, this.inboxCursors, this.workflowWatches]) this.publish(publisher)
        this.refreshConnections(true)
        this.frontendListener?.onResync()
      },
    }
  }

  get clientCount(): number {
    return this.byClient.size
  }

  /** How many clients this node takes: as many as the cluster's limit allows and its heap has room for. */
  get connectionLimit(): number {
    const { connections } = this.replica.machine.settings.limits
    return Math.min(connections, Math.floor(this.memory.budget / BYTES.connection))
  }

  accept(socket: ClientSocket): ClientHandler {
    const evict = (): void => this.evict(connection, outOfClientMemory())
    const outbox = new Outbox(socket, this.flusher, this.memory.open('buffer', evict))
    const tables = this.memory.open('table', evict)
    const connection: Connection = {
      socket,
      outbox,
      tables,
      helloReceived: false,
      openQueries: 0,
      pendingText: 0,
      open: true,
    }
    return {
      isAdmitted: () => connection.identity !== undefined,
      frame: (text) => this.onFrame(connection, text),
      sent: () => outbox.resume(),
      refuse: (error) => this.refuse(connection, error),
      closed: () => this.forget(connection),
    }
  }

  private onFrame(connection: Connection, text: string): void {
    const isFirst = !connection.hasSent
    connection.hasSent = true
    if (connection.firstFrame !== undefined) this.readFirstFrame(connection)
    else if (isFirst && text.length <= MAX_PACED_HELLO_LENGTH) {
      connection.firstFrame = text
      return this.pacer.run('hello', () => this.readFirstFrame(connection))
    }
    if (!connection.open) return
    const { admissionQueue } = this.replica
    const isBatch = holdsBatch(text)
    if (isBatch) connection.lastBatchAt = this.options.clock.now()
    const waits = isBatch || (admissionQueue.has(connection) && !KEEPALIVE_FRAME.test(text))
    if (!waits || !connection.identity) return this.read(connection, text)
    const taken = admissionQueue.offer(connection, text.length, () => this.read(connection, text))
    // A client repeats a batch by itself, but a read or a watch only on a new connection.
    if (!taken && !isBatch) return this.close(connection)
    if (admissionQueue.shouldSlow(connection)) this.send(connection, { type: 'busy' })
  }

  private readFirstFrame(connection: Connection): void {
    const { firstFrame } = connection
    connection.firstFrame = undefined
    if (firstFrame !== undefined) this.read(connection, firstFrame)
  }

  private read(connection: Connection, text: string): void {
    this.guarded(connection, () => {
      const messages = parseClientFrame(text, this.replica.machine.settings.limits)
      const [first] = messages
      if (!connection.helloReceived && first?.type === 'hello') {
        return this.onHello(connection, first, messages.slice(1), text.length)
      }
      this.dispatch(connection, this.validateFrame(messages, connection.identity !== undefined), text.length)
    })
  }

  private guarded(connection: Connection, work: () => void): void {
    if (!connection.open) return
    try {
      work()
    } catch (error) {
      if (error instanceof PetrelError) return this.refuse(connection, error)
      // Nothing here has touched the replicated state, so one connection's trouble need not stop the node.
      this.options.logger.warn({ err: error }, 'could not read a frame')
      this.refuse(connection, new PetrelError('INVALID', 'the node could not read the frame'))
    }
  }

  private onHello(
    connection: Connection,
    { client: key, standby, token }: Hello,
    rest: ClientMessage[],
    bytes: number,
  ): void {
    connection.helloReceived = true
    // Checking an unknown token takes a majority, and the rest of the frame is held until then.
    const held = this.hold(connection, bytes, rest)
    this.authenticator.authenticate(token, (caller) => {
      held.close()
      this.guarded(connection, () => {
        if (caller instanceof PetrelError) throw caller
        const calls = this.validateFrame(rest, true)
        const client = this.authenticator.clientId(caller, key)
        const peers = standby ? this.standbyByClient : this.byClient
        const earlier = peers.get(client)
        if (earlier) this.close(earlier)
        const connections = this.connectionLimit
        if (peers.size >= connections && !isPrivileged(caller)) {
          throw new PetrelError('LIMIT', `this node has its ${connections} connections in use`)
        }
        connection.identity = { client, caller }
        peers.set(client, connection)
        this.sendNotice(connection)
        this.dispatch(connection, calls, bytes)
      })
    })
  }

  /** Runs before any message of the frame is acted on, so that a refused frame changes nothing. */
  private validateFrame(messages: ClientMessage[], admitted: boolean): Call[] {
    const calls = messages.filter((message) => message.type !== 'hello')
    if (calls.length < messages.length || (!admitted && calls.length > 0)) {
      throw new PetrelError('INVALID', 'a connection begins with one hello, and waits for its answer')
    }
    for (const operation of operationsIn(calls)) {
      checkVersion(operation, this.replica.machine.settings.version)
      if (operation.type === 'upgrade') this.replica.checkUpgrade(operation.version)
    }
    return calls
  }

  /** Acts on a frame's messages, once any definition among them that is new to this node has been validated. */
  private dispatch(connection: Connection, calls: Call[], bytes: number): void {
    const act = (): void => calls.forEach((call) => this.onMessage(connection, call))
    const operations = operationsIn(calls)
    if (!operations.some(isDefining)) return act()
    // The client sends a batch again until it is answered, so this is a copy, or one that must follow the held one anyway.
    if (connection.isValidating)
      return calls.forEach((call) => call.type === 'batch' || this.onMessage(connection, call))
    const validating = this.definitions.validate(operations.filter(isDefining))
    if (!validating) return act()
    const held = this.hold(connection, bytes, calls)
    const finish = (work: () => void): void => {
      held.close()
      connection.isValidating = false
      this.guarded(connection, work)
    }
    connection.isValidating = true
    validating.then(
      () => finish(act),
      (error: unknown) =>
        finish(() => {
          throw error
        }),
    )
  }

  /** Charges the client memory for a frame's messages, which the node keeps until it can act on them. */
  private hold(connection: Connection, bytes: number, messages: ClientMessage[]): Account {
    const held = this.memory.open('buffer', () => {
      messages.length = 0
      held.close()
      this.evict(connection, outOfClientMemory())
    })
    held.add(bytes)
    return held
  }

  private onMessage(connection: Connection, message: Call): void {
    const { client, caller } = assertDefined(connection.identity, 'the hello')
    if (!connection.open) return
    switch (message.type) {
      case 'ping':
        return this.send(connection, { type: 'pong', spreadMs: this.spreadMs })
      case 'query':
        return this.queries.handle(connection, caller, message.id, message.query)
      case 'watch': {
        const { session, since, page } = message
        if (page === 'next') return this.watches.continuePicture(connection, session)
        if (covers(caller.scope, session)) {
          connection.watched ??= new ChargedSet(connection.tables, ({ length }) => BYTES.watch + 2 * length)
          connection.watched.add(session)
          return this.watches.add(connection, session, since, page ? 'pages' : 'whole')
        }
        // Enrolling begins with a watch, and its refusal should not cost the client its connection.
        return this.send(connection, { type: 'picture', session, index: since, picture: NO_SESSION })
      }
      case 'unwatch':
        connection.watched?.delete(message.session)
        return this.watches.remove(connection, message.session)
      case 'fetch':
        connection.subscriptions ??= new InboxSubscriptions(this.inboxCursors, this.memory, {
          client,
          tables: connection.tables,
          send: (answer) => this.send(connection, answer),
          whenWritable: (answer) => connection.outbox.whenWritable(() => this.guarded(connection, answer)),
          disconnect: (reason) => this.evict(connection, reason),
        })
        return connection.subscriptions.fetch(message)
      case 'unfetch':
        return connection.subscriptions?.unfetch(message)
      case 'cast':
        return this.onCast(connection, client, message)
      case 'follow':
      case 'unfollow':
        connection.workflowSubscriber ??= {
          scope: caller.scope,
          subjects: new ChargedSet(connection.tables, (subject) => BYTES.subject + 2 * String(subject).length),
          send: (news) => this.send(connection, news),
        }
        return this.workflowWatches[message.type](connection.workflowSubscriber, message.subject)
      case 'batch':
        if (!message.operations.some(isWorkflowOperation)) return this.replica.submit({ ...message, client })
        return this.replica.submit({ ...message, client, wall: this.options.wallClock?.() })
      case 'open':
        return this.replica.submit({ ...message, client, address: connection.socket.address, token: caller.token })
      default:
        return this.replica.submit({ ...message, client })
    }
  }

  private onCast(connection: Connection, client: string, cast: BestEffortMessage): void {
    const { lease, enroll: seq, channel, id, part } = cast
    this.bestEffortRouter.cast(client, cast, (outcome) => {
      const refusal =
        outcome === 'stale' ? ({ stale: true } as const) : outcome !== 'relayed' && { error: toFailure(outcome) }
      this.send(connection, { type: 'cast', inbox: inboxKeyOf(lease, { seq, channel }), id, part, ...refusal })
    })
  }

  /**
   * Publishing runs within the replica's turn, where an error would stop the node. It only reads the state, so the node
   * can go on. But any subscriber may have missed a message, so all are disconnected and catch up from the state.
   */
  private publish(publisher: { publish(): void }): void {
    try {
      publisher.publish()
    } catch (error) {
      this.options.logger.warn({ err: error }, 'could not notify subscribers')
      const refusal = new PetrelError('UNAVAILABLE', COULD_NOT_ANSWER)
      for (const connection of [...this.byClient.values(), ...this.standbyByClient.values()]) {
        if (connection.watched ?? connection.subscriptions ?? connection.workflowSubscriber)
          this.refuse(connection, refusal)
      }
      for (const sessionWatcher of this.sessionWatchers) {
        this.watches.removeAll(sessionWatcher)
        sessionWatcher.fail(refusal)
      }
      // With no watcher left this discards the unsent events, which would otherwise follow a later watcher's picture.
      this.watches.publish()
    }
  }

  /** Closes the connections of revoked tokens, and tells the rest of new limits or of a disruption. */
  private refreshConnections(onResync: boolean): void {
    const { tokens, settings } = this.replica.machine
    const { revocations, limits } = this.lastRefreshed
    const notify = onResync || settings.limits !== limits
    if (!notify && tokens.revocations === revocations) return
    this.lastRefreshed = { revocations: tokens.revocations, limits: settings.limits }
    this.frontendListener?.closeRevoked()
    for (const connection of [...this.byClient.values(), ...this.standbyByClient.values()]) {
      if (connection.identity && this.authenticator.isRevoked(connection.identity.caller))
        this.refuse(connection, revoked())
      else if (notify) this.scheduleNotice(connection)
    }
  }

  private deliver(notices: ClientEvent[]): void {
    // First, so that a client has seen the effects of its call when that call returns.
    this.publish(this.watches)
    for (const { client, event } of notices) {
      // A client that heard its standby's answers would take them for a sign that its own node is getting through.
      const connection = (event.type === 'renewed' && event.standby ? this.standbyByClient : this.byClient).get(client)
      // Only the side door's clients are sent the events of calls, and they have no connections.
      if (connection) this.sendAfterEvents(connection, event as ServerMessage)
      else this.frontendListener?.onEvent(client, event)
    }
    this.publish(this.inboxCursors)
    this.publish(this.workflowWatches)
    this.refreshConnections(false)
  }

  /**
   * A client sees the events of its call before the call returns, so a reply waits behind the events that its connection
   * is owed. The answer to a renewal must not, or a slow watch could cost a lease. One with recalls does wait, because the
   * client may not know yet of the grants that they revoke.
   */
  private sendAfterEvents(connection: Connection, message: ServerMessage): void {
    if (message.type === 'renewed' && !message.recalls) this.send(connection, message)
    else this.watches.afterEvents(connection, () => this.send(connection, message))
  }

  /** The notice is composed when its turn comes, so a client that is late in line hears only the latest. */
  private scheduleNotice(connection: Connection): void {
    const isUrgent = this.options.clock.now() - (connection.lastBatchAt ?? -Infinity) < URGENT_FOR_MS
    const kind = isUrgent ? 'urgent notice' : 'notice'
    if (connection.noticeDue === kind) return
    connection.noticeDue = kind
    this.pacer.run(kind, () => {
      if (connection.open && connection.noticeDue) this.sendNotice(connection)
    })
  }

  private sendNotice(connection: Connection): void {
    connection.noticeDue = undefined
    this.send(connection, { ...this.view.notice(), spreadMs: this.spreadMs })
  }

  private get spreadMs(): number | undefined {
    return this.clientCount >= SPREAD.minClients ? this.clientCount * SPREAD.msPerClient : undefined
  }

  private send({ outbox }: Connection, message: ServerMessage): void {
    outbox.send(JSON.stringify(message))
  }

  /** Any charge to the memory may evict, even while subscribers are being notified, so the tables are cleared later. */
  private evict(connection: Connection, reason: PetrelError): void {
    connection.tables.close()
    connection.outbox.close()
    if (!connection.open) return
    connection.open = false
    queueMicrotask(() => this.closeWith(connection, reason))
  }

  private refuse(connection: Connection, error: PetrelError): void {
    if (connection.open) this.closeWith(connection, error)
  }

  private closeWith(connection: Connection, error: PetrelError): void {
    const failure = toFailure(error)
    this.options.logger.warn({ address: connection.socket.address, ...failure }, 'refused a frame')
    // A client that has revoked its own token is owed the reply.
    connection.outbox.flush()
    connection.socket.send(JSON.stringify([{ type: 'error', error: failure }] satisfies ServerMessage[]))
    this.close(connection)
  }

  private close(connection: Connection): void {
    this.forget(connection)
    connection.socket.close()
  }

  private forget(connection: Connection): void {
    connection.open = false
    connection.outbox.close()
    connection.tables.close()
    this.watches.removeAll(connection)
    connection.subscriptions?.close()
    if (connection.workflowSubscriber) this.workflowWatches.forget(connection.workflowSubscriber)
    this.replica.admissionQueue.forget(connection)
    const { client = '' } = connection.identity ?? {}
    for (const peers of [this.byClient, this.standbyByClient])
      if (peers.get(client) === connection) peers.delete(client)
  }
}
