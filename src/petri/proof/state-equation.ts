// The state equation says that a reachable marking is the initial marking plus each transition's effect, times the number
// of its firings. It implies every place invariant. It ignores the order of firings, and so all conditions, which means
// that it can only show that a marking is not reachable.
import { and, atLeast, constant, equal, type Formula, or, plus, sumOfVariables, variable } from './formula.js'
import { leastInitialOf, type LinearNet, type LinearTransition } from './linear-net.js'
import { type EffectClass, effectClassesOf, firableTransitions } from './reductions.js'
import { type Answer, Solver } from './solver.js'
import { TrapFinder } from './traps.js'
import type { Work } from './work.js'

/** How often the transitions of one class fire, less how often the opposite ones do. */
export type Firings = EffectClass & { count: number }

/** A marking that no proof could rule out, with the firings that would lead to it if they can be put in an order. */
export interface Candidate {
  /** The counts of the places, followed by the values of the params. */
  values: bigint[]
  firings: Firings[]
}

/** Knows which markings may be reachable: those that solve the state equation, and satisfy every fact added since. */
export class StateEquation {
  /** The transitions that may fire. */
  readonly transitions: LinearTransition[]
  /** This formula holds only in the initial marking. */
  readonly isInitial: Formula
  private readonly solver: Solver
  private readonly classes: (EffectClass & { variable: number })[]
  /** The solver's variable for each place and param. It numbers them differently, since a place is defined by others. */
  private readonly variables: number[]
  private readonly translations = new WeakMap<object, Formula>()
  private readonly floors: number[]
  private readonly traps: TrapFinder

  constructor(
    private readonly net: LinearNet,
    work: Work,
  ) {
    const solver = (this.solver = new Solver(work))
    const firable = firableTransitions(net)
    this.transitions = firable.flatMap((index) => net.transitions[index] ?? [])
    this.isInitial = and(net.initial.map((count, place) => equal(variable(place), count)))
    const one = solver.addVariable()
    const params = Array.from({ length: net.params }, () => solver.addVariable())
    this.classes = effectClassesOf(net, firable).map((one) => ({ ...one, variable: solver.addVariable() }))
    const rows = net.initial.map(({ terms, constant: tokens }) => {
      const row = new Map([...terms].map(([index, factor]) => [params[index - net.initial.length] ?? 0, factor]))
      return tokens === 0n ? row : row.set(one, tokens)
    })
    for (const { effect, variable: count } of this.classes)
      for (const { place, weight } of effect) rows[place]?.set(count, BigInt(weight))
    this.variables = [...rows.map((row) => solver.addVariable(row)), ...params]
    solver.require(equal(variable(one), constant(1)))
    for (const { backward, variable: count } of this.classes)
      if (backward.length === 0) solver.require(atLeast(variable(count), constant(0)))
    // A transition takes only tokens that it has tested for, so no place falls below both 0 and its initial count.
    const leastInitial = leastInitialOf(net)
    this.floors = leastInitial.map((tokens) => Math.min(0, tokens))
    this.addFact(and([net.domain, ...this.floors.map((floor, place) => atLeast(variable(place), constant(floor)))]))
    this.traps = new TrapFinder(this.transitions, leastInitial, this.floors, work)
  }

  /** Adds a formula that is known to hold in every reachable marking. */
  addFact(formula: Formula): void {
    this.solver.require(this.translate(formula))
  }

  /** Says whether a marking that may be reachable satisfies the formulas. It adds the traps that it finds as facts. */
  solve(formulas: Formula[]): Answer {
    const translated = formulas.map((formula) => this.translate(formula))
    for (;;) {
      const answer = this.solver.solve(translated)
      if (answer !== 'possible') return answer
      const counts = this.variables.slice(0, this.net.initial.length).map((index) => this.solver.valueOf(index))
      const trap = this.traps.findAmong(counts.flatMap((tokens, place) => (tokens <= 0n ? place : [])))
      if (!trap) return answer
      const isMarked = or(trap.map((place) => atLeast(variable(place), constant(1))))
      // The sum follows from the disjunction, and lets the simplex use the trap without a decision.
      const lowest = constant(trap.reduce((sum, place) => sum + (this.floors[place] ?? 0), 0))
      this.addFact(and([isMarked, atLeast(sumOfVariables(trap), plus(lowest, constant(1)))]))
    }
  }

  /** After the answer `possible`, tests a formula that was part of the question. */
  satisfies(formula: Formula): boolean {
    return this.solver.satisfies(this.translate(formula))
  }

  /** After the answer `possible`, returns the solution. */
  get candidate(): Candidate {
    return {
      values: this.variables.map((index) => this.solver.valueOf(index)),
      firings: this.classes.map((one) => ({ ...one, count: Number(this.solver.valueOf(one.variable)) })),
    }
  }

  private translate(formula: Formula): Formula {
    if (typeof formula === 'boolean') return formula
    let translated = this.translations.get(formula)
    if (translated !== undefined) return translated
    if (formula.op === 'atMost') {
      const terms = new Map([...formula.terms].map(([index, factor]) => [this.variables[index] ?? 0, factor]))
      translated = { ...formula, terms }
    } else translated = { op: formula.op, parts: formula.parts.map((part) => this.translate(part)) }
    this.translations.set(formula, translated)
    return translated
  }
}
