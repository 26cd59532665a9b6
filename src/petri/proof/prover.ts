import { conjunctsOf, type Formula, not } from './formula.js'
import { guessFacts, inductiveAmong } from './induction.js'
import type { LinearNet } from './linear-net.js'
import { type Candidate, StateEquation } from './state-equation.js'
import type { Work } from './work.js'

/** `unknown` means that the work ran out before there was even a candidate. */
export type Outcome = 'unreachable' | 'unknown' | Candidate

/** What helps the prover to guess. A wrong hint cannot make a proof wrong. */
export interface Hints {
  /** Formulas that are expected to hold in every reachable marking. */
  expected: Formula[]
  /** Some reachable markings. */
  samples: bigint[][]
}

/** Proves that no reachable marking satisfies a formula, without listing markings. Each proof helps the later ones. */
export class Prover {
  private readonly equation: StateEquation
  private hasGuessed = false

  constructor(
    private readonly net: LinearNet,
    private readonly hints: Hints,
    private readonly work: Work,
  ) {
    this.equation = new StateEquation(net, work)
  }

  /** Uses only the state equation, traps and the facts proved so far, which is quick. */
  solve(target: Formula): Outcome {
    const answer = this.equation.solve([target])
    return answer === 'possible' ? this.equation.candidate : answer === 'impossible' ? 'unreachable' : 'unknown'
  }

  /** Also uses induction: first over guessed facts, and then over the claim itself. */
  solveWithInduction(target: Formula): Outcome {
    const first = this.solve(target)
    if (typeof first === 'string') return first
    if (!this.hasGuessed) this.work.withShare(0.7, () => this.proveGuesses())
    const second = this.solve(target)
    if (second === 'unreachable') return second
    if (inductiveAmong(this.equation, [not(target)], this.work).length > 0) return 'unreachable'
    return second === 'unknown' ? first : second
  }

  private proveGuesses(): void {
    const { expected, samples } = this.hints
    this.hasGuessed = true
    const guesses = [...expected.flatMap(conjunctsOf), ...guessFacts(this.net, samples, this.work)]
    // A guess that the state equation implies adds nothing, and would slow down every step of the induction.
    const open = guesses.filter((guess) => !this.work.isSpent && this.equation.solve([not(guess)]) !== 'impossible')
    for (const fact of inductiveAmong(this.equation, open, this.work)) this.equation.addFact(fact)
  }
}
