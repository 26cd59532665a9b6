/** The error that is thrown when a run sees one of Petrel's guarantees broken. `promise` names the guarantee. */
export class Violation extends Error {
  override readonly name = 'Violation'

  constructor(
    readonly promise: string,
    readonly detail = 'the check found otherwise',
  ) {
    super(`the promise "${promise}" was broken: ${detail}`)
  }
}

/**
 * Throws a Violation unless the condition holds. `detail` is a function because checks run millions of times and almost
 * never fail.
 */
export function check(holds: unknown, promise: string, detail?: () => string): asserts holds {
  if (!holds) throw new Violation(promise, detail?.())
}
