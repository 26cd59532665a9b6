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

function operationsIn(messages: RequestMessage[]): Operation[] {
  // This runs for every frame, and `flatMap` takes several times as long as the loops.
  const all: Operation[] = []
  for (const message of messages) if (isBatch(message)) for (const operation of message.operations) all.push(operation)
  return all
}

/** Records that a batch will be proposed after all that the backlog has. */
function noteLast(backlog: Backlog, { lease, seq, operations }: Batch): void {
  if (lease !== backlog.lease || seq !== backlog.nextSeq) backlog.firstSeq = seq
  backlog.lease = lease
  backlog.nextSeq = seq + operations.length
}

/**
 * Removes the first messages from a list, as far as the `checked` operations reach, and returns them with those
 * operations in place of their own. A batch is split if only its first operations have been checked.
 */
function takeChecked(messages: RequestMessage[], checked: Operation[]): RequestMessage[] {
  const taken: RequestMessage[] = []
  for (let message; checked.length > 0 && (message = messages.shift());) {
    if (!isBatch(message)) {
      taken.push(message)
      continue
    }
    const operations = checked.splice(0, message.operations.length)
    const later = message.operations.slice(operations.length)
    taken.push({ ...message, operations })
    if (later.length > 0) messages.unshift({ ...message, seq: message.seq + operations.length, operations: later })
  }
  return taken
}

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
    const checking = this.check(connection, operationsIn(requests))
    if (!checking) return act(requests)
    const rest = requests.filter((request) => !isKeepalive(request))
    const held = this.hold(connection, bytes, rest)
    const backlog: Backlog = { lease: 0, firstSeq: 0, nextSeq: 0, frames: [] }
    for (const batch of rest.filter(isBatch)) noteLast(backlog, batch)
    const actOnChecked = async (): Promise<void> => {
      for await (const checked of checking) {
        connection.guard(() => act(takeChecked(rest, checked)))
        // A client that has lost this connection sends its operations again on another, so no more are checked here.
        if (!connection.open) return
      }
    }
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
    actOnChecked().then(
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

  /** Yields the operations in order, as they become fit to propose. Returns undefined if all of them are fit already. */
  private check({ identity }: Connection, operations: Operation[]): AsyncIterable<Operation[]> | undefined {
    const { definitions, changeChecks } = this.service
    const checkChanges = () => identity && changeChecks.check(identity.caller, operations)
    const validating = operations.some(isDefining) ? definitions.validate(operations.filter(isDefining)) : undefined
    async function* checkOnceValid(): AsyncIterable<Operation[]> {
      await validating
      yield* checkChanges() ?? [operations]
    }
    return validating ? checkOnceValid() : checkChanges()
  }

  /**
   * Keeps a frame's batches until the frame that is being held has been proposed, since they must follow it in the log.
   * The client repeats operations until they are answered, so those that are already held or waiting are left out.
   * A batch that begins with an earlier operation is kept whole. That operation may have been lost on its way to the
   * log, and the machine then ignores all that follow it.
   */
  private postpone(connection: Connection, backlog: Backlog, requests: RequestMessage[], bytes: number): void {
    const batches: Batch[] = []
    for (const request of requests) {
      if (!isBatch(request)) {
        this.handler.handle(connection, request)
        continue
      }
      const { lease, seq, operations } = request
      const repeated = lease === backlog.lease && seq >= backlog.firstSeq ? Math.max(0, backlog.nextSeq - seq) : 0
      if (repeated >= operations.length) continue
      const batch = { ...request, seq: seq + repeated, operations: operations.slice(repeated) }
      batches.push(batch)
      noteLast(backlog, batch)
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
