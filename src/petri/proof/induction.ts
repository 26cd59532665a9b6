// Induction proves facts that depend on conditions, which the state equation ignores. A set of formulas holds in every
// reachable marking if it holds in the initial one, and if no enabled transition leads out of the set.
import { negate } from '../net.js'
import { after, atMost, changeOf, conjunctsOf, constant, type Formula, holds } from './formula.js'
import { inequalitiesOf, keyOf, not, or, variable } from './formula.js'
import type { LinearNet, LinearTransition } from './linear-net.js'
import type { StateEquation } from './state-equation.js'
import type { Work } from './work.js'

const MAX_GUESSES = 3000
/** Pairs of places are guessed to exclude each other only in a net with at most this many places. */
const MAX_PLACES_FOR_PAIRS = 100
const WORK_OF_AN_INEQUALITY = 30

/**
 * Returns the largest subset of the formulas that is inductive, by dropping those that fail until none does (the Houdini
 * algorithm). Returns nothing if the work runs out first.
 */
export function inductiveAmong(equation: StateEquation, formulas: Formula[], work: Work): Formula[] {
  let kept = formulas.map((formula) => ({ formula, size: inequalitiesOf(formula).length }))
  /** Drops the formulas that can be false after one step, or at first. Returns undefined if the solver gives up. */
  function dropFailing(transition?: LinearTransition): boolean | undefined {
    let failures = kept.flatMap((one) => {
      work.spend(WORK_OF_AN_INEQUALITY * one.size)
      const next = transition ? after(one.formula, transition.effect) : one.formula
      return transition && next === one.formula ? [] : { one, failure: not(next) }
    })
    for (let hasDropped = false; ; hasDropped = true) {
      if (failures.length === 0) return hasDropped
      const before = transition ? [transition.may, ...kept.map(({ formula }) => formula)] : [equation.isInitial]
      const answer = equation.solve([or(failures.map(({ failure }) => failure)), ...before])
      if (answer !== 'possible') return answer === 'impossible' ? hasDropped : undefined
      const failed = new Set(failures.flatMap(({ one, failure }) => (equation.satisfies(failure) ? one : [])))
      if (failed.size === 0) return undefined
      kept = kept.filter((one) => !failed.has(one))
      failures = failures.filter(({ one }) => !failed.has(one))
    }
  }
  if (dropFailing() === undefined) return []
  const { transitions } = equation
  for (let at = 0, unchanged = 0; unchanged < transitions.length; at = (at + 1) % transitions.length) {
    const hasDropped = dropFailing(transitions[at])
    if (hasDropped === undefined || work.isSpent) return []
    unchanged = hasDropped ? 1 : unchanged + 1
  }
  return kept.map(({ formula }) => formula)
}

/**
 * Guesses formulas that may hold in every reachable marking, and leaves out those that one of the sample markings breaks.
 * A wrong guess costs only time.
 */
export function guessFacts(net: LinearNet, samples: bigint[][], work: Work): Formula[] {
  const guesses = new Map<string, Formula>()
  for (const guess of allGuesses(net, samples)) {
    if (guesses.size === MAX_GUESSES || work.isSpent) break
    const size = inequalitiesOf(guess).length
    const broken = samples.findIndex((sample) => !holds(guess, sample))
    work.spend(WORK_OF_AN_INEQUALITY * size * (10 + (broken < 0 ? samples.length : broken)))
    if (size > 0 && broken < 0) guesses.set(keyOf(guess), guess)
  }
  return [...guesses.values()]
}

function* allGuesses({ initial, transitions }: LinearNet, samples: bigint[][]): Generator<Formula> {
  const isEmpty = (place: number): Formula => atMost(variable(place), constant(0))
  for (const { may, effect } of transitions) {
    yield not(may)
    // A sum that a condition limits stays within that limit, plus what the transition adds to the sum.
    for (const inequality of inequalitiesOf(may))
      if (changeOf(inequality.terms, effect) > 0n) yield after(inequality, negate(effect))
    // A condition stays true for as long as the transition's tokens are there, as while an action is running.
    for (const { place, weight } of effect)
      if (weight > 0) for (const part of conjunctsOf(may)) yield or([isEmpty(place), after(part, negate(effect))])
  }
  for (const [place, count] of initial.entries()) {
    yield atMost(variable(place), count)
    if (samples.length === 0) continue
    const most = samples.map((sample) => sample[place] ?? 0n).reduce((a, b) => (a > b ? a : b))
    yield atMost(variable(place), constant(most))
  }
  if (samples.length === 0 || initial.length > MAX_PLACES_FOR_PAIRS) return
  for (const place of initial.keys())
    for (let other = 0; other < place; other++) yield or([isEmpty(place), isEmpty(other)])
}
