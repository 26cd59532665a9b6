/** A promise of Petrel's that a run has seen broken. */
export class Violation extends Error {
  override readonly name = 'Violation'

  constructor(
    readonly promise: string,
    readonly detail = 'the check found otherwise',
  ) {
    super(`the promise "${promise}" was broken: ${detail}`)
  }
}

/** `detail` is a function because checks run millions of times and nearly never fail. */
export function check(holds: unknown, promise: string, detail?: () => string): asserts holds {
  if (!holds) throw new Violation(promise, detail?.())
}
