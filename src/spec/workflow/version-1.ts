// Checks and evaluates workflow expressions as cluster version 1 does. Nodes of the first release run beside this one
// until the upgrade, and their logs are replayed after it, so no result here may change.
import type { ASTNode } from '@marcbachmann/cel-js'
import { PetrelError, quote } from '../../api/errors.js'
import { describeMissingFeature } from '../../api/versions.js'
import { accessOf, parse, type Program, Walker } from '../cel.js'
import { type Path, DefinitionError } from '../definition-error.js'
import type { Formula } from './bindings.js'
import type { Site } from './check-expression.js'
import { environment, MAX_ADDITIONS, taskOf, type ResultKind } from './syntax.js'

export const notInVersion1 = (path: Path, feature: string): DefinitionError =>
  new DefinitionError(path, describeMissingFeature({ feature, version: 2 }, 1))

/** Throws unless version 1 accepts the expression. The usual check comes first, and explains plain mistakes. */
export function checkVersion1Expression(text: string, type: ResultKind, site: Site): void {
  if (type === 'number') throw notInVersion1(site.path, 'a computed number')
  const refusal = (): DefinitionError => notInVersion1(site.path, `the expression ${quote(text)}`)
  const program = parse(environment, text.trim(), site.path, 'input')
  let info: ExpressionInfo
  try {
    info = new ExpressionInfo(program.ast)
  } catch (error) {
    throw error instanceof DefinitionError ? refusal() : error
  }
  if ([...info.variables].some((name) => name !== 'input')) throw refusal()
  for (const [task, fields] of info.tasks) {
    const source = site.steps.find(({ name }) => name === task)
    if (!source || !site.step.ancestors.has(source)) throw refusal()
    const { form, alternate } = source.task
    if (form && alternate === undefined && fields.some((field) => !Object.hasOwn(form, field))) throw refusal()
  }
  if (info.additions > MAX_ADDITIONS)
    throw new DefinitionError(site.path, `an expression may use + at most ${MAX_ADDITIONS} times`, 'LIMIT')
  const { valid, type: found = 'dyn' } = program.check()
  if (!valid || (found !== 'dyn' && found !== (type === 'boolean' ? 'bool' : type))) throw refusal()
}

/** The formula's error messages are stored in the histories of runs, so their words must not change. */
export function version1FormulaOf(program: Program, text: string, type: 'boolean' | 'string'): Formula<unknown> {
  const { variables, tasks } = new ExpressionInfo(program.ast)
  return (bindings) => {
    const outputs = [...tasks.keys()]
      .map((task) => [task, bindings.get(task)] as const)
      .filter(([, one]) => one !== undefined)
    let result: unknown
    try {
      result = program({ input: variables.size > 0 ? bindings.get() : null, output: new Map(outputs) })
    } catch (error) {
      const { summary = 'an operation failed' } = error as { summary?: string }
      throw new PetrelError('INVALID', `${quote(text)} cannot be worked out: ${summary}`)
    }
    if (typeof result === type) return result
    throw new PetrelError('INVALID', `${quote(text)} is not ${type === 'string' ? 'text' : 'true or false'}`)
  }
}

/**
 * Collects what an expression reads and how often it adds, and throws for a function or a literal that version 1 lacks.
 */
class ExpressionInfo extends Walker {
  /** The variables that the expression reads. `output` is left out where the name of a task follows it. */
  readonly variables = new Set<string>()
  /** The tasks whose output the expression reads, each with the fields that the expression names. */
  readonly tasks = new Map<string, string[]>()
  additions = 0

  constructor(tree: ASTNode) {
    super([])
    this.visit(tree)
  }

  override visit(node: ASTNode): void {
    if (node.op === '+') this.additions++
    super.visit(node)
  }

  protected variable(name: string): void {
    this.variables.add(name)
  }

  protected member(node: ASTNode): void {
    const task = taskOf(node)
    if (task !== undefined) return void this.tasks.set(task, this.tasks.get(task) ?? [])
    const [owner, field] = accessOf(node)
    this.visit(owner)
    if (node.op === '[]') this.visit(node.args[1])
    const source = taskOf(owner)
    if (source !== undefined && typeof field === 'string') this.tasks.get(source)?.push(field)
  }
}
