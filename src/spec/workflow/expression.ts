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

/** Throws unless it reads only what is there by the time that the step starts. */
export function checkExpression(text: string, type: 'bool' | 'string', step: Step, steps: Step[], path: Path): void {
  const program = parse(environment, text.trim(), path)
  new Reads(step, steps, path).visit(program.ast)
  checkType(program, type, path)
}

/** Throws INVALID if it cannot be worked out for these values. */
export type Formula<T> = (values: { input: unknown; output: unknown }) => T

export function formulaOf(text: string, type: 'boolean'): Formula<boolean>
export function formulaOf(text: string, type: 'string'): Formula<string>
export function formulaOf(text: string, type: 'boolean' | 'string'): Formula<unknown> {
  const program = environment.parse(text.trim())
  return ({ input, output }) => {
    let result: unknown
    try {
      result = program({ input: toCel(input), output: toCel(output) })
    } catch (error) {
      const { summary = 'an operation failed' } = error as { summary?: string }
      throw new PetrelError('INVALID', `${quote(text)} cannot be worked out: ${summary}`)
    }
    if (typeof result === type) return result
    throw new PetrelError('INVALID', `${quote(text)} is not ${type === 'string' ? 'text' : 'true or false'}`)
  }
}

/** A Map has no inherited keys for an expression to find. */
function toCel(value: unknown): unknown {
  if (Number.isSafeInteger(value)) return BigInt(value as number)
  if (Array.isArray(value)) return value.map(toCel)
  return isMap(value) ? new Map(Object.entries(value).map(([key, item]) => [key, toCel(item)])) : value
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
    const [owner, field] = node.op === '[]' ? [node.args[0], accessOf(node)[1]] : accessOf(node)
    const { form, alternate } = this.sourceOf(owner)?.task ?? {}
    // An alternate may supply other fields.
    if (form && alternate === undefined && typeof field === 'string' && !Object.hasOwn(form, field)) {
      throw new Problem(this.path, unknownName('field', field, Object.keys(form)))
    }
    this.visit(owner)
  }

  /** The task, if this is `output.TASK`. */
  private sourceOf(node: ASTNode): Step | undefined {
    const [owner, name] = accessOf(node)
    if (owner.op !== 'id' || owner.args !== 'output' || typeof name !== 'string') return undefined
    const source = this.steps.find((step) => step.name === name)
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
