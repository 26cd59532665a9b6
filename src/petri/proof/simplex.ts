// The simplex method in exact arithmetic, in the form that Dutertre and de Moura gave it for SMT solvers: the equations
// are fixed, and only bounds on single variables come and go. Nothing is rounded, so no answer needs to be confirmed.
import { assertDefined } from '../../base/assert.js'
import { floorDivide, gcd, type Terms } from './formula.js'
import type { Work } from './work.js'

/** A bound, with the number that the caller gave as its reason. */
interface Bound {
  value: bigint
  reason: number
}

/** The equation `divisor × basic = Σ coefficient × variable`, in which every variable on the right is non-basic. */
interface Row {
  basic: Variable
  divisor: bigint
  terms: Map<Variable, bigint>
  /** The value of the right-hand side. It is whole, because a non-basic variable is always at a whole value. */
  total: bigint
}

interface Variable {
  index: number
  lower: Bound | undefined
  upper: Bound | undefined
  /** The variable's equation if it is basic. Otherwise the variable has a `value`, and appears in the `column`'s rows. */
  row: Row | undefined
  value: bigint
  column: Set<Row>
}

export type Side = 'lower' | 'upper'
/** The reasons of some bounds that cannot all hold. */
export type Conflict = number[]

/** After this many pivots in one check, the choice of variables follows Bland's rule, which cannot cycle. */
const PIVOTS_BEFORE_BLAND = 50
/** Pivoting can fill the rows of a large net. This limit keeps them within about 200 MB. */
const MAX_TERMS = 2_000_000
const WORK_OF_A_TERM = 80

export class Simplex {
  private readonly variables: Variable[] = []
  /** The rows whose basic variables may be outside their bounds. */
  private readonly suspects = new Set<Row>()
  private readonly replacedBounds: [Variable, Side, Bound | undefined][] = []
  private termCount = 0
  /** A proof with little work also gets little memory, since a node runs it on a thread with a small heap. */
  private readonly maxTerms: number
  /** Whether the rows have ever had too many terms. From then on they are not kept up, and nothing is concluded from them. */
  private isFull = false

  constructor(private readonly work: Work) {
    this.maxTerms = Math.min(MAX_TERMS, work.left / WORK_OF_A_TERM)
  }

  /** Whether the simplex has used up its work or its memory. Its values then mean nothing. */
  get hasGivenUp(): boolean {
    return this.work.isSpent || this.isFull
  }

  /** Adds a variable without bounds and returns its index. With `definition`, it always equals that sum of others. */
  addVariable(definition?: Terms): number {
    const index = this.variables.length
    const basic: Variable = { index, lower: undefined, upper: undefined, row: undefined, value: 0n, column: new Set() }
    this.variables.push(basic)
    if (!definition || this.isFull) return index
    const row: Row = (basic.row = { basic, divisor: 1n, terms: new Map(), total: 0n })
    for (const [other, coefficient] of definition) this.addTerm(row, this.at(other), coefficient)
    for (const other of definition.keys()) if (this.at(other).row) this.eliminate(this.at(other), row)
    this.refresh(row)
    return index
  }

  /** Compares a variable's value with a whole number. The result is negative if the value is lower. */
  compare(index: number, to: bigint): bigint {
    const { row, value } = this.at(index)
    return row ? row.total - to * row.divisor : value - to
  }

  floorOf(index: number): bigint {
    const { row, value } = this.at(index)
    return row ? floorDivide(row.total, row.divisor) : value
  }

  /** The number of bounds that have been set. Pass it to `restore` to take back all later ones. */
  get boundCount(): number {
    return this.replacedBounds.length
  }

  restore(boundCount: number): void {
    for (const [variable, side, bound] of this.replacedBounds.splice(boundCount).reverse()) variable[side] = bound
  }

  setBound(index: number, side: Side, value: bigint, reason: number): Conflict | undefined {
    const variable = this.at(index)
    const isTighter = (than: bigint): boolean => (side === 'lower' ? value > than : value < than)
    const [old, opposite] = [variable[side], variable[side === 'lower' ? 'upper' : 'lower']]
    if (old && !isTighter(old.value)) return undefined
    if (opposite && isTighter(opposite.value)) return [reason, opposite.reason]
    this.replacedBounds.push([variable, side, old])
    variable[side] = { value, reason }
    if (variable.row) this.suspects.add(variable.row)
    else if (isTighter(variable.value)) this.move(variable, value)
    return undefined
  }

  /** Looks for rational values within all bounds. The result is undefined if there are some, or if it `hasGivenUp`. */
  check(): Conflict | undefined {
    for (let pivots = 0; !this.hasGivenUp; pivots++) {
      const violated = this.firstViolated()
      if (!violated) return undefined
      const [row, bound, mustRise] = violated
      const reasons = [bound.reason]
      let entering: Variable | undefined
      const costOf = ({ index, column }: Variable): number => (pivots < PIVOTS_BEFORE_BLAND ? column.size : index)
      for (const [variable, coefficient] of row.terms) {
        const limit = variable[coefficient > 0n === mustRise ? 'upper' : 'lower']
        if (limit?.value === variable.value) reasons.push(limit.reason)
        else if (!entering || costOf(variable) < costOf(entering)) entering = variable
      }
      if (!entering) return reasons
      this.pivot(row, entering, bound.value)
    }
    return undefined
  }

  /**
   * Returns a conflict if the variable's equation has no whole solution: apart from the variables that their bounds fix,
   * all its coefficients have a common divisor which does not divide the fixed part.
   */
  checkDivisibility(index: number): Conflict | undefined {
    const { row } = this.at(index)
    if (!row) return undefined
    const reasons: Conflict = []
    let [divisor, fixed] = [row.divisor, 0n]
    for (const [{ lower, upper, value }, coefficient] of row.terms) {
      if (lower && lower.value === upper?.value) {
        reasons.push(lower.reason, upper.reason)
        fixed += coefficient * value
      } else divisor = gcd(divisor, coefficient)
    }
    return fixed % divisor === 0n ? undefined : reasons
  }

  private at(index: number): Variable {
    return assertDefined(this.variables[index], 'the variable')
  }

  private firstViolated(): [row: Row, bound: Bound, mustRise: boolean] | undefined {
    let first: [Row, Bound, boolean] | undefined
    this.work.spend(WORK_OF_A_TERM * this.suspects.size)
    for (const row of this.suspects) {
      const { lower, upper, index } = row.basic
      const mustRise = lower !== undefined && row.total < lower.value * row.divisor
      const bound = mustRise ? lower : upper && row.total > upper.value * row.divisor ? upper : undefined
      if (!bound) this.suspects.delete(row)
      else if (!first || index < first[0].basic.index) first = [row, bound, mustRise]
    }
    return first
  }

  private move(variable: Variable, to: bigint): void {
    const change = to - variable.value
    variable.value = to
    this.work.spend(WORK_OF_A_TERM * variable.column.size)
    for (const row of variable.column) {
      row.total += (row.terms.get(variable) ?? 0n) * change
      this.suspects.add(row)
    }
  }

  /** Solves the row for `entering`, and leaves its present basic variable at the given value. */
  private pivot(row: Row, entering: Variable, value: bigint): void {
    const leaving = row.basic
    const coefficient = this.removeTerm(row, entering)
    this.addTerm(row, leaving, -row.divisor)
    if (coefficient > 0n) for (const [variable, old] of row.terms) row.terms.set(variable, -old)
    row.divisor = coefficient > 0n ? coefficient : -coefficient
    ;[row.basic, entering.row, leaving.row, leaving.value] = [entering, row, undefined, value]
    this.refresh(row)
    for (const other of [...entering.column]) {
      if (this.isFull) return
      this.eliminate(entering, other)
      this.refresh(other)
    }
  }

  /** Replaces a basic variable in another row by the right-hand side of its own equation. */
  private eliminate(basic: Variable, row: Row): void {
    const { divisor, terms } = assertDefined(basic.row, "the variable's equation")
    const factor = this.removeTerm(row, basic)
    if (divisor !== 1n) for (const [variable, old] of row.terms) row.terms.set(variable, old * divisor)
    row.divisor *= divisor
    for (const [variable, coefficient] of terms) this.addTerm(row, variable, factor * coefficient)
    this.work.spend(WORK_OF_A_TERM * terms.size)
  }

  /** Reduces a row that has changed to its lowest terms, and computes its total. */
  private refresh(row: Row): void {
    let common = row.divisor
    for (const coefficient of row.terms.values()) if (common !== 1n) common = gcd(common, coefficient)
    row.divisor /= common
    row.total = 0n
    for (const [variable, coefficient] of row.terms) {
      if (common !== 1n) row.terms.set(variable, coefficient / common)
      if (variable.value !== 0n) row.total += (coefficient / common) * variable.value
    }
    this.suspects.add(row)
    // Coefficients can grow long in an unlucky net, and arithmetic on them then takes longer too.
    const words = row.divisor < 2n ** 64n ? 1 : row.divisor.toString(16).length / 16
    this.work.spend((WORK_OF_A_TERM / 4) * row.terms.size * words * words)
  }

  private addTerm(row: Row, variable: Variable, coefficient: bigint): void {
    const sum = (row.terms.get(variable) ?? 0n) + coefficient
    if (sum === 0n) return void this.removeTerm(row, variable)
    if (!row.terms.has(variable) && ++this.termCount > this.maxTerms) this.isFull = true
    row.terms.set(variable, sum)
    variable.column.add(row)
  }

  private removeTerm(row: Row, variable: Variable): bigint {
    const coefficient = row.terms.get(variable) ?? 0n
    if (row.terms.delete(variable)) this.termCount--
    variable.column.delete(row)
    return coefficient
  }
}
