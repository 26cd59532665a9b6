// Finds tasks that can never run because of their conditions, such as one that joins both sides of an either-or.
import type { ASTNode } from '@marcbachmann/cel-js'
import { quote, toFailure } from '../../api/errors.js'
import { CLUSTER_VERSION } from '../../api/versions.js'
import { DefinitionError } from '../definition-error.js'
import { Bindings } from './bindings.js'
import { formulaOf } from './expression.js'
import { pathOf, type TaskNode } from './graph.js'
import { testedTaskOf, treeOf } from './syntax.js'

/** A constraint says that the expression `subject` must have this value, or else the task `by` is skipped. */
interface Constraint {
  subject: string
  value: string
  by: string
}

/**
 * A task passes at most this many constraints to its successors. Dropping the rest bounds the cost, and can only miss a
 * finding.
 */
const MAX_CONSTRAINTS = 32
/** Marks a test for a task's output. After `join: any`, a later task may get another answer to it. */
const TEST_FOR_OUTPUT = 'has-output'
const OPPOSITES: Partial<Record<ASTNode['op'], string>> = { '!=': '==', '>=': '<', '<=': '>' }
const COMPARISONS = new Set(Object.entries(OPPOSITES).flat())

/**
 * Takes tasks in dependency order, whose expressions have been checked. Their conditions can be combined because a
 * value never changes once a condition can read it.
 */
export function checkConditions(steps: TaskNode[]): void {
  const constraintsBy = new Map<TaskNode, Map<string, Constraint>>()
  for (const step of steps) {
    const { when, join = 'all' } = step.task
    if (when !== undefined) checkConstant(String(when), step)
    const earlier = join === 'settled' ? [] : step.after.flatMap((one) => constraintsBy.get(one) ?? [])
    const isShared = ({ subject, value }: Constraint): boolean =>
      earlier.every((one) => one.get(subject)?.value === value)
    const inherited =
      join === 'all' ? earlier.flatMap((one) => [...one.values()]) : [...(earlier[0]?.values() ?? [])].filter(isShared)
    const own = when === undefined ? [] : constraintsOf(treeOf(String(when)), true, step.name)
    const constraints = new Map<string, Constraint>()
    for (const constraint of [...inherited, ...own]) {
      const existing = constraints.get(constraint.subject) ?? constraint
      if (existing.value !== constraint.value) throw contradiction(step, existing, constraint)
      constraints.set(constraint.subject, existing)
    }
    const lasting = [...constraints].filter(([subject]) => !subject.includes(TEST_FOR_OUTPUT))
    constraintsBy.set(step, new Map(lasting.slice(-MAX_CONSTRAINTS)))
  }
}

function readsVariable(part: unknown): boolean {
  if (Array.isArray(part)) return part.some(readsVariable)
  return part instanceof Object && 'op' in part && 'args' in part && (part.op === 'id' || readsVariable(part.args))
}

/** A condition that reads nothing has the same result in every run, and that must be true. */
function checkConstant(text: string, step: TaskNode): void {
  if (readsVariable(treeOf(text))) return
  const nothing = new Bindings(CLUSTER_VERSION, {
    textOf: () => undefined,
    isSkipped: () => false,
    isWaiting: () => false,
  })
  try {
    if (formulaOf(text, 'boolean')(nothing)) return
  } catch (error) {
    throw new DefinitionError(pathOf(step, 'when'), toFailure(error).message)
  }
  throw new DefinitionError(pathOf(step, 'when'), 'the task can never run')
}

function contradiction(step: TaskNode, first: Constraint, second: Constraint): DefinitionError {
  const whose = [...new Set([first.by, second.by])].map(quote).join(' and ')
  const message = `the task can never run, since the conditions of ${whose} exclude each other`
  if (second.by === step.name) return new DefinitionError(pathOf(step, 'when'), message)
  return new DefinitionError(pathOf(step, 'after'), `${message}; did you mean join: any?`)
}

/** Returns the constraints that must hold for the expression to have the value `wanted`. */
function constraintsOf(node: ASTNode, wanted: boolean, by: string): Constraint[] {
  if (node.op === '!_') return constraintsOf(node.args, !wanted, by)
  if (node.op === '&&' || node.op === '||') {
    if (wanted === (node.op === '&&')) return node.args.flatMap((operand) => constraintsOf(operand, wanted, by))
  }
  if (!COMPARISONS.has(node.op)) return [{ subject: shapeOf(node), value: String(wanted), by }]
  const [left, right] = node.args as [ASTNode, ASTNode]
  const [op, holds] = [OPPOSITES[node.op] ?? node.op, node.op in OPPOSITES ? !wanted : wanted]
  const constraint = { subject: `${op}[${shapeOf(left)},${shapeOf(right)}]`, value: String(holds), by }
  const pinsValue = op === '==' && holds && right.op === 'value'
  return pinsValue ? [constraint, { subject: shapeOf(left), value: String(right.args), by }] : [constraint]
}

/**
 * Returns a text that is equal for equal expressions. The library's `serialize` cannot be used, because it drops the
 * brackets of `a - (b - c)`.
 */
function shapeOf(part: unknown): string {
  if (Array.isArray(part)) return `[${part.map(shapeOf).join()}]`
  if (!(part instanceof Object && 'op' in part && 'args' in part))
    return `${typeof part} ${JSON.stringify(String(part))}`
  const tested = testedTaskOf(part as ASTNode)
  if (tested !== undefined) return `${TEST_FOR_OUTPUT}(${JSON.stringify(tested)})`
  return `${String(part.op)}(${shapeOf(part.args)})`
}
