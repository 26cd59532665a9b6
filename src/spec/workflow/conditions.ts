// Finds tasks that can never run because of their conditions, such as one that joins both sides of an either-or.
import type { ASTNode } from '@marcbachmann/cel-js'
import { quote, toFailure } from '../../wire/errors.js'
import { CLUSTER_VERSION } from '../../wire/versions.js'
import { Problem } from '../problem.js'
import { formulaOf } from './expression.js'
import { Facts } from './facts.js'
import { pathOf, type Step } from './graph.js'
import { testedTaskOf, treeOf } from './syntax.js'

/** An expression must have this value, or else the task `by` is skipped. */
interface Claim {
  subject: string
  value: string
  by: string
}

/** Handed on from one task. Dropping the rest bounds the cost, and can only miss a finding. */
const MOST_CLAIMS = 32
/** Marks a test for a task's output. After `join: any`, a later task may get another answer to it. */
const TEST_FOR_OUTPUT = 'has-output'
const OPPOSITES: Partial<Record<ASTNode['op'], string>> = { '!=': '==', '>=': '<', '<=': '>' }
const COMPARISONS = new Set(Object.entries(OPPOSITES).flat())

/** For steps in their order, whose expressions have been checked. A value never changes once a condition can read it. */
export function checkConditions(steps: Step[]): void {
  const claimsBy = new Map<Step, Map<string, Claim>>()
  for (const step of steps) {
    const { when, join = 'all' } = step.task
    if (when !== undefined) checkConstant(String(when), step)
    const earlier = join === 'settled' ? [] : step.after.flatMap((one) => claimsBy.get(one) ?? [])
    const isShared = ({ subject, value }: Claim): boolean => earlier.every((one) => one.get(subject)?.value === value)
    const inherited =
      join === 'all' ? earlier.flatMap((one) => [...one.values()]) : [...(earlier[0]?.values() ?? [])].filter(isShared)
    const own = when === undefined ? [] : claimsOf(treeOf(String(when)), true, step.name)
    const claims = new Map<string, Claim>()
    for (const claim of [...inherited, ...own]) {
      const rival = claims.get(claim.subject) ?? claim
      if (rival.value !== claim.value) throw contradiction(step, rival, claim)
      claims.set(claim.subject, rival)
    }
    const lasting = [...claims].filter(([subject]) => !subject.includes(TEST_FOR_OUTPUT))
    claimsBy.set(step, new Map(lasting.slice(-MOST_CLAIMS)))
  }
}

function readsVariable(part: unknown): boolean {
  if (Array.isArray(part)) return part.some(readsVariable)
  return part instanceof Object && 'op' in part && 'args' in part && (part.op === 'id' || readsVariable(part.args))
}

/** A condition that reads nothing has the same result in every run, and that must be true. */
function checkConstant(text: string, step: Step): void {
  if (readsVariable(treeOf(text))) return
  const nothing = new Facts(CLUSTER_VERSION, {
    textOf: () => undefined,
    isSkipped: () => false,
    isWaiting: () => false,
  })
  try {
    if (formulaOf(text, 'boolean')(nothing)) return
  } catch (error) {
    throw new Problem(pathOf(step, 'when'), toFailure(error).message)
  }
  throw new Problem(pathOf(step, 'when'), 'the task can never run')
}

function contradiction(step: Step, first: Claim, second: Claim): Problem {
  const whose = [...new Set([first.by, second.by])].map(quote).join(' and ')
  const message = `the task can never run, since the conditions of ${whose} exclude each other`
  if (second.by === step.name) return new Problem(pathOf(step, 'when'), message)
  return new Problem(pathOf(step, 'after'), `${message}; did you mean join: any?`)
}

/** What follows if the expression is `wanted`. */
function claimsOf(node: ASTNode, wanted: boolean, by: string): Claim[] {
  if (node.op === '!_') return claimsOf(node.args, !wanted, by)
  if (node.op === '&&' || node.op === '||') {
    if (wanted === (node.op === '&&')) return node.args.flatMap((operand) => claimsOf(operand, wanted, by))
  }
  if (!COMPARISONS.has(node.op)) return [{ subject: shapeOf(node), value: String(wanted), by }]
  const [left, right] = node.args as [ASTNode, ASTNode]
  const [op, holds] = [OPPOSITES[node.op] ?? node.op, node.op in OPPOSITES ? !wanted : wanted]
  const claim = { subject: `${op}[${shapeOf(left)},${shapeOf(right)}]`, value: String(holds), by }
  const pinsValue = op === '==' && holds && right.op === 'value'
  return pinsValue ? [claim, { subject: shapeOf(left), value: String(right.args), by }] : [claim]
}

/** The same for the same expression. The library's `serialize` drops the brackets of `a - (b - c)`. */
function shapeOf(part: unknown): string {
  if (Array.isArray(part)) return `[${part.map(shapeOf).join()}]`
  if (!(part instanceof Object && 'op' in part && 'args' in part))
    return `${typeof part} ${JSON.stringify(String(part))}`
  const tested = testedTaskOf(part as ASTNode)
  if (tested !== undefined) return `${TEST_FOR_OUTPUT}(${JSON.stringify(tested)})`
  return `${String(part.op)}(${shapeOf(part.args)})`
}
