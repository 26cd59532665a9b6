/**
 * Counts the work of a proof or a walk, in the units of `SearchLimits.work`. Unlike a time limit, a limit on work gives
 * the same result on every machine.
 */
export class Work {
  constructor(public left: number) {}

  get isSpent(): boolean {
    return this.left <= 0
  }

  spend(units: number): void {
    this.left -= units
  }

  /** Calls the function with only a share of the remaining work, and afterwards restores what it has not used. */
  withShare<T>(share: number, call: () => T): T {
    const withheld = Math.max(0, this.left) * (1 - share)
    this.left -= withheld
    const result = call()
    this.left += withheld
    return result
  }
}
