import { PetrelError } from '../../api/errors.js'
import type { Clock } from '../../base/clock.js'
import { type Caller, isPrivileged } from '../../service/authenticator.js'
import type { ClientService } from '../../service/client-service.js'
import type { Connection } from './connection.js'
import type { ConnectionPacer } from './pacing.js'

/** A connection that has sent a batch this recently may be waiting to send it again, so its notice is urgent. */
const URGENT_FOR_MS = 2000
/**
 * Clients are asked to spread their reconnections over about the time that all their handshakes take, unless there are
 * only a few clients.
 */
const SPREAD = { msPerClient: 1, minClients: 32 }

/**
 * Holds the connections whose hello has been accepted, and sends them cluster notices. A client has at most one main
 * connection to a node, and one standby connection, on which it only renews its lease.
 */
export class ConnectionTable {
  readonly main = new Map<string, Connection>()
  readonly standby = new Map<string, Connection>()

  constructor(
    private readonly service: ClientService,
    private readonly pacer: ConnectionPacer,
    private readonly clock: Clock,
  ) {}

  /** Returns a copy of the table, so that the caller may close connections while it iterates. */
  all(): Connection[] {
    return [...this.main.values(), ...this.standby.values()]
  }

  /** The time over which clients should spread their reconnections, if this node were to fail. */
  get spreadMs(): number | undefined {
    return this.main.size >= SPREAD.minClients ? this.main.size * SPREAD.msPerClient : undefined
  }

  /** Adds a connection in place of the client's earlier one, and answers its hello. Throws if the node is full. */
  admit(connection: Connection, client: string, caller: Caller, isStandby: boolean): void {
    const connections = isStandby ? this.standby : this.main
    connections.get(client)?.close()
    const limit = this.service.connectionLimit
    if (connections.size >= limit && !isPrivileged(caller)) {
      throw new PetrelError('LIMIT', `this node has its ${limit} connections in use`)
    }
    connection.identity = { client, caller }
    connections.set(client, connection)
    this.sendNotice(connection)
  }

  remove(connection: Connection): void {
    const { client = '' } = connection.identity ?? {}
    for (const connections of [this.main, this.standby])
      if (connections.get(client) === connection) connections.delete(client)
  }

  /** Queues a cluster notice. The notice is composed when it is sent, so a client that waits long gets only the latest. */
  scheduleNotice(connection: Connection): void {
    const kind = this.clock.now() - connection.lastBatchAt < URGENT_FOR_MS ? 'urgent notice' : 'notice'
    if (connection.noticeDue === kind) return
    connection.noticeDue = kind
    this.pacer.run(kind, () => {
      if (connection.open && connection.noticeDue) this.sendNotice(connection)
    })
  }

  private sendNotice(connection: Connection): void {
    connection.noticeDue = undefined
    const clusterVersion = this.service.replica.machine.settings.version
    connection.send({ ...this.service.view.notice(), takesNames: true, clusterVersion, spreadMs: this.spreadMs })
  }
}
