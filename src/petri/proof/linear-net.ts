import { type Arc, sumArcs, type Transition } from '../net.js'
import { and, atLeast, atMost, constant, type Formula, type Linear, variable } from './formula.js'

/**
 * A condition as two formulas: it is true wherever `must` holds, and false wherever `may` does not. They differ only for
 * a guard that is not linear, about which a proof then assumes nothing.
 */
export interface Approximation {
  may: Formula
  must: Formula
}

export interface LinearTransition extends Approximation {
  atLeast: Arc[]
  effect: Arc[]
}

/** A net as a proof sees it. It stands for a whole family of nets if it has params. */
export interface LinearNet {
  /** The initial count of each place, which may depend on params. Their variables come after those of the places. */
  initial: Linear[]
  params: number
  /** The values of the params that a proof must cover. Each is at least 1. */
  domain: Formula
  transitions: LinearTransition[]
}

export const exactly = (formula: Formula): Approximation => ({ may: formula, must: formula })

export function linearTransition(transition: Transition, guard: Approximation): LinearTransition {
  const arcs = and([
    ...transition.atLeast.map(({ place, weight }) => atLeast(variable(place), constant(weight))),
    ...transition.below.map(({ place, weight }) => atMost(variable(place), constant(weight - 1))),
  ])
  const may = and([arcs, guard.may])
  const must = guard.must === guard.may ? may : and([arcs, guard.must])
  return { may, must, atLeast: transition.atLeast, effect: sumArcs(transition.effect) }
}

/** Returns the fewest tokens that each place can start with. */
export function leastInitialOf({ initial }: LinearNet): number[] {
  return initial.map(({ constant: fixed, terms }) => Number([...terms.values()].reduce((a, b) => a + b, fixed)))
}
