import { check } from '../violation.js'

/** A count of tokens in the cluster, bounded by what clients were told of the calls that add to it. */
export class Total {
  acknowledged = 0
  /** Calls that are acknowledged, under way, or in doubt. */
  possible = 0

  constructor(readonly name: string) {}

  check(found: number): void {
    const has = (bound: string) => (): string => `${this.name} has ${found} tokens, and clients were told of ${bound}`
    check(found >= this.acknowledged, 'no lost write', has(`${this.acknowledged} calls that added one`))
    check(found <= this.possible, 'exactly once', has(`at most ${this.possible} calls that may have added one`))
  }
}
