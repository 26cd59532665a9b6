import type { Operation } from '../../api/commands.js'
import { PetrelError } from '../../api/errors.js'
import { type ClientMessage, parseClientFrame } from '../../api/frames.js'
import type { Clock } from '../../base/clock.js'
import { type Account, outOfClientMemory } from '../../service/client-memory.js'
import type { ClientService } from '../../service/client-service.js'
import { isDefining } from '../../service/definitions.js'
import { holdsBatch } from '../../service/state-machine.js'
import type { Backlog, Connection } from './connection.js'
import type { ConnectionTable } from './connection-table.js'
import type { MessageHandler, RequestMessage } from './message-handler.js'
import type { ConnectionPacer } from './pacing.js'

type Hello = Extract<ClientMessage, { type: 'hello' }>
type Batch = Extract<RequestMessage, { type: 'batch' }>

/** Matches a frame with one renewal or ping. Only such a frame may overtake a batch that waits in the admission queue. */
const KEEPALIVE_FRAME = /^\[\{"type":"(renew|ping)"[^{]*$/
/** A first frame that is longer than this is read at once, so that the pacer holds little. A hello is far shorter. */
const MAX_PACED_HELLO_LENGTH = 1024

const isBatch = (message: RequestMessage): message is Batch => message.type === 'batch'
const isKeepalive = ({ type }: RequestMessage): boolean => type === 'renew' || type === 'ping'

const operationsIn = (messages: RequestMessage[]): Operation[] =>
  messages.flatMap((message) => (message.type === 'batch' ? message.operations : []))

/**
 * Takes each incoming frame through the steps that come before its messages are acted on: waiting for its turn, parsing,
 * authentication if it begins with a hello, and validation.
 */
export class FrameReader {
  constructor(
    private readonly service: ClientService,
    private readonly connections: ConnectionTable,
    private readonly handler: MessageHandler,
    private readonly pacer: ConnectionPacer,
    private readonly clock: Clock,
  ) {}

  onFrame(connection: Connection, text: string): void {
    const isFirst = !connection.hasSent
    connection.hasSent = true
    if (connection.firstFrame !== undefined) this.readFirstFrame(connection)
    else if (isFirst && text.length <= MAX_PACED_HELLO_LENGTH) {
      connection.firstFrame = text
      return this.pacer.run('hello', () => this.readFirstFrame(connection))
    }
    if (!connection.open) return
    const { admissionQueue } = this.service.replica
    const hasBatch = holdsBatch(text)
    if (hasBatch) connection.lastBatchAt = this.clock.now()
    const waits = hasBatch || (admissionQueue.has(connection) && !KEEPALIVE_FRAME.test(text))
    if (!waits || !connection.identity) return this.read(connection, text)
    const taken = admissionQueue.offer(connection, text.length, () => this.read(connection, text))
    // A client repeats a dropped batch by itself, but it repeats a query or a watch only on a new connection.
    if (!taken && !hasBatch) return connection.close()
    if (admissionQueue.shouldSlow(connection)) connection.send({ type: 'busy' })
  }

  private readFirstFrame(connection: Connection): void {
    const { firstFrame } = connection
    connection.firstFrame = undefined
    if (firstFrame !== undefined) this.read(connection, firstFrame)
  }

  private read(connection: Connection, text: string): void {
    connection.guard(() => {
      const messages = parseClientFrame(text, this.service.replica.machine.settings.limits)
      const [first] = messages
      if (!connection.helloReceived && first?.type === 'hello') {
        return this.onHello(connection, first, messages.slice(1), text.length)
      }
      this.dispatch(connection, this.validate(messages, connection.identity !== undefined), text.length)
    })
  }

  private onHello(connection: Connection, hello: Hello, rest: ClientMessage[], bytes: number): void {
    const { authenticator } = this.service
    connection.helloReceived = true
    // Checking an unknown token needs an answer from a majority, so the rest of the frame is held until then.
    const held = this.hold(connection, bytes, rest)
    authenticator.authenticate(hello.token, (caller) => {
      held.close()
      connection.guard(() => {
        if (caller instanceof PetrelError) throw caller
        const requests = this.validate(rest, true)
        const client = authenticator.clientId(caller, hello.client)
        this.connections.admit(connection, client, caller, hello.standby === true)
        this.dispatch(connection, requests, bytes)
      })
    })
  }

  /** Checks all messages of a frame before any is acted on, so that a refused frame changes nothing. */
  private validate(messages: ClientMessage[], isAdmitted: boolean): RequestMessage[] {
    const requests = messages.filter((message) => message.type !== 'hello')
    if (requests.length < messages.length || (!isAdmitted && requests.length > 0)) {
      throw new PetrelError('INVALID', 'a connection begins with one hello, and waits for its answer')
    }
    for (const operation of operationsIn(requests)) this.service.commands.check(operation)
    return requests
  }

  /**
   * Acts on a frame's messages, once any definition among them that is new to this node has been validated, and any
   * change to a session has been checked.
   */
  private dispatch(connection: Connection, requests: RequestMessage[], bytes: number): void {
    if (connection.backlog) return this.postpone(connection, connection.backlog, requests, bytes)
    const act = (messages: RequestMessage[]): void =>
      messages.forEach((message) => this.handler.handle(connection, message))
    const batches = requests.filter(isBatch)
    const last = batches.at(-1)
    const checking = last && this.check(connection, batches)
    if (!checking) return act(requests)
    const rest = requests.filter((request) => !isKeepalive(request))
    const held = this.hold(connection, bytes, rest)
    const backlog: Backlog = { lease: last.lease, nextSeq: last.seq + last.operations.length, frames: [] }
    const finish = (work: () => void): void => {
      held.close()
      connection.backlog = undefined
      connection.guard(work)
      for (const frame of backlog.frames) {
        frame.held.close()
        connection.guard(() => frame.resume())
      }
    }
    connection.backlog = backlog
    checking.then(
      () => finish(() => act(rest)),
      (error: unknown) =>
        finish(() => {
          if (!(error instanceof PetrelError && error.code === 'UNAVAILABLE')) throw error
          // The batches are dropped, as they are by any node without a majority. The client sends them again.
          act(rest.filter((request) => !isBatch(request)))
        }),
    )
    act(requests.filter(isKeepalive))
  }

  /** Makes the batches fit to propose, changing them in place. The caller must await the result, if it is a promise. */
  private check({ identity }: Connection, batches: Batch[]): Promise<void> | undefined {
    const { definitions, changeChecks } = this.service
    const operations = operationsIn(batches)
    const checkChanges = (): Promise<void> | undefined =>
      identity &&
      changeChecks.check(identity.caller, operations)?.then((checked) => {
        for (const batch of batches) batch.operations = checked.splice(0, batch.operations.length)
      })
    const validating = operations.some(isDefining) ? definitions.validate(operations.filter(isDefining)) : undefined
    return validating ? validating.then(checkChanges) : checkChanges()
  }

  /**
   * Keeps a frame's batches until the frame that is being held has been proposed, since they must follow it in the log.
   * The client repeats operations until they are answered, so those that are already held or waiting are left out.
   */
  private postpone(connection: Connection, backlog: Backlog, requests: RequestMessage[], bytes: number): void {
    const batches: Batch[] = []
    for (const request of requests) {
      if (!isBatch(request)) {
        this.handler.handle(connection, request)
        continue
      }
      const { lease, seq, operations } = request
      const repeated = lease === backlog.lease ? Math.max(0, backlog.nextSeq - seq) : 0
      if (repeated >= operations.length) continue
      batches.push({ ...request, seq: seq + repeated, operations: operations.slice(repeated) })
      Object.assign(backlog, { lease, nextSeq: seq + operations.length })
    }
    if (batches.length === 0) return
    const resume = (): void => this.dispatch(connection, batches, bytes)
    backlog.frames.push({ held: this.hold(connection, bytes, batches), resume })
  }

  /** Charges the client memory for a frame's messages, which the node keeps until it can act on them. */
  private hold(connection: Connection, bytes: number, messages: ClientMessage[]): Account {
    const held = this.service.memory.open('buffer', () => {
      messages.length = 0
      held.close()
      connection.evict(outOfClientMemory())
    })
    held.add(bytes)
    return held
  }
}
