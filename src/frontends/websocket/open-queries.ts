import { outcomeUnknown, PetrelError, toFailure } from '../../api/errors.js'
import type { Query, ServerMessage } from '../../api/frames.js'
import { LIMITS } from '../../api/limits.js'
import type { Logger } from '../../replica/interfaces.js'
import type { Caller } from '../../service/authenticator.js'
import type { ClientMemory } from '../../service/client-memory.js'
import type { QueryHandler, Respond } from '../../service/query-handler.js'
import { COULD_NOT_ANSWER } from '../../service/subscriptions.js'
import { type Outbox, PENDING_ANSWER_BYTES } from './outbox.js'

/**
 * Queries that wait for a majority or for the compiler may use this `share` of the client memory. Beyond that, each
 * client may have only `assured` queries open.
 */
const PENDING_QUERIES = { share: 1 / 4, assured: 4 }
/** The files that one connection sends to be compiled may use this much of that share, which leaves room for others. */
const OWN_TEXT_SHARE = 1 / 4

function compiledTextOf(query: Query): string {
  if (query.type === 'session-update') return query.definition
  return query.type === 'prepare' || query.type === 'prepare-protocol' ? query.text : ''
}

/** The connection on which a query arrived. */
export interface QuerySource {
  outbox: Outbox
  openQueries: number
  /** The total length of the files that the connection has sent to be compiled, and that are not yet answered. */
  pendingText: number
  open: boolean
}

/** Answers the queries of all connections, and bounds how many are unanswered. */
export class OpenQueries {
  private pendingBytes = 0

  constructor(
    private readonly queryHandler: QueryHandler,
    private readonly memory: ClientMemory,
    private readonly logger: Logger,
  ) {}

  handle(source: QuerySource, caller: Caller, id: number, query: Query): void {
    const send = (message: ServerMessage): void => source.outbox.send(JSON.stringify(message))
    // The limit is twice the client library's, since the node may still hold queries that their client has given up.
    const hasTooMany = source.openQueries >= 2 * LIMITS.openQueries
    const room = PENDING_QUERIES.share * this.memory.budget
    const textBytes = compiledTextOf(query).length
    const isPastOwnLimit = hasTooMany || (textBytes > 0 && source.pendingText > OWN_TEXT_SHARE * room)
    const bytes = PENDING_ANSWER_BYTES + textBytes
    const isAssured = source.openQueries < PENDING_QUERIES.assured && textBytes === 0
    if (isPastOwnLimit || (!isAssured && this.pendingBytes + bytes > room)) {
      return send({ type: 'refusal', id, error: { code: 'LIMIT', message: 'too many open reads' } })
    }
    source.openQueries++
    source.pendingText += textBytes
    this.pendingBytes += bytes
    // The query handler computes a list only once the socket is writable. Other answers wait here until it is.
    let hasAwaitedSocket = false
    const whenWritable = (then: () => void): void => {
      if (!hasAwaitedSocket) this.pendingBytes -= bytes
      hasAwaitedSocket = true
      source.outbox.whenWritable(then)
    }
    const respond: Respond = (compute) => (hasAwaitedSocket ? answer(compute) : whenWritable(() => answer(compute)))
    const answer: Respond = (compute) => {
      source.openQueries--
      source.pendingText -= textBytes
      try {
        send({ type: 'answer', id, result: compute() })
      } catch (error) {
        send({ type: 'refusal', id, error: toFailure(this.toClientError(query, error)) })
      }
    }
    this.queryHandler.handle(caller, query, respond, { isOpen: () => source.open, whenWritable })
  }

  /** Converts an error for the client. An unexpected error fails only this query, and leaves the node running. */
  private toClientError(query: Query, error: unknown): PetrelError {
    if (error instanceof PetrelError) return error
    this.logger.warn({ err: error, query: query.type }, 'could not answer a query')
    if (query.type === 'change-members') return outcomeUnknown(COULD_NOT_ANSWER)
    return new PetrelError('UNAVAILABLE', COULD_NOT_ANSWER)
  }
}
