import { outcomeUnknown, PetrelError } from '../../api/errors.js'
import type { QueryResults, Query, ServerMessage } from '../../api/frames.js'
import { LIMITS } from '../../api/limits.js'
import { DeadlineTimer, type Clock } from '../../base/clock.js'
import { checkCallSize } from '../lease/pipeline.js'
import type { Connection } from './connection.js'

/**
 * A change of members waits up to `maxMs` for a move to the leader that has begun, since the move would leave its
 * outcome unknown.
 */
const MOVE_WAIT = { maxMs: 1000, pollMs: 25 }

/** No node answered the query within `retryFor`. */
export class Unanswered extends PetrelError {
  constructor(problem: string) {
    super('UNAVAILABLE', problem)
  }
}

interface PendingQuery {
  id: number
  encoded: string
  beganAt: number
  /**
   * This is set for a query that changes something, and becomes `arisen` once a copy has gone unanswered:
   * 1. The client sends a change of members, and the connection breaks before the answer.
   * 2. The cluster applies the change.
   * 3. The client sends the change again, and the cluster refuses it, since it has already been made.
   * Such a refusal says nothing about the first copy, so the caller is told that the outcome is unknown.
   */
  doubt?: 'possible' | 'arisen'
  resolve(result: unknown): void
  reject(error: PetrelError): void
}

/**
 * Sends a client's queries. A read is safe to repeat, so it needs no lease and is simply sent again to the next node.
 */
export class Queries {
  private waiting: PendingQuery[] = []
  private readonly sent = new Map<number, PendingQuery>()
  private lastId = 0
  private answeredAt = -Infinity
  private readonly timer: DeadlineTimer

  constructor(
    private readonly connection: Connection,
    private readonly clock: Clock,
    private readonly retryForMs: number,
  ) {
    this.timer = new DeadlineTimer(clock, () => this.giveUpOverdue())
  }

  get busy(): boolean {
    return this.waiting.length + this.sent.size > 0
  }

  ask<Q extends Query>(query: Q): Promise<QueryResults[Q['type']]> {
    return new Promise((resolve, reject) => {
      const id = ++this.lastId
      const encoded = JSON.stringify({ type: 'query', id, query })
      const doubt = query.type === 'change-members' ? 'possible' : undefined
      checkCallSize(encoded, this.connection.frameBytes)
      this.waiting.push({ id, encoded, beganAt: this.clock.now(), doubt, resolve, reject })
      this.timer.fireBy(this.clock.now() + this.retryForMs)
      this.send()
    })
  }

  onAnswer(message: Extract<ServerMessage, { type: 'answer' | 'refusal' }>): void {
    const pending = this.sent.get(message.id)
    if (!pending) return
    this.sent.delete(message.id)
    this.answeredAt = this.clock.now()
    if (message.type === 'answer') pending.resolve(message.result)
    else if (pending.doubt === 'arisen')
      pending.reject(outcomeUnknown(`a second try was refused: ${message.error.message}`))
    else pending.reject(PetrelError.from(message.error))
    // A node can answer some reads by itself while it cannot reach a majority for the rest, so those still count as
    // unanswered.
    if (this.sent.size > 0) this.connection.expectAnswer()
    this.send()
  }

  /** A node keeps its open reads through a change of leader, so they are sent again only on a new connection. */
  onChange(moved: boolean): void {
    if (moved) {
      for (const pending of this.sent.values()) pending.doubt &&= 'arisen'
      this.waiting = [...this.sent.values(), ...this.waiting]
      this.sent.clear()
    }
    this.send()
  }

  failAll(error: PetrelError): void {
    this.timer.clear()
    this.reject(() => true, error)
  }

  private send(): void {
    while (this.connection.node && this.sent.size < LIMITS.openQueries) {
      const [pending] = this.waiting
      if (!pending) return
      if (this.awaitsMove(pending)) return this.timer.fireBy(this.clock.now() + MOVE_WAIT.pollMs)
      this.waiting.shift()
      this.sent.set(pending.id, pending)
      this.connection.sendEncoded(pending.encoded)
    }
  }

  private awaitsMove({ doubt, beganAt }: PendingQuery): boolean {
    const maxWaitMs = Math.min(MOVE_WAIT.maxMs, this.retryForMs / 2)
    return doubt === 'possible' && this.connection.isMovingToLeader && this.clock.now() - beganAt < maxWaitMs
  }

  private giveUpOverdue(): void {
    const dueOf = ({ beganAt }: PendingQuery): number => Math.max(beganAt, this.answeredAt) + this.retryForMs
    const now = this.clock.now()
    this.reject((pending) => dueOf(pending) <= now, new Unanswered(this.connection.problem))
    this.send()
    const [oldest] = this.sent.values()
    const next = oldest ?? this.waiting[0]
    if (next) this.timer.fireBy(dueOf(next))
  }

  private reject(which: (pending: PendingQuery) => boolean, error: PetrelError): void {
    for (const pending of [...this.sent.values(), ...this.waiting].filter(which)) {
      this.sent.delete(pending.id)
      pending.reject(error)
    }
    this.waiting = this.waiting.filter((pending) => !which(pending))
  }
}
