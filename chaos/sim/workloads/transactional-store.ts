import { getOrAdd } from '../../../src/base/collections.js'
import { check } from '../violation.js'

export type Ending = 'committed' | 'rolled back'
type State = 'prepared' | Ending

interface Attempt {
  key: string
  attempt: number
}

/** The outside database that the workers of a transactional task share. It checks how their transactions end. */
export class TransactionalStore {
  private readonly byKey = new Map<string, Map<number, State>>()

  stateOf({ key, attempt }: Attempt): State | undefined {
    return this.byKey.get(key)?.get(attempt)
  }

  prepare({ key, attempt }: Attempt): void {
    this.attemptsOf(key).set(attempt, 'prepared')
  }

  end({ key, attempt }: Attempt, as: Ending): void {
    const attempts = this.attemptsOf(key)
    const before = attempts.get(attempt)
    const what = (): string => `attempt ${attempt} of ${key} was ${before}, and is ${as}`
    const fits = before === as || before === 'prepared' || (before === undefined && as === 'rolled back')
    check(fits, 'a transaction ends in one way', what)
    attempts.set(attempt, as)
    check([...attempts.values()].filter((one) => one === 'committed').length <= 1, 'one attempt commits', what)
  }

  checkAllEnded(): void {
    for (const [key, attempts] of this.byKey)
      check(![...attempts.values()].includes('prepared'), 'every prepared attempt commits or rolls back', () => key)
  }

  private attemptsOf(key: string): Map<number, State> {
    return getOrAdd(this.byKey, key, () => new Map<number, State>())
  }
}
