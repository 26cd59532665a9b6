import { PetrelError } from '../../api/errors.js'
import { HandlerAttempt, type HandlerAttemptHost, type Work } from './attempt.js'

/**
 * The next handler waits while the unanswered results have this many characters. A node would only queue or drop more,
 * and the client's other calls would wait behind them. A state that is unchanged counts too, although it is not sent,
 * because each attempt keeps its own copy until it is answered.
 */
const MAX_UNANSWERED_LENGTH = 256 * 1024

/**
 * Handles a primary's claims in order. In a group with `prefetch`, a handler begins as soon as its predecessor's commit
 * has been submitted, and is given that result as its state. The cluster accepts a commit only for the slot's first
 * claim, so a result that rests on a refused one cannot commit, whatever happens here.
 */
export class ClaimPipeline {
  /** The attempts that are running or await the answer to their report, oldest first, with the promise of their end. */
  private readonly open = new Map<HandlerAttempt, Promise<void>>()
  /** The latest result that was submitted, unless it is known that it will not commit. */
  private latest: { fence: number; state: string } | undefined
  private unansweredLength = 0

  constructor(private readonly host: HandlerAttemptHost) {}

  /** Resolves once the next claim may be handled. A claim whose predecessor has no result is void, and is skipped. */
  async handle(delivery: Work): Promise<void> {
    const { state, follows } = delivery.work
    const basis = state ?? (this.latest?.fence === follows ? this.latest?.state : undefined)
    this.latest = undefined
    if (basis === undefined) return
    await new Promise<void>((proceed) => this.begin(delivery, basis, proceed))
    if (this.unansweredLength < MAX_UNANSWERED_LENGTH) return
    for (const ended of this.open.values()) if (this.unansweredLength >= MAX_UNANSWERED_LENGTH) await ended
  }

  /** Resolves once every attempt that has begun has ended. */
  async drain(): Promise<void> {
    await Promise.all(this.open.values())
  }

  /** Aborts the attempts whose fences are above the given one, or else all of them. */
  abort(reason: PetrelError, above = 0): void {
    this.latest = undefined
    for (const attempt of this.open.keys()) if (attempt.delivery.position > above) attempt.abort(reason)
  }

  private begin(delivery: Work, basis: string, proceed: () => void): void {
    const { id, position: fence } = delivery
    let resultLength = 0
    const attempt = new HandlerAttempt(this.host, delivery, basis, {
      submitted: (state, emittedLength) => {
        this.latest = { fence, state }
        resultLength = state.length + emittedLength
        this.unansweredLength += resultLength
        proceed()
      },
      refused: () => this.abort(new PetrelError('REVOKED', `the earlier message ${id} has not committed`), fence),
    })
    let finish: () => void = () => undefined
    // The attempt is listed before its handler runs, since the handler may call `leave`.
    this.open.set(attempt, new Promise((resolve) => (finish = resolve)))
    void attempt.run('primary').then(() => {
      this.open.delete(attempt)
      this.unansweredLength -= resultLength
      finish()
      proceed()
    })
  }
}
