// A solver for formulas of linear integer arithmetic. `Clauses` chooses which inequalities hold, `Simplex` says whether
// they can hold together, and fractional values are removed by branching.
import { assertDefined } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { type Clause, Clauses, type Literal, negated, propositionOf } from './clauses.js'
import { conjunctsOf, floorDivide, type Formula, gcd, type Inequality, type Terms } from './formula.js'
import { type Conflict, Simplex } from './simplex.js'
import type { Work } from './work.js'

/**
 * Only `impossible` is a certain answer. `possible` means that the solver has found values which satisfy the formulas,
 * or has found fractional ones and given up on making them whole. `unknown` means that the work is spent.
 */
export type Answer = 'impossible' | 'possible' | 'unknown'

/** A proposition that stands for `variable ≤ bound`. Any other proposition names a conjunction or a disjunction. */
interface Atom {
  variable: number
  bound: bigint
}

/** Branching need not end when variables have no upper bound, so one call of `solve` branches at most this often. */
const MAX_BRANCHES = 300
/** A decision is chosen from this many of the clauses that are not yet satisfied. */
const CLAUSES_TO_COMPARE = 16
const WORK = { literal: 6, term: 60, clause: 100 }

export class Solver {
  private readonly clauses: Clauses
  private readonly simplex: Simplex
  /** The variables that callers added. Every other variable is a whole combination of these, so it is whole if they are. */
  private readonly integers: number[] = []
  private readonly sums = new Map<string, number>()
  private readonly atomLiterals = new Map<string, Literal>()
  private readonly atoms: (Atom | undefined)[] = []
  private readonly literals = new WeakMap<object, Literal>()
  /** The clauses that must always hold. */
  private readonly required: Clause[] = []
  /** For the literal of a conjunction or a disjunction, the clauses that must hold if the literal is true. */
  private readonly definitions = new Map<Literal, Clause[]>()
  /** For each literal of the trail that the simplex has been told, the simplex's count of bounds before it. */
  private readonly boundCounts: number[] = []
  private readonly truth: Literal
  private isContradictory = false

  constructor(private readonly work: Work) {
    this.clauses = new Clauses(work)
    this.simplex = new Simplex(work)
    this.truth = this.clauses.addProposition()
    this.clauses.add([this.truth])
  }

  /** Adds an integer variable. With `definition`, it always equals that sum of earlier variables. */
  addVariable(definition?: Terms): number {
    const index = this.simplex.addVariable(definition)
    this.integers.push(index)
    return index
  }

  /** Adds a formula that holds in all later calls of `solve`. */
  require(formula: Formula): void {
    this.backtrack(0)
    for (const clause of this.clausesOf(formula)) {
      if (clause.length > 1) this.required.push(clause)
      this.isContradictory ||= !this.clauses.add(clause)
    }
  }

  /** Says whether the formulas can hold together with the required ones. */
  solve(formulas: Formula[]): Answer {
    this.backtrack(0)
    const assumptions = formulas.map((formula) => this.literalOf(formula))
    let branches = 0
    while (!this.isContradictory) {
      let conflict = this.clauses.propagate() ?? this.checkArithmetic()?.map(negated)
      if (this.simplex.hasGivenUp) return 'unknown'
      if (!conflict) {
        const assumption = assumptions[this.clauses.level]
        if (assumption !== undefined && this.clauses.valueOf(assumption) === false) return 'impossible'
        const decision = assumption ?? this.chooseLiteral()
        if (decision !== undefined) {
          this.clauses.decide(decision)
          continue
        }
        const fractions = this.integers.filter((index) => this.simplex.compare(index, this.valueOf(index)) !== 0n)
        this.work.spend(WORK.literal * this.integers.length)
        const fraction = fractions.at(-1)
        if (fraction === undefined || branches++ >= MAX_BRANCHES) return 'possible'
        for (const index of fractions) conflict ??= this.simplex.checkDivisibility(index)?.map(negated)
        if (!conflict) this.clauses.decide(this.atomOf(fraction, this.valueOf(fraction)))
      }
      if (conflict) this.learn(conflict)
    }
    return 'impossible'
  }

  /** After the answer `possible`, returns a variable's value, rounded down. */
  valueOf(variable: number): bigint {
    return this.simplex.floorOf(variable)
  }

  /** After the answer `possible`, tests a formula that was part of the question against the unrounded values. */
  satisfies(formula: Formula): boolean {
    if (typeof formula === 'boolean') return formula
    if (formula.op === 'atMost') return this.isSatisfied(this.literalOf(formula))
    return formula.parts[formula.op === 'and' ? 'every' : 'some']((part) => this.satisfies(part))
  }

  private learn(conflict: Clause): void {
    this.isContradictory = !this.clauses.learn(conflict)
    // Learning has backtracked, and has then assigned one more literal.
    this.forgetBoundsFrom(this.clauses.trail.length - 1)
  }

  private backtrack(level: number): void {
    this.clauses.backtrack(level)
    this.forgetBoundsFrom(this.clauses.trail.length)
  }

  private forgetBoundsFrom(position: number): void {
    const [count] = this.boundCounts.splice(position)
    if (count !== undefined) this.simplex.restore(count)
  }

  /** Gives the simplex the bounds of the new literals. A conflict lists true literals that cannot all hold. */
  private checkArithmetic(): Conflict | undefined {
    for (let literal; (literal = this.clauses.trail[this.boundCounts.length]) !== undefined;) {
      const [atom, count] = [this.atoms[propositionOf(literal)], this.simplex.boundCount]
      const conflict =
        atom &&
        (literal & 1
          ? this.simplex.setBound(atom.variable, 'lower', atom.bound + 1n, literal)
          : this.simplex.setBound(atom.variable, 'upper', atom.bound, literal))
      if (conflict) return conflict
      this.boundCounts.push(count)
    }
    return this.simplex.check()
  }

  /** Whether a literal is true, or else is an open inequality that the simplex's values happen to satisfy. */
  private isSatisfied(literal: Literal): boolean {
    const [value, atom] = [this.clauses.valueOf(literal), this.atoms[propositionOf(literal)]]
    if (value !== undefined || !atom) return value === true
    if (literal & 1) return this.simplex.compare(atom.variable, atom.bound + 1n) >= 0n
    return this.simplex.compare(atom.variable, atom.bound) <= 0n
  }

  /**
   * Returns an open literal of a clause that is not satisfied, or undefined if all are. Deciding only such literals
   * keeps the solver from spending work on formulas that have no bearing on the question.
   */
  private chooseLiteral(): Literal | undefined {
    const { trail } = this.clauses
    let best: Literal | undefined
    let compared = 0
    for (let at = trail.length - 1; at >= -1 && compared < CLAUSES_TO_COMPARE; at--) {
      for (const clause of (at < 0 ? this.required : this.definitions.get(trail[at] ?? 0)) ?? []) {
        this.work.spend(WORK.literal * clause.length)
        if (clause.length === 1 || clause.some((literal) => this.isSatisfied(literal))) continue
        for (const literal of clause) {
          if (this.clauses.valueOf(literal) !== undefined) continue
          if (best === undefined || this.clauses.activityOf(literal) > this.clauses.activityOf(best)) best = literal
        }
        if (++compared === CLAUSES_TO_COMPARE) break
      }
    }
    this.work.spend(trail.length)
    return best
  }

  private clausesOf(formula: Formula): Clause[] {
    return conjunctsOf(formula).map((part) => {
      const options = typeof part === 'object' && part.op === 'or' ? part.parts : [part]
      this.work.spend(WORK.clause * options.length)
      return options.map((option) => this.literalOf(option))
    })
  }

  /** Returns a literal that implies the formula. The converse is not needed, because formulas have no negation. */
  private literalOf(formula: Formula): Literal {
    if (typeof formula === 'boolean') return formula ? this.truth : negated(this.truth)
    return getOrAdd(this.literals, formula, () => {
      if (formula.op === 'atMost') return this.literalOfInequality(formula)
      const [clauses, literal] = [this.clausesOf(formula), this.clauses.addProposition()]
      for (const clause of clauses) this.clauses.add([negated(literal), ...clause])
      this.definitions.set(literal, clauses)
      return literal
    })
  }

  /** Reduces the terms to lowest terms with a positive first coefficient, so that like sums share one variable. */
  private literalOfInequality({ terms, bound }: Inequality): Literal {
    const sorted = [...terms].sort(([a], [b]) => a - b)
    const [first, sign] = assertDefined(sorted[0], 'the first term')
    const common = sorted.reduce((divisor, [, coefficient]) => gcd(divisor, coefficient), 0n)
    const reduced = sorted.map(([index, value]): [number, bigint] => [index, value / (sign > 0n ? common : -common)])
    this.work.spend(WORK.term * terms.size)
    const variable =
      terms.size === 1
        ? first
        : getOrAdd(this.sums, reduced.join(' '), () => this.simplex.addVariable(new Map(reduced)))
    const limit = floorDivide(bound, common)
    return sign > 0n ? this.atomOf(variable, limit) : negated(this.atomOf(variable, -limit - 1n))
  }

  private atomOf(variable: number, bound: bigint): Literal {
    return getOrAdd(this.atomLiterals, `${variable} ${bound}`, () => {
      const literal = this.clauses.addProposition()
      this.atoms[propositionOf(literal)] = { variable, bound }
      return literal
    })
  }
}
