import { PetrelError, quote } from '../../api/errors.js'

/** A channel's message whose body cannot be read exactly. The error carries the text as it was sent, so nothing is lost. */
export class UnreadableMessageError extends PetrelError {
  constructor(
    problem: string,
    readonly id: number,
    readonly from: string,
    readonly json: string,
  ) {
    super('INVALID', `message ${id} from ${quote(from)} cannot be read: ${problem}`)
  }
}
