// The propositional half of the solver: clauses, unit propagation and learning from conflicts (CDCL).
import { assertDefined } from '../../base/assert.js'
import type { Work } from './work.js'

/** A literal is twice the number of its proposition, plus 1 if it is negated. */
export type Literal = number
export type Clause = Literal[]

export const negated = (literal: Literal): Literal => literal ^ 1
export const propositionOf = (literal: Literal): number => literal >> 1

interface Assignment {
  literal: Literal
  level: number
  /** The clause that forced the literal. A decision has none. */
  cause: Clause | undefined
}

/** Each conflict counts this much more than the one before it towards the activity of its propositions. */
const ACTIVITY_GROWTH = 1.05
const MAX_ACTIVITY = 1e100
const WORK_OF_A_CLAUSE = 8

export class Clauses {
  /** The true literals, in the order in which they were assigned. */
  readonly trail: Literal[] = []
  /** For each decision, the length of the trail before it. */
  private readonly decisions: number[] = []
  private readonly assignments: (Assignment | undefined)[] = []
  /** For each literal, the clauses that have it as one of their first two, and are visited when it becomes false. */
  private readonly watchers: Clause[][] = []
  private activities: number[] = []
  private activityStep = 1
  private propagated = 0

  constructor(private readonly work: Work) {}

  /** The number of decisions in force. */
  get level(): number {
    return this.decisions.length
  }

  /** Adds a proposition, and returns its positive literal. */
  addProposition(): Literal {
    this.assignments.push(undefined)
    this.activities.push(0)
    return this.watchers.push([], []) - 2
  }

  /** Returns undefined if the literal has not been assigned. */
  valueOf(literal: Literal): boolean | undefined {
    const assignment = this.assignments[propositionOf(literal)]
    return assignment && assignment.literal === literal
  }

  /** Returns a number that is higher for literals that took part in recent conflicts. */
  activityOf(literal: Literal): number {
    return this.activities[propositionOf(literal)] ?? 0
  }

  /** Adds a clause while no decision is in force. Returns false if the clause is false already. */
  add(literals: Clause): boolean {
    if (literals.some((literal) => this.valueOf(literal))) return true
    const open = [...new Set(literals)].filter((literal) => this.valueOf(literal) === undefined)
    if (open.length > 1) this.watch(open)
    else if (open[0] !== undefined) this.assign(open[0], undefined)
    return open.length > 0
  }

  /** Begins a new level, in which the literal is true. The literal must not be false. */
  decide(literal: Literal): void {
    this.decisions.push(this.trail.length)
    if (!this.valueOf(literal)) this.assign(literal, undefined)
  }

  backtrack(level: number): void {
    const [length = this.trail.length] = this.decisions.splice(level)
    for (const literal of this.trail.splice(length)) this.assignments[propositionOf(literal)] = undefined
    this.propagated = Math.min(this.propagated, length)
  }

  /** Assigns every literal that a clause forces. Returns a clause that has become false, if there is one. */
  propagate(): Clause | undefined {
    for (let literal; (literal = this.trail[this.propagated]) !== undefined; this.propagated++) {
      const falsified = negated(literal)
      const clauses = this.watchers[falsified] ?? []
      let conflict: Clause | undefined
      this.work.spend(WORK_OF_A_CLAUSE * (1 + clauses.length))
      this.watchers[falsified] = clauses.filter((clause) => {
        if (conflict) return true
        const other = assertDefined(clause[clause[0] === falsified ? 1 : 0], 'the other watched literal')
        if (this.valueOf(other)) return true
        const at = clause.findIndex((one, position) => position > 1 && this.valueOf(one) !== false)
        const replacement = clause[at]
        if (replacement !== undefined) {
          ;[clause[0], clause[1], clause[at]] = [other, replacement, falsified]
          this.watchers[replacement]?.push(clause)
        } else if (this.valueOf(other) === false) conflict = clause
        else this.assign(other, clause)
        return replacement === undefined
      })
      if (conflict) return conflict
    }
    return undefined
  }

  /**
   * Derives from a false clause one that has a single literal of the latest level, backtracks until that literal is
   * forced, and assigns it. Returns false if the clause is false whatever the decisions.
   */
  learn(conflict: Clause): boolean {
    const level = conflict.reduce((most, literal) => Math.max(most, this.assignmentOf(literal).level), 0)
    if (level === 0) return false
    const [seen, earlier] = [new Set<number>(), [] as Literal[]]
    let [clause, unresolved, at] = [conflict, 0, this.trail.length]
    for (;;) {
      this.work.spend(WORK_OF_A_CLAUSE * clause.length)
      for (const literal of clause) {
        const [proposition, assignment] = [propositionOf(literal), this.assignmentOf(literal)]
        if (assignment.level === 0 || seen.has(proposition)) continue
        seen.add(proposition)
        this.activities[proposition] = this.activityOf(literal) + this.activityStep
        if (assignment.level === level) unresolved++
        else earlier.push(literal)
      }
      at--
      while (!seen.has(propositionOf(this.trail[at] ?? 0))) at--
      const { literal, cause } = this.assignmentOf(this.trail[at] ?? 0)
      if (--unresolved === 0) {
        this.addLearned(negated(literal), earlier)
        return true
      }
      clause = assertDefined(cause, 'the cause of a literal that is no decision')
    }
  }

  private addLearned(forced: Literal, earlier: Literal[]): void {
    earlier.sort((a, b) => this.assignmentOf(b).level - this.assignmentOf(a).level)
    const clause = [forced, ...earlier]
    this.backtrack(earlier[0] === undefined ? 0 : this.assignmentOf(earlier[0]).level)
    if (clause.length > 1) this.watch(clause)
    this.assign(forced, clause)
    this.activityStep *= ACTIVITY_GROWTH
    if (this.activityStep < MAX_ACTIVITY) return
    this.activities = this.activities.map((activity) => activity / MAX_ACTIVITY)
    this.activityStep /= MAX_ACTIVITY
  }

  private assignmentOf(literal: Literal): Assignment {
    return assertDefined(this.assignments[propositionOf(literal)], "the literal's assignment")
  }

  private assign(literal: Literal, cause: Clause | undefined): void {
    this.assignments[propositionOf(literal)] = { literal, level: this.level, cause }
    this.trail.push(literal)
  }

  private watch(clause: Clause): void {
    for (const literal of clause.slice(0, 2)) this.watchers[literal]?.push(clause)
  }
}
