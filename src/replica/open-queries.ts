import { outcomeUnknown, PetrelError, toFailure } from '../wire/errors.js'
import type { Query, ServerMessage } from '../wire/frames.js'
import { LIMITS } from '../wire/limits.js'
import type { ClientMemory } from './client-memory.js'
import type { Desk, Settle } from './desk.js'
import type { Caller } from './doorkeeper.js'
import { type Outbox, PENDING_ANSWER_BYTES } from './outbox.js'
import type { Logger } from './ports.js'

export const COULD_NOT_ANSWER = 'the node could not compute the answer; its log says why'

/** Past this share of the client memory in queries that await a majority or a compiler, a client may have only a few. */
const PENDING_QUERIES = { share: 1 / 4, assured: 4 }
/** The texts of one connection's files may take this much of that share, so that it leaves room for other clients. */
const OWN_TEXT_SHARE = 1 / 4

/** The connection on which a query came. */
export interface Asker {
  outbox: Outbox
  openQueries: number
  /** The length of the files that it has sent to be prepared, and that have yet to be answered. */
  pendingText: number
  open: boolean
}

/** Answers the queries of all connections, and bounds how many are unanswered. */
export class OpenQueries {
  private pendingBytes = 0

  constructor(
    private readonly desk: Desk,
    private readonly memory: ClientMemory,
    private readonly logger: Logger,
  ) {}

  ask(asker: Asker, caller: Caller, id: number, query: Query): void {
    const send = (message: ServerMessage): void => asker.outbox.send(JSON.stringify(message))
    // Twice the library's own bound, since the node may still hold queries that their client has given up.
    const hasTooMany = asker.openQueries >= 2 * LIMITS.openQueries
    const room = PENDING_QUERIES.share * this.memory.budget
    const textBytes = query.type === 'prepare' ? query.text.length : 0
    const isPastOwnLimit = hasTooMany || (textBytes > 0 && asker.pendingText > OWN_TEXT_SHARE * room)
    const bytes = PENDING_ANSWER_BYTES + textBytes
    const isAssured = asker.openQueries < PENDING_QUERIES.assured && textBytes === 0
    if (isPastOwnLimit || (!isAssured && this.pendingBytes + bytes > room)) {
      return send({ type: 'refusal', id, error: { code: 'LIMIT', message: 'too many open reads' } })
    }
    asker.openQueries++
    asker.pendingText += textBytes
    this.pendingBytes += bytes
    // The desk computes a list only once the socket is writable. Other answers wait for that here, uncomputed.
    let hasAwaitedSocket = false
    const whenWritable = (then: () => void): void => {
      if (!hasAwaitedSocket) this.pendingBytes -= bytes
      hasAwaitedSocket = true
      asker.outbox.whenWritable(then)
    }
    const settle: Settle = (compute) => (hasAwaitedSocket ? answer(compute) : whenWritable(() => answer(compute)))
    const answer: Settle = (compute) => {
      asker.openQueries--
      asker.pendingText -= textBytes
      try {
        send({ type: 'answer', id, result: compute() })
      } catch (error) {
        send({ type: 'refusal', id, error: toFailure(this.refusalOf(query, error)) })
      }
    }
    this.desk.ask(caller, query, settle, { isOpen: () => asker.open, whenWritable })
  }

  /** A read changes nothing, so even an error that nobody foresaw fails only that read and leaves the node running. */
  private refusalOf(query: Query, error: unknown): PetrelError {
    if (error instanceof PetrelError) return error
    this.logger.warn({ err: error, query: query.type }, 'could not answer a query')
    if (query.type === 'change-members') return outcomeUnknown(COULD_NOT_ANSWER)
    return new PetrelError('UNAVAILABLE', COULD_NOT_ANSWER)
  }
}
