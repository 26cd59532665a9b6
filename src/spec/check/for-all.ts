// Checks a protocol for every value of some of its params, from 1 up. A proof treats the params as variables. Where it
// fails, the smallest values that it cannot cover are checked one by one, as any protocol is.
import { quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { getOrAdd } from '../../base/collections.js'
import { and, atLeast, atMost, constant, equal, type Formula, not } from '../../petri/proof/formula.js'
import { sumOfVariables, variable } from '../../petri/proof/formula.js'
import { type Outcome, Prover } from '../../petri/proof/prover.js'
import { Work } from '../../petri/proof/work.js'
import { type CompiledProtocol, compileProtocol } from '../compile.js'
import { DefinitionError } from '../definition-error.js'
import { unknownName } from '../spelling.js'
import { type CheckOptions, checkProtocol } from './check.js'
import { describeValues } from './describe.js'
import { boundednessClaim, type Claim, deadlockClaim, invariantClaims, prove } from './proof/claims.js'
import { type LinearModel, linearModelOfProtocol } from './proof/linear-model.js'
import type { Report } from './report.js'

/** The values of the params, in the order of their names. */
type Values = number[]

/** For each claim, at most this many values that the proof leaves open are checked one by one. */
const MAX_SUSPECTS = 32
/** After this many values whose own check is undecided, larger ones are not likely to be decided either. */
const MAX_UNDECIDED = 2
/** Without a proof of boundedness, the values up to this one are searched for growth. */
const VALUES_FOR_GROWTH = 8
const LIMITS_FOR_A_VALUE = { states: 200_000, work: 200_000_000, proofWork: 200_000_000 }

const total = (values: Values): number => values.reduce((a, b) => a + b, 0)
/** An action may well need a param to be above 1, so a dead action is not a failure. */
const failuresOf = ({ findings }: Report): Report['findings'] => findings.filter(({ kind }) => kind !== 'dead-action')

export function checkForAll(protocol: CompiledProtocol, params: string[], options: CheckOptions): Report {
  const declared = protocol.definition.params ?? {}
  for (const name of params) {
    if (!Object.hasOwn(declared, name)) throw new DefinitionError([], unknownName('param', name, Object.keys(declared)))
    if (typeof declared[name] !== 'number')
      throw new DefinitionError(['params', name], `--for-all needs a number, and ${quote(name)} is not one`)
  }
  return new ForAllCheck(protocol, [...new Set(params)], options).run()
}

class ForAllCheck {
  private readonly linear: LinearModel
  private readonly work: Work
  private readonly variables: number[]
  private readonly reports = new Map<string, Report | undefined>()
  /** A param that gives the size of a group multiplies the weights of arcs, which linear formulas cannot express. */
  private readonly groupSize: string | undefined
  private smallestFailure: { values: Values; report: Report } | undefined

  constructor(
    private readonly protocol: CompiledProtocol,
    private readonly params: string[],
    private readonly options: CheckOptions,
  ) {
    this.linear = linearModelOfProtocol(protocol, 'assumed', params)
    this.work = new Work(options.proofWork ?? Infinity)
    this.variables = params.map((_, at) => this.linear.net.initial.length + at)
    const sizes = (protocol.definition.together ?? []).flatMap((group) =>
      Array.isArray(group) ? [] : Object.values(group),
    )
    this.groupSize = params.find((name) => sizes.includes(name))
  }

  run(): Report {
    const { linear, params, work, groupSize } = this
    const first = this.checkAt(this.allAt(1))
    if (!first) throw new DefinitionError([], 'the protocol is not valid with the value 1')
    const claims = [deadlockClaim(linear, work), ...invariantClaims(linear)]
    const proved = claims.filter((claim) => work.withShare(0.5, () => this.holdsForAll(claim))).map(({ name }) => name)
    const inRange = this.totalAtMost(params.length * LIMITS.initialTokens)
    const isBounded = this.proveWithin(inRange, boundednessClaim(linear)) === 'unreachable'
    for (let value = 1; !isBounded && value <= VALUES_FOR_GROWTH; value++) this.checkAt(this.allAt(value))
    const failure = this.smallestFailure
    const report = failure?.report ?? first
    const isBroken = (claim: string): boolean => !report.proved.includes(claim) && !report.undecided.includes(claim)
    return {
      ...report,
      bounded: report.bounded === false ? false : isBounded || null,
      proved,
      undecided: claims.map(({ name }) => name).filter((name) => !proved.includes(name) && !isBroken(name)),
      findings: failuresOf(report),
      warnings: [...report.findings.filter(({ kind }) => kind === 'dead-action'), ...report.warnings].map(
        (warning) => ({
          ...warning,
          message: `with ${this.describe(failure?.values ?? this.allAt(1))}, ${warning.message}`,
        }),
      ),
      notes: [
        ...(groupSize === undefined ? [] : [`${quote(groupSize)} is the size of a group, which a proof cannot vary`]),
        ...(isBounded || failure ? [] : ['it is not known whether the number of tokens has a limit']),
      ],
      forAll: { params, failsAt: failure ? this.named(failure.values) : null },
    }
  }

  private holdsForAll(claim: Claim): boolean {
    const checked: Values[] = []
    let undecided = 0
    while (checked.length < MAX_SUSPECTS && undecided < MAX_UNDECIDED) {
      const suspect = this.smallestSuspect(claim, checked)
      if (!suspect) return undecided === 0
      const report = this.checkAt(suspect)
      if (!report || (!report.proved.includes(claim.name) && !report.undecided.includes(claim.name))) return false
      if (report.undecided.includes(claim.name)) undecided++
      checked.push(suspect)
    }
    return false
  }

  /** Returns the values with the smallest total that are neither checked nor covered by a proof, if there are any. */
  private smallestSuspect(claim: Claim, checked: Values[]): Values | undefined {
    const areAt = (values: Values): Formula =>
      and(this.variables.map((index, at) => equal(variable(index), constant(values[at] ?? 0))))
    const isUnchecked = and(checked.map((values) => not(areAt(values))))
    const valuesOf = ({ values }: { values: bigint[] }): Values => this.variables.map((index) => Number(values[index]))
    const any = this.proveWithin(isUnchecked, claim)
    if (any === 'unreachable') return undefined
    if (any === 'unknown') return this.allAt(checked.length + 1)
    let suspect = valuesOf(any)
    for (let covered = this.params.length - 1; covered + 1 < total(suspect);) {
      const middle = Math.floor((covered + total(suspect)) / 2)
      const outcome = this.proveWithin(and([isUnchecked, this.totalAtMost(middle)]), claim)
      if (outcome === 'unknown' || total(suspect) > Number.MAX_SAFE_INTEGER) break
      if (outcome === 'unreachable') covered = middle
      else suspect = valuesOf(outcome)
    }
    return suspect
  }

  private proveWithin(range: Formula, claim: Claim): Outcome {
    if (this.groupSize !== undefined || this.work.isSpent) return 'unknown'
    const domain = and([range, ...this.variables.map((index) => atLeast(variable(index), constant(1)))])
    const expected = invariantClaims(this.linear).map(({ broken }) => not(broken))
    return prove(new Prover({ ...this.linear.net, domain }, { expected, samples: [] }, this.work), claim)
  }

  /** Checks the protocol with these values. Returns undefined if they are not allowed, or above a known failure's. */
  private checkAt(values: Values): Report | undefined {
    return getOrAdd(this.reports, values.join(), () => {
      if (this.smallestFailure && total(values) >= total(this.smallestFailure.values)) return undefined
      const { definition } = this.protocol
      let protocol: CompiledProtocol
      try {
        protocol = compileProtocol({ ...definition, params: { ...definition.params, ...this.named(values) } })
      } catch (error) {
        if (error instanceof DefinitionError) return undefined
        throw error
      }
      const report = checkProtocol(protocol, { ...this.options, ...LIMITS_FOR_A_VALUE, ignoresKinds: true })
      if (failuresOf(report).length > 0) this.smallestFailure = { values, report }
      return report
    })
  }

  private totalAtMost(most: number): Formula {
    return atMost(sumOfVariables(this.variables), constant(most))
  }

  private allAt(value: number): Values {
    return this.params.map(() => value)
  }

  private named(values: Values): Record<string, number> {
    return Object.fromEntries(this.params.map((name, at) => [name, values[at] ?? 1]))
  }

  private describe(values: Values): string {
    return describeValues(this.named(values))
  }
}
