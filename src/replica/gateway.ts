import { present } from '../base/assert.js'
import type { Clock } from '../base/clock.js'
import type { Notice } from '../machine/machine.js'
import { covers } from '../wire/admin.js'
import type { Cast } from '../wire/channels.js'
import { outcomeUnknown, PetrelError, toFailure } from '../wire/errors.js'
import { type ClientMessage, parseClientFrame, type Query, type ServerMessage } from '../wire/frames.js'
import { LIMITS, type Limits } from '../wire/limits.js'
import { inboxKeyOf } from '../wire/mail.js'
import { checkVersion } from '../wire/versions.js'
import { NO_SESSION, type Recoveries } from '../wire/views.js'
import { isWorkflowOperation } from '../wire/workflow-operations.js'
import { Bulletins, type Follower } from './bulletins.js'
import { type Addresses, ClusterView } from './cluster-view.js'
import { Desk, type ProtocolReader, type Settle } from './desk.js'
import { type Caller, Doorkeeper, isStaff, revoked } from './doorkeeper.js'
import { holdsBatch } from './intake.js'
import { Feeds } from './mail/feeds.js'
import { Subscriptions } from './mail/subscriptions.js'
import { Switchboard } from './mail/switchboard.js'
import type { Logger, Relay } from './ports.js'
import type { Replica } from './replica.js'
import type { SideDoor, Spectator } from './side-door.js'
import { Watches } from './watches.js'

/** A client's connection, whatever carries it. */
export interface ClientSocket {
  address: string
  send(frame: string): void
  close(): void
}

export interface ClientHandler {
  /** Whether its hello has been accepted. */
  isAdmitted(): boolean
  frame(text: string): void
  /** Sends one error and closes the connection. */
  refuse(error: PetrelError): void
  closed(): void
}

export interface GatewayOptions {
  cluster: string
  replica: Replica
  protocols: ProtocolReader
  relay: Relay
  logger: Logger
  clock: Clock
  /** By name, where members are not at the addresses with which they joined. */
  addresses?: Map<string, Partial<Addresses>>
  tokensRequired?: boolean
  /** Milliseconds since 1970, for the histories of runs. Without it they are dated by log time. */
  wallClock?: () => number
  recoveries?: () => Recoveries | undefined
}

interface Connection {
  socket: ClientSocket
  greeted: boolean
  /** Once its hello has been accepted. */
  who: { client: string; caller: Caller } | undefined
  /** Encoded messages, joined by commas. */
  outbox: string
  openQueries: number
  /** From its first fetch. */
  subscriptions?: Subscriptions
  follower?: Follower
  /** It has asked for a watch, an inbox or a bulletin. */
  subscribed?: boolean
  open: boolean
}

type Hello = Extract<ClientMessage, { type: 'hello' }>

/** These alone may pass a batch that their connection has sent before them. */
const SIGN_OF_LIFE = /^\[\{"type":"(renew|ping)"[^{]*$/

const COULD_NOT_ANSWER = 'the node could not compute the answer; its log says why'

function sendOutbox(connection: Connection): void {
  if (connection.open && connection.outbox !== '') connection.socket.send(`[${connection.outbox}]`)
  connection.outbox = ''
}

/** Speaks the client protocol for one replica. It holds no state that a client could miss on another node. */
export class Gateway {
  readonly view: ClusterView
  readonly doorkeeper: Doorkeeper
  readonly desk: Desk
  readonly watches: Watches<Connection | Spectator>
  readonly feeds: Feeds
  readonly bulletins: Bulletins
  readonly switchboard: Switchboard
  /** The HTTP streams that watch a session. */
  readonly spectators = new Set<Spectator>()
  sideDoor: SideDoor | undefined
  private readonly byClient = new Map<string, Connection>()
  private readonly standbyByClient = new Map<string, Connection>()
  private readonly unflushed = new Set<Connection>()
  private readonly replica: Replica
  private enforced: { revocations: number; limits?: Limits } = { revocations: 0 }

  constructor(private readonly options: GatewayOptions) {
    const { replica, cluster, addresses, protocols, tokensRequired = false } = options
    this.replica = replica
    this.view = new ClusterView(replica, cluster, addresses, options.recoveries)
    this.doorkeeper = new Doorkeeper(replica, cluster, tokensRequired)
    this.desk = new Desk(replica, this.view, protocols)
    this.feeds = new Feeds(replica)
    this.bulletins = new Bulletins(replica)
    this.switchboard = new Switchboard(replica, this.feeds, options.relay)
    this.enforced.limits = replica.machine.settings.limits
    this.watches = new Watches(this.replica, (watcher, message) =>
      'see' in watcher ? watcher.see(message) : this.send(watcher, message),
    )
    this.replica.listener = {
      attended: () => this.byClient.size + this.standbyByClient.size > 0 || this.sideDoor?.attended() === true,
      applied: (notices) => this.deliver(notices),
      disrupted: () => {
        for (const publisher of [this.watches, this.feeds, this.bulletins]) this.publish(publisher)
        this.enforce(true)
        this.sideDoor?.disrupted()
      },
    }
  }

  get clientCount(): number {
    return this.byClient.size
  }

  accept(socket: ClientSocket): ClientHandler {
    const connection: Connection = { socket, greeted: false, who: undefined, outbox: '', openQueries: 0, open: true }
    return {
      isAdmitted: () => connection.who !== undefined,
      frame: (text) => this.onFrame(connection, text),
      refuse: (error) => this.refuse(connection, error),
      closed: () => this.forget(connection),
    }
  }

  private onFrame(connection: Connection, text: string): void {
    const { intake } = this.replica
    const isBatch = holdsBatch(text)
    const waits = isBatch || (intake.has(connection) && !SIGN_OF_LIFE.test(text))
    if (!waits || !connection.who) return this.read(connection, text)
    const taken = intake.offer(connection, text.length, () => this.read(connection, text))
    // A client repeats a batch by itself, but a read or a watch only on a new connection.
    if (!taken && !isBatch) return this.close(connection)
    if (intake.shouldSlow(connection)) this.send(connection, { type: 'busy' })
  }

  private read(connection: Connection, text: string): void {
    this.attend(connection, () => {
      const messages = parseClientFrame(text, this.replica.machine.settings.limits)
      const [first] = messages
      if (!connection.greeted && first?.type === 'hello') return this.onHello(connection, first, messages.slice(1))
      for (const call of this.vet(messages, connection.who !== undefined)) this.onMessage(connection, call)
    })
  }

  private attend(connection: Connection, work: () => void): void {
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

  private onHello(connection: Connection, { client: key, standby, token }: Hello, rest: ClientMessage[]): void {
    connection.greeted = true
    this.doorkeeper.identify(token, (caller) =>
      this.attend(connection, () => {
        if (caller instanceof PetrelError) throw caller
        const calls = this.vet(rest, true)
        const client = this.doorkeeper.clientId(caller, key)
        const peers = standby ? this.standbyByClient : this.byClient
        const earlier = peers.get(client)
        if (earlier) this.close(earlier)
        const { connections } = this.replica.machine.settings.limits
        if (peers.size >= connections && !isStaff(caller)) {
          throw new PetrelError('LIMIT', `this node has its ${connections} connections in use`)
        }
        connection.who = { client, caller }
        peers.set(client, connection)
        this.send(connection, this.view.notice())
        for (const call of calls) this.onMessage(connection, call)
      }),
    )
  }

  /** Runs before any message of the frame is acted on, so that a refused frame changes nothing. */
  private vet(messages: ClientMessage[], admitted: boolean): Exclude<ClientMessage, Hello>[] {
    const calls = messages.filter((message) => message.type !== 'hello')
    if (calls.length < messages.length || (!admitted && calls.length > 0)) {
      throw new PetrelError('INVALID', 'a connection begins with one hello, and waits for its answer')
    }
    for (const message of calls) {
      if (message.type !== 'batch') continue
      for (const operation of message.operations) {
        checkVersion(operation, this.replica.machine.settings.version)
        if (operation.type === 'create') this.options.protocols.verify(operation.definition)
        if (operation.type !== 'deploy') continue
        operation.definition = this.options.protocols.verifyWorkflow(operation.definition)
        operation.validated = true
      }
    }
    return calls
  }

  private onMessage(connection: Connection, message: Exclude<ClientMessage, Hello>): void {
    const { client, caller } = present(connection.who, 'the hello')
    connection.subscribed ||= message.type === 'watch' || message.type === 'fetch' || message.type === 'follow'
    switch (message.type) {
      case 'ping':
        return this.send(connection, { type: 'pong' })
      case 'query':
        return this.onQuery(connection, caller, message.id, message.query)
      case 'watch': {
        const { session, since } = message
        if (covers(caller.scope, session)) return this.watches.add(connection, session, since)
        // Enrolling begins with a watch, and its refusal should not cost the client its connection.
        return this.send(connection, { type: 'picture', session, index: since, picture: NO_SESSION })
      }
      case 'unwatch':
        return this.watches.remove(connection, message.session)
      case 'fetch':
        connection.subscriptions ??= new Subscriptions(this.feeds, client, (answer) => this.send(connection, answer))
        return connection.subscriptions.fetch(message)
      case 'unfetch':
        return connection.subscriptions?.unfetch(message)
      case 'cast':
        return this.onCast(connection, client, message)
      case 'follow':
      case 'unfollow':
        connection.follower ??= {
          scope: caller.scope,
          subjects: new Set(),
          tell: (news) => this.send(connection, news),
        }
        return this.bulletins[message.type](connection.follower, message.subject)
      case 'batch':
        if (!message.operations.some(isWorkflowOperation)) return this.replica.submit({ ...message, client })
        return this.replica.submit({ ...message, client, wall: this.options.wallClock?.() })
      case 'open':
        return this.replica.submit({ ...message, client, address: connection.socket.address, token: caller.token })
      default:
        return this.replica.submit({ ...message, client })
    }
  }

  private onCast(connection: Connection, client: string, cast: Cast): void {
    const { lease, enroll: seq, channel, id, part } = cast
    this.switchboard.cast(client, cast, (outcome) => {
      const refusal =
        outcome === 'stale' ? ({ stale: true } as const) : outcome !== 'relayed' && { error: toFailure(outcome) }
      this.send(connection, { type: 'cast', inbox: inboxKeyOf(lease, { seq, channel }), id, part, ...refusal })
    })
  }

  private onQuery(connection: Connection, caller: Caller, id: number, query: Query): void {
    // Twice the library's own bound, since the node may still hold queries that their client has given up.
    if (connection.openQueries >= 2 * LIMITS.openQueries) {
      return this.send(connection, { type: 'refusal', id, error: { code: 'LIMIT', message: 'too many open reads' } })
    }
    connection.openQueries++
    const settle: Settle = (compute) => {
      connection.openQueries--
      if (!connection.open) return
      try {
        this.send(connection, { type: 'answer', id, result: compute() })
      } catch (error) {
        this.send(connection, { type: 'refusal', id, error: toFailure(this.refusalOf(query, error)) })
      }
    }
    this.desk.ask(caller, query, settle)
  }

  /** A read changes nothing, so even an error that nobody foresaw fails only that read and leaves the node running. */
  private refusalOf(query: Query, error: unknown): PetrelError {
    if (error instanceof PetrelError) return error
    this.options.logger.warn({ err: error, query: query.type }, 'could not answer a query')
    if (query.type === 'change-members') return outcomeUnknown(COULD_NOT_ANSWER)
    return new PetrelError('UNAVAILABLE', COULD_NOT_ANSWER)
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
        if (connection.subscribed) this.refuse(connection, refusal)
      }
      for (const spectator of this.spectators) {
        this.watches.removeAll(spectator)
        spectator.fail(refusal)
      }
      // With no watcher left this discards the unsent events, which would otherwise follow a later watcher's picture.
      this.watches.publish()
    }
  }

  /** Closes the connections of revoked tokens, and tells the rest of new limits or of a disruption. */
  private enforce(disrupted: boolean): void {
    const { tokens, settings } = this.replica.machine
    const { revocations, limits } = this.enforced
    const notify = disrupted || settings.limits !== limits
    if (!notify && tokens.revocations === revocations) return
    this.enforced = { revocations: tokens.revocations, limits: settings.limits }
    this.sideDoor?.dismissRevoked()
    const notice = this.view.notice()
    for (const connection of [...this.byClient.values(), ...this.standbyByClient.values()]) {
      if (connection.who && this.doorkeeper.isRevoked(connection.who.caller)) this.refuse(connection, revoked())
      else if (notify) this.send(connection, notice)
    }
  }

  private deliver(notices: Notice[]): void {
    // First, so that a client has seen the effects of its call when that call returns.
    this.publish(this.watches)
    for (const { client, event } of notices) {
      // A client that heard its standby's answers would take them for a sign that its own node is getting through.
      const connection = (event.type === 'renewed' && event.standby ? this.standbyByClient : this.byClient).get(client)
      // Only the side door's clients are sent the events of calls, and they have no connections.
      if (connection) this.send(connection, event as ServerMessage)
      else this.sideDoor?.hear(client, event)
    }
    this.publish(this.feeds)
    this.publish(this.bulletins)
    this.enforce(false)
  }

  private send(connection: Connection, message: ServerMessage): void {
    if (this.unflushed.size === 0) queueMicrotask(() => this.flush())
    // Many large answers in one frame would be more than a string or a client can take.
    if (connection.outbox.length >= LIMITS.frameBytes) sendOutbox(connection)
    connection.outbox += (connection.outbox === '' ? '' : ',') + JSON.stringify(message)
    this.unflushed.add(connection)
  }

  private flush(): void {
    for (const connection of this.unflushed) sendOutbox(connection)
    this.unflushed.clear()
  }

  private refuse(connection: Connection, error: PetrelError): void {
    if (!connection.open) return
    const failure = toFailure(error)
    this.options.logger.warn({ address: connection.socket.address, ...failure }, 'refused a frame')
    // A client that has revoked its own token is owed the reply.
    sendOutbox(connection)
    connection.socket.send(JSON.stringify([{ type: 'error', error: failure }] satisfies ServerMessage[]))
    this.close(connection)
  }

  private close(connection: Connection): void {
    this.forget(connection)
    connection.socket.close()
  }

  private forget(connection: Connection): void {
    connection.open = false
    this.watches.removeAll(connection)
    connection.subscriptions?.close()
    if (connection.follower) this.bulletins.forget(connection.follower)
    this.replica.intake.forget(connection)
    const { client = '' } = connection.who ?? {}
    for (const peers of [this.byClient, this.standbyByClient])
      if (peers.get(client) === connection) peers.delete(client)
  }
}
