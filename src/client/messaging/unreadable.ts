import { PetrelError, quote } from '../../api/errors.js'
import { brand } from '../../base/brand.js'

/**
 * Reports a channel's message whose body cannot be read exactly, and carries the text as it was sent. A reliable
 * message stays unacknowledged, and every `receive` throws this error again, until the program calls `skip()`.
 */
export class UnreadableMessageError extends PetrelError {
  readonly #onSkip: () => void

  constructor(
    problem: string,
    /** The message's id. */
    readonly id: number,
    /** The name of the participant that sent the message. */
    readonly from: string,
    /** The body's JSON text, exactly as it was sent. */
    readonly json: string,
    onSkip: () => void,
  ) {
    super(
      'INVALID',
      `message ${id} from ${quote(from)} cannot be read: ${problem}; call this error's skip() to go on without it`,
    )
    this.#onSkip = onSkip
  }

  /** Acknowledges the message, so that the next `receive` goes on with the message after it. */
  skip(): void {
    this.#onSkip()
  }
}

brand(UnreadableMessageError, 'UnreadableMessageError')
