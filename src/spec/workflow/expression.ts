import { type ASTNode, Environment } from '@marcbachmann/cel-js'
import { PetrelError, quote } from '../../wire/errors.js'
import { accessOf, checkType, parse, Walker } from '../cel.js'
import { isMap } from '../definition.js'
import { type Path, Problem, unknownName } from '../problem.js'
import type { Step } from './graph.js'

const VARIABLES = ['input', 'output']

const environment = new Environment({ limits: { maxDepth: 64 } })
  .registerVariable('input', 'dyn')
  .registerVariable('output', 'map<string, dyn>')

/** Joining texts or lists is the one step whose result outgrows its operands, and every replica pays for it. */
const MOST_ADDITIONS = 16

export const treeOf = (text: string): ASTNode => environment.parse(text.trim()).ast

/** Throws unless it reads only what is there by the time that the step starts. */
export function checkExpression(text: string, type: 'bool' | 'string', step: Step, steps: Step[], path: Path): void {
  const program = parse(environment, text.trim(), path)
  new Reads(step, steps, path).visit(program.ast)
  if (new Survey(program.ast).additions > MOST_ADDITIONS)
    throw new Problem(path, `an expression may use + at most ${MOST_ADDITIONS} times`, 'LIMIT')
  checkType(program, type, path)
}

/** A run's values as expressions see them. Each is parsed when it is first read, and once. */
export class Facts {
  private readonly parsed = new Map<string | undefined, unknown>()

  /** Gives the JSON of a task's output if it has one, and for no task the input. */
  constructor(private readonly textOf: (task: string | undefined) => string | undefined) {}

  get(task?: string): unknown {
    const text = this.parsed.has(task) ? undefined : this.textOf(task)
    if (text !== undefined) this.parsed.set(task, toCel(JSON.parse(text)))
    return this.parsed.get(task)
  }
}

/** Throws INVALID if it cannot be worked out for these values. */
export type Formula<T> = (facts: Facts) => T

export function formulaOf(text: string, type: 'boolean'): Formula<boolean>
export function formulaOf(text: string, type: 'string'): Formula<string>
export function formulaOf(text: string, type: 'boolean' | 'string'): Formula<unknown> {
  // Parsed at its first use, so that deploying or loading a workflow does not parse all its expressions in one step.
  let parsed: { program: ReturnType<typeof environment.parse>; survey: Survey } | undefined
  const parseText = (program = environment.parse(text.trim())) => ({ program, survey: new Survey(program.ast) })
  return (facts) => {
    const { program, survey } = (parsed ??= parseText())
    const { readsInput, tasks } = survey
    const outputs = [...tasks].map((task) => [task, facts.get(task)] as const).filter(([, one]) => one !== undefined)
    let result: unknown
    try {
      result = program({ input: readsInput ? facts.get() : null, output: new Map(outputs) })
    } catch (error) {
      const { summary = 'an operation failed' } = error as { summary?: string }
      throw new PetrelError('INVALID', `${quote(text)} cannot be worked out: ${summary}`)
    }
    if (typeof result === type) return result
    throw new PetrelError('INVALID', `${quote(text)} is not ${type === 'string' ? 'text' : 'true or false'}`)
  }
}

export function isConstantlyFalse(text: string): boolean {
  const { readsInput, tasks } = new Survey(treeOf(text))
  if (readsInput || tasks.size > 0) return false
  try {
    return !formulaOf(text, 'boolean')(new Facts(() => undefined))
  } catch {
    return true
  }
}

/** A Map has no inherited keys for an expression to find. */
function toCel(value: unknown): unknown {
  if (Number.isSafeInteger(value)) return BigInt(value as number)
  if (Array.isArray(value)) return value.map(toCel)
  return isMap(value) ? new Map(Object.entries(value).map(([key, item]) => [key, toCel(item)])) : value
}

/** The name of the task, if this is `output.TASK`. */
function taskOf(node: ASTNode): string | undefined {
  const [owner, name] = accessOf(node)
  return owner.op === 'id' && owner.args === 'output' && typeof name === 'string' ? name : undefined
}

/** What a checked expression reads, and what it may cost. */
class Survey extends Walker {
  readonly tasks = new Set<string>()
  readsInput = false
  additions = 0

  constructor(tree: ASTNode) {
    super([])
    this.visit(tree)
  }

  override visit(node: ASTNode): void {
    if (node.op === '+') this.additions++
    super.visit(node)
  }

  protected variable(): void {
    this.readsInput = true
  }

  protected member(node: ASTNode): void {
    const task = taskOf(node)
    if (task !== undefined) return void this.tasks.add(task)
    this.visit(accessOf(node)[0])
    if (node.op === '[]') this.visit(node.args[1])
  }
}

class Reads extends Walker {
  constructor(
    private readonly step: Step,
    private readonly steps: Step[],
    path: Path,
  ) {
    super(path)
  }

  protected variable(name: string): void {
    if (name === 'input') return
    if (name === 'output') throw new Problem(this.path, 'write output.TASK or output["TASK"]')
    if (this.steps.some((step) => step.name === name))
      throw new Problem(this.path, `write output.${name} to read that task's output`)
    throw new Problem(this.path, unknownName('variable', name, VARIABLES))
  }

  protected member(node: ASTNode): void {
    if (node.op === '[]') this.visit(node.args[1])
    if (this.sourceOf(node)) return
    const [owner, field] = accessOf(node)
    const { form, alternate } = this.sourceOf(owner)?.task ?? {}
    // An alternate may supply other fields.
    if (form && alternate === undefined && typeof field === 'string' && !Object.hasOwn(form, field)) {
      throw new Problem(this.path, unknownName('field', field, Object.keys(form)))
    }
    this.visit(owner)
  }

  private sourceOf(node: ASTNode): Step | undefined {
    const name = taskOf(node)
    if (name === undefined) return undefined
    const hyphenated = this.steps.find((step) => step.name.startsWith(`${name}-`))?.name
    const source = this.steps.find((step) => step.name === name)
    if (!source && hyphenated)
      throw new Problem(this.path, `write a name with a hyphen as output[${quote(hyphenated)}]`)
    if (!source)
      throw new Problem(
        this.path,
        unknownName(
          'task',
          name,
          this.steps.map((step) => step.name),
        ),
      )
    if (this.step.ancestors.has(source)) return source
    throw new Problem(this.path, `${quote(name)} does not come before this task, so its output is not there yet`)
  }
}
