import { check } from '../violation.js'

/** Tracks the lower and upper bound on a count of tokens, from the responses to the calls that add to it. */
export class CounterBounds {
  acknowledged = 0
  /** The upper bound: the number of calls that are acknowledged, in flight, or have an unknown outcome. */
  possible = 0

  constructor(readonly name: string) {}

  check(found: number): void {
    const has = (bound: string) => (): string => `${this.name} has ${found} tokens, and clients were told of ${bound}`
    check(found >= this.acknowledged, 'no lost write', has(`${this.acknowledged} calls that added one`))
    check(found <= this.possible, 'exactly once', has(`at most ${this.possible} calls that may have added one`))
  }
}
