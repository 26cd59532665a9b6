import { coversSession, type Scope } from '../../api/admin.js'
import type { BestEffortMessage } from '../../api/channels.js'
import { toFailure } from '../../api/errors.js'
import type { ClientMessage } from '../../api/frames.js'
import { inboxKeyOf } from '../../api/messaging.js'
import { NO_SESSION } from '../../api/pictures.js'
import { assertDefined } from '../../base/assert.js'
import type { Logger } from '../../replica/interfaces.js'
import { ChargedSet } from '../../service/client-memory.js'
import type { ClientService } from '../../service/client-service.js'
import type { WorkflowSubscriber } from '../../service/workflow-watches.js'
import type { Connection } from './connection.js'
import type { ConnectionTable } from './connection-table.js'
import { InboxSubscriptions } from './inbox-subscriptions.js'
import { OpenQueries } from './open-queries.js'

/** Any message that a client may send once its hello has been accepted. */
export type RequestMessage = Exclude<ClientMessage, { type: 'hello' }>

/** The estimated heap of a session watch, and of a followed run or worklist, not counting the name. */
const BYTES = { watch: 640, subject: 320 }

/** Acts on the validated messages of admitted connections, by turning each into a call of the client service. */
export class MessageHandler {
  private readonly queries: OpenQueries

  constructor(
    private readonly service: ClientService,
    private readonly connections: ConnectionTable,
    logger: Logger,
  ) {
    this.queries = new OpenQueries(service.queryHandler, service.memory, logger)
  }

  handle(connection: Connection, message: RequestMessage): void {
    const { client, caller } = assertDefined(connection.identity, 'the hello')
    if (!connection.open) return
    const { commands, subscriptions } = this.service
    switch (message.type) {
      case 'ping':
        return connection.send({ type: 'pong', spreadMs: this.connections.spreadMs })
      case 'query':
        return this.queries.handle(connection, caller, message.id, message.query)
      case 'watch':
        return this.watch(connection, caller.scope, message)
      case 'unwatch':
        connection.watchedSessions?.delete(message.session)
        return subscriptions.sessions.remove(connection, message.session)
      case 'fetch':
        return this.inboxesOf(connection, client).fetch(message)
      case 'unfetch':
        return connection.inboxes?.unfetch(message)
      case 'cast':
        return this.cast(connection, client, message)
      case 'follow':
      case 'unfollow':
        return subscriptions.workflows[message.type](
          this.workflowSubscriberOf(connection, caller.scope),
          message.subject,
        )
      case 'batch': {
        const wall = commands.wallTimeFor(message.operations)
        return commands.submit(wall === undefined ? { ...message, client } : { ...message, client, wall })
      }
      case 'open': {
        const name = commands.nameToPropose(message.name)
        return commands.submit({ ...message, name, client, address: connection.socket.address, token: caller.token })
      }
      default:
        return commands.submit({ ...message, client })
    }
  }

  private watch(connection: Connection, scope: Scope, message: Extract<RequestMessage, { type: 'watch' }>): void {
    const { session, since, page } = message
    const { sessions } = this.service.subscriptions
    if (page === 'next') return sessions.continuePicture(connection, session)
    // A session outside the token's scope is shown as absent. Enrolling begins with a watch, and an error here would
    // cost the client its connection.
    if (!coversSession(scope, session))
      return connection.send({ type: 'picture', session, index: since, picture: NO_SESSION })
    connection.watchedSessions ??= new ChargedSet(connection.tables, ({ length }) => BYTES.watch + 2 * length)
    connection.watchedSessions.add(session)
    sessions.add(connection, session, since, page ? 'pages' : 'whole')
  }

  private inboxesOf(connection: Connection, client: string): InboxSubscriptions {
    return (connection.inboxes ??= new InboxSubscriptions(this.service.subscriptions.inboxes, this.service.memory, {
      client,
      tables: connection.tables,
      send: (answer) => connection.send(answer),
      whenWritable: (answer) => connection.outbox.whenWritable(() => connection.guard(answer)),
      disconnect: (reason) => connection.evict(reason),
    }))
  }

  private workflowSubscriberOf(connection: Connection, scope: Scope): WorkflowSubscriber {
    return (connection.workflowSubscriber ??= {
      scope,
      subjects: new ChargedSet(connection.tables, (subject) => BYTES.subject + 2 * String(subject).length),
      send: (notification) => connection.send(notification),
    })
  }

  private cast(connection: Connection, client: string, message: BestEffortMessage): void {
    const { lease, enroll: seq, channel, id, part } = message
    this.service.bestEffortRouter.cast(client, message, (outcome) => {
      const refusal =
        outcome === 'stale' ? ({ stale: true } as const) : outcome !== 'relayed' && { error: toFailure(outcome) }
      connection.send({ type: 'cast', inbox: inboxKeyOf(lease, { seq, channel }), id, part, ...refusal })
    })
  }
}
