import { present } from '../base/assert.js'
import type { Notice } from '../machine/machine.js'
import { isVoter } from '../raft/membership.js'
import { PetrelError, toFailure } from '../wire/errors.js'
import { type Answers, type ClientMessage, parseClientFrame } from '../wire/frames.js'
import type { ClusterNotice, PrepareQuery, Query, ServerMessage } from '../wire/frames.js'
import { LIMITS } from '../wire/limits.js'
import type { MemberView, NodeStatus } from '../wire/views.js'
import { holdsBatch } from './intake.js'
import type { Logger } from './ports.js'
import type { Replica } from './replica.js'
import { Watches } from './watches.js'

/** A client's connection, whatever carries it. */
export interface ClientSocket {
  address: string
  send(frame: string): void
  close(): void
}

export interface ClientHandler {
  frame(text: string): void
  /** Sends one error and closes the connection. */
  refuse(error: PetrelError): void
  closed(): void
}

/** Reads protocols for the gateway. Nothing that the machine could not compile may enter the log. */
export interface ProtocolReader {
  prepare(query: PrepareQuery): Promise<string>
  /** Throws unless the text is a valid definition. */
  verify(definition: string): void
}

export interface GatewayOptions {
  cluster: string
  replica: Replica
  protocols: ProtocolReader
  logger: Logger
  /** Endpoints by node name, where they differ from those in the membership. */
  endpoints?: Map<string, string>
}

interface Connection {
  socket: ClientSocket
  client: string | undefined
  /** Encoded messages, joined by commas. */
  outbox: string
  openQueries: number
  open: boolean
}

/** These alone may pass a batch that their connection has sent before them. */
const SIGN_OF_LIFE = /^\[\{"type":"(renew|ping)"[^{]*$/

function sendOutbox(connection: Connection): void {
  if (connection.open) connection.socket.send(`[${connection.outbox}]`)
  connection.outbox = ''
}

/** Speaks the client protocol for one replica. It holds no state that a client could miss on another node. */
export class Gateway {
  private readonly byClient = new Map<string, Connection>()
  private readonly standbyByClient = new Map<string, Connection>()
  private readonly unflushed = new Set<Connection>()
  private readonly replica: Replica
  private readonly watches: Watches<Connection>

  constructor(private readonly options: GatewayOptions) {
    this.replica = options.replica
    this.watches = new Watches(this.replica, (connection, message) => this.send(connection, message))
    this.replica.listener = {
      attended: () => this.byClient.size + this.standbyByClient.size > 0,
      applied: (notices) => this.deliver(notices),
      disrupted: () => {
        this.watches.publish()
        const notice = this.clusterNotice()
        for (const connection of [...this.byClient.values(), ...this.standbyByClient.values()])
          this.send(connection, notice)
      },
    }
  }

  accept(socket: ClientSocket): ClientHandler {
    const connection: Connection = { socket, client: undefined, outbox: '', openQueries: 0, open: true }
    return {
      frame: (text) => this.onFrame(connection, text),
      refuse: (error) => this.refuse(connection, error),
      closed: () => this.forget(connection),
    }
  }

  status(): NodeStatus {
    const { raft, applied, machine } = this.replica
    const { role, term } = raft
    return { id: this.nameOf(raft.id), role, term, applied, stateHash: machine.store.hash(), members: this.members() }
  }

  private onFrame(connection: Connection, text: string): void {
    const { intake } = this.replica
    const isBatch = holdsBatch(text)
    const waits = isBatch || (intake.has(connection) && !SIGN_OF_LIFE.test(text))
    if (!waits || connection.client === undefined) return this.read(connection, text)
    const taken = intake.offer(connection, text.length, () => this.read(connection, text))
    // A client repeats a batch by itself, but a read or a watch only on a new connection.
    if (!taken && !isBatch) return this.close(connection)
    if (intake.shouldSlow(connection)) this.send(connection, { type: 'busy' })
  }

  private read(connection: Connection, text: string): void {
    if (!connection.open) return
    try {
      const messages = parseClientFrame(text)
      this.vet(connection, messages)
      for (const message of messages) this.onMessage(connection, message)
    } catch (error) {
      if (error instanceof PetrelError) return this.refuse(connection, error)
      // Nothing here has touched the replicated state, so one connection's trouble need not stop the node.
      this.options.logger.warn({ err: error }, 'could not read a frame')
      this.refuse(connection, new PetrelError('INVALID', 'the node could not read the frame'))
    }
  }

  /** Runs before any message of the frame is acted on, so that a refused frame changes nothing. */
  private vet(connection: Connection, messages: ClientMessage[]): void {
    messages.forEach((message, position) => {
      if ((message.type === 'hello') !== (position === 0 && connection.client === undefined)) {
        throw new PetrelError('INVALID', 'a connection begins with one hello')
      }
      if (message.type !== 'batch') return
      for (const operation of message.operations) {
        if (operation.type === 'create') this.options.protocols.verify(operation.definition)
      }
    })
  }

  private onMessage(connection: Connection, message: ClientMessage): void {
    switch (message.type) {
      case 'hello': {
        const peers = message.standby ? this.standbyByClient : this.byClient
        const earlier = peers.get(message.client)
        if (earlier) this.close(earlier)
        connection.client = message.client
        peers.set(message.client, connection)
        return this.send(connection, this.clusterNotice())
      }
      case 'ping':
        return this.send(connection, { type: 'pong' })
      case 'query':
        return this.onQuery(connection, message.id, message.query)
      case 'watch':
        return this.watches.add(connection, message.session, message.since)
      case 'unwatch':
        return this.watches.remove(connection, message.session)
      default: {
        const client = present(connection.client, 'the hello')
        const origin = message.type === 'open' ? { client, address: connection.socket.address } : { client }
        return this.replica.submit({ ...message, ...origin })
      }
    }
  }

  private onQuery(connection: Connection, id: number, query: Query): void {
    const settle = (compute: () => Answers[keyof Answers]): void => {
      connection.openQueries--
      if (!connection.open) return
      try {
        this.send(connection, { type: 'answer', id, result: compute() })
      } catch (error) {
        this.send(connection, { type: 'refusal', id, error: toFailure(error) })
      }
    }
    const fail = (error: unknown): void =>
      settle(() => {
        throw error
      })
    // Twice the library's own bound, since the node may still hold queries that their client has given up.
    if (++connection.openQueries > 2 * LIMITS.openQueries) return fail(new PetrelError('LIMIT', 'too many open reads'))
    if (query.type === 'status') return settle(() => this.status())
    if (query.type === 'prepare') {
      return void this.options.protocols.prepare(query).then((definition) => settle(() => definition), fail)
    }
    this.replica.read((current) => {
      if (!current) return fail(new PetrelError('UNAVAILABLE', 'no majority of the cluster confirmed the read'))
      const { views } = this.replica.machine
      if (query.type === 'session') settle(() => views.describe(query.name))
      else settle(() => (query.type === 'sessions' ? views.list() : views.waits()))
    })
  }

  private deliver(notices: Notice[]): void {
    // First, so that a client has seen the effects of its call when that call returns.
    this.watches.publish()
    for (const { client, event } of notices) {
      // A client that heard its standby's answers would take them for a sign that its own node is getting through.
      const connection = (event.type === 'renewed' && event.standby ? this.standbyByClient : this.byClient).get(client)
      if (connection) this.send(connection, event)
    }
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
    this.replica.intake.forget(connection)
    const { client = '' } = connection
    for (const peers of [this.byClient, this.standbyByClient])
      if (peers.get(client) === connection) peers.delete(client)
  }

  private clusterNotice(): ClusterNotice {
    const { id, leader, term } = this.replica.raft
    const names = { node: this.nameOf(id), leader: leader === null ? null : this.nameOf(leader) }
    return { type: 'cluster', cluster: this.options.cluster, ...names, term, members: this.members() }
  }

  private members(): MemberView[] {
    const { membership } = this.replica.raft.log
    return membership.members.map(({ id, name, endpoint }) => ({
      id: name,
      endpoint: this.options.endpoints?.get(name) ?? endpoint,
      voter: isVoter(membership, id),
    }))
  }

  private nameOf(id: number): string {
    return this.replica.raft.log.membership.members.find((member) => member.id === id)?.name ?? `member ${id}`
  }
}
