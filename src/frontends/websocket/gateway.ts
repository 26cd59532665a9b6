import { type PetrelError, revoked } from '../../api/errors.js'
import type { ServerMessage } from '../../api/frames.js'
import type { Clock } from '../../base/clock.js'
import type { ClientEvent } from '../../machine/machine.js'
import type { Logger } from '../../replica/interfaces.js'
import type { ClientService } from '../../service/client-service.js'
import type { ClusterChange, Frontend } from '../../service/frontend.js'
import { Connection, type ConnectionHost } from './connection.js'
import { ConnectionTable } from './connection-table.js'
import { FrameReader } from './frame-reader.js'
import { MessageHandler } from './message-handler.js'
import { type ClientSocket, Flusher } from './outbox.js'
import { type ConnectionPacer, createConnectionPacer } from './pacing.js'

/** The owner of a socket reports what happens on it through these methods. */
export interface ClientHandler {
  /** Whether the connection's hello has been accepted. */
  isAdmitted(): boolean
  frame(text: string): void
  /** Reports that the socket has fewer unsent bytes than before. */
  sent(): void
  /** Sends one error and closes the connection. */
  refuse(error: PetrelError): void
  closed(): void
}

/**
 * The front end that speaks the client library's protocol. The gateway accepts sockets, and passes what the client
 * service reports to their connections. It knows a socket only as a `ClientSocket`, so the simulator runs it too.
 */
export class Gateway implements Frontend {
  readonly pacer: ConnectionPacer
  private readonly connections: ConnectionTable
  private readonly reader: FrameReader
  private readonly host: ConnectionHost

  constructor(
    private readonly service: ClientService,
    clock: Clock,
    logger: Logger,
  ) {
    this.pacer = createConnectionPacer(clock)
    const connections = (this.connections = new ConnectionTable(service, this.pacer, clock))
    const handler = new MessageHandler(service, connections, logger)
    this.reader = new FrameReader(service, connections, handler, this.pacer, clock)
    this.host = { service, flusher: new Flusher(clock), logger, onClosed: (closed) => connections.remove(closed) }
    service.attach(this)
  }

  accept(socket: ClientSocket): ClientHandler {
    const connection = new Connection(socket, this.host)
    return {
      isAdmitted: () => connection.identity !== undefined,
      frame: (text) => this.reader.onFrame(connection, text),
      sent: () => connection.outbox.resume(),
      refuse: (error) => connection.fail(error),
      closed: () => connection.release(),
    }
  }

  get clientCount(): number {
    return this.connections.main.size
  }

  hasClients(): boolean {
    return this.connections.main.size + this.connections.standby.size > 0
  }

  onEvent(client: string, event: ClientEvent['event']): void {
    // The answer to a standby's renewal goes only to the standby. On the main connection, the client would take it for a
    // sign that its own renewals through this node are getting through.
    const { main, standby } = this.connections
    const connection = (event.type === 'renewed' && event.standby ? standby : main).get(client)
    // The events that are not server messages answer HTTP calls, whose clients never have a connection.
    if (connection) this.sendAfterEvents(connection, event as ServerMessage)
  }

  onClusterChange(change: ClusterChange): void {
    for (const connection of this.connections.all()) {
      const { identity } = connection
      if (identity && this.service.authenticator.isRevoked(identity.caller)) connection.fail(revoked())
      else if (change !== 'revocation') this.connections.scheduleNotice(connection)
    }
  }

  onSubscriptionsLost(error: PetrelError): void {
    for (const connection of this.connections.all()) if (connection.hasSubscribed) connection.fail(error)
  }

  /**
   * A client sees the events of its call before the call returns, so a reply waits behind the session events that its
   * connection is owed. The answer to a renewal must not wait, or a slow watch could cost a lease. An answer that lists
   * recalls does wait, because the client may not know yet of the grants that they revoke.
   */
  private sendAfterEvents(connection: Connection, message: ServerMessage): void {
    if (message.type === 'renewed' && !message.recalls) connection.send(message)
    else this.service.subscriptions.sessions.afterEvents(connection, () => connection.send(message))
  }
}
