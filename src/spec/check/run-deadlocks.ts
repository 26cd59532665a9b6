// Finds runs of workflows that can deadlock each other: each holds something for its whole length, and waits for
// something that the others hold. Any number of runs may start in any order, so the question is only whether some
// numbers of waiting runs fit within the resources and leave all of them blocked. The solver answers that directly.
import { getOrAdd } from '../../base/collections.js'
import { and, atLeast, atMost, constant, type Formula, holds, type Linear, or } from '../../petri/proof/formula.js'
import { plus, sumOfVariables, variable } from '../../petri/proof/formula.js'
import { Solver } from '../../petri/proof/solver.js'
import { Work } from '../../petri/proof/work.js'
import type { CheckedWorkflow } from '../workflow/read.js'
import { type Demand, type Wait, waitsOf } from '../workflow/waits.js'
import type { Finding } from './report.js'

/** How much of one resource the waiting runs hold between them. */
interface Holdings {
  shared: Linear
  exclusive: Linear
  /** The most that may be shared. */
  permits: number | undefined
}

/** A computed name stands for one of these, or for a name that is written out. Two are enough to form a cycle. */
const UNKNOWN_ENDINGS = ['‹a›', '‹b›']
const MAX_CASES = 20_000
const HINT = "name everything that a run needs in the workflow's own uses, or take things in one order in all workflows"

const resourceOf = ({ recipe, name }: Demand): string => `${recipe} ${JSON.stringify(name)}`
const isAtLeastOne = (linear: Linear): Formula => atLeast(linear, constant(1))

/**
 * Returns the cases of a wait, with a name chosen for each computed one. In each case one computed hold is shared with
 * other runs, which is all that a cycle needs. A run that waits for its own lock gets an incident, and so no case.
 */
function casesOf(wait: Wait, written: Demand[]): Wait[] {
  const choicesFor = (demand: Demand): Demand[] => {
    if (demand.expression === undefined) return [demand]
    const matches = ({ recipe, name }: Demand): boolean =>
      recipe === demand.recipe && demand.name !== '' && name.startsWith(demand.name)
    const names = [
      ...UNKNOWN_ENDINGS.map((ending) => demand.name + ending),
      ...written.filter(matches).map(({ name }) => name),
    ]
    return [...new Set(names)].map((name) => ({ ...demand, name }))
  }
  const fixed = wait.held.filter(({ expression }) => expression === undefined)
  const chosen = wait.held.filter(({ expression }) => expression !== undefined).flatMap(choicesFor)
  return [undefined, ...chosen].flatMap((hold) =>
    choicesFor(wait.needed).flatMap((needed) => {
      const held = hold ? [...fixed, hold] : fixed
      const isOwn = held.some((one) => resourceOf(one) === resourceOf(needed))
      const isSameExpression = ({ recipe, expression }: Demand): boolean =>
        expression !== undefined && expression === needed.expression && recipe === needed.recipe
      const fits = wait.held.some(isSameExpression) ? isOwn : true
      return held.length > 0 && fits && (!isOwn || needed.recipe === 'semaphore') ? { ...wait, held, needed } : []
    }),
  )
}

/** Variable `i` is the number of runs that are waiting as case `i` describes. */
function deadlockFormulaOf(cases: Wait[]): Formula {
  const resources = new Map<string, Holdings>()
  const holdingsOf = (demand: Demand): Holdings =>
    getOrAdd(resources, resourceOf(demand), () => ({ shared: constant(0), exclusive: constant(0), permits: undefined }))
  cases.forEach(({ held, needed }, at) => {
    for (const demand of [...held, needed]) {
      const holdings = holdingsOf(demand)
      const side = demand.isExclusive ? 'exclusive' : 'shared'
      if (demand !== needed) holdings[side] = plus(holdings[side], variable(at), BigInt(demand.count))
      // Enough runs exhaust any number of permits, so the largest request can stand for a number that is not known.
      if (demand.recipe === 'semaphore')
        holdings.permits = Math.max(holdings.permits ?? 0, demand.permits ?? demand.count)
    }
  })
  const fit = [...resources.values()].flatMap(({ shared, exclusive, permits }) => [
    atMost(exclusive, constant(1)),
    or([atMost(exclusive, constant(0)), atMost(shared, constant(0))]),
    permits === undefined || atMost(shared, constant(permits)),
  ])
  const blocked = cases.map(({ needed }, at) => {
    const { shared, exclusive, permits } = holdingsOf(needed)
    const isShort = needed.isExclusive
      ? isAtLeastOne(shared)
      : permits !== undefined && atLeast(shared, constant(permits - needed.count + 1))
    return and([
      atLeast(variable(at), constant(0)),
      or([atMost(variable(at), constant(0)), isAtLeastOne(exclusive), isShort]),
    ])
  })
  return and([...fit, ...blocked, isAtLeastOne(sumOfVariables([...cases.keys()]))])
}

/** Leaves out, again and again, the cases that wait for something which no remaining case holds. */
function withoutHarmless(cases: Wait[]): Wait[] {
  for (;;) {
    const held = new Set(cases.flatMap((one) => one.held.map(resourceOf)))
    const blocked = cases.filter(({ needed }) => held.has(resourceOf(needed)))
    if (blocked.length === cases.length) return cases
    cases = blocked
  }
}

function describe({ workflow, waiter, held, needed }: Wait, runs: bigint): string {
  const [subject, verb, owner] = runs === 1n ? ['a run', 'holds', 'its'] : [`${runs} runs`, 'each hold', "each one's"]
  const holding = held.map(resourceOf).join(' and ')
  return `${subject} of ${JSON.stringify(workflow)} ${verb} ${holding}, while ${owner} ${waiter} waits for ${resourceOf(needed)}`
}

export function findRunDeadlock(workflows: CheckedWorkflow[], work: number): Finding | 'none' | 'unknown' {
  const waits = workflows.flatMap((workflow) => waitsOf(workflow, workflows))
  const demands = waits.flatMap(({ held, needed }) => [...held, needed])
  const written = [
    ...new Map(
      demands.flatMap((one) => (one.expression === undefined ? [[resourceOf(one), one] as const] : [])),
    ).values(),
  ]
  const distinct = new Map<string, Wait>()
  for (const wait of waits) {
    for (const one of casesOf(wait, written)) getOrAdd(distinct, JSON.stringify([one.held, one.needed]), () => one)
    if (distinct.size > MAX_CASES) return 'unknown'
  }
  const cases = withoutHarmless([...distinct.values()])
  const [formula, solver] = [deadlockFormulaOf(cases), new Solver(new Work(work))]
  const variables = cases.map(() => solver.addVariable())
  const answer = solver.solve([formula])
  if (answer === 'impossible') return 'none'
  const runs = variables.map((index) => solver.valueOf(index))
  if (!holds(formula, runs)) return 'unknown'
  const stuck = cases.flatMap((one, at) => (runs[at] ? { one, text: describe(one, runs[at]) } : []))
  return {
    kind: 'deadlock',
    message: `deadlock between runs: ${stuck.map(({ text }) => text).join('; and ')}`,
    names: [...new Set(stuck.map(({ one }) => one.workflow))],
    trace: [],
    hint: HINT,
  }
}
