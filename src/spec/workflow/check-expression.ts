// Checks a workflow expression when it is deployed: what it reads, and its types as far as they are known by then.
import type { ASTNode } from '@marcbachmann/cel-js'
import { quote } from '../../api/errors.js'
import type { Fields, FieldType } from '../../api/workflow.js'
import { accessOf, parse } from '../cel.js'
import { type Path, DefinitionError } from '../definition-error.js'
import { unknownName } from '../spelling.js'
import { typeOf } from './fields.js'
import { fanOutOf, type TaskNode } from './graph.js'
import { callOf, environment, FUNCTIONS, type Kind, KIND_NAMES, memberText, mismatch, SLEEP_KINDS } from './syntax.js'
import { MAX_ADDITIONS, OPERAND_KINDS, pathTextOf, type ResultKind, taskOf, testedTaskOf, wrongKind } from './syntax.js'

/** Says where an expression stands in its workflow, which decides the tasks and fields that it may read. */
export interface Site {
  step: TaskNode
  steps: TaskNode[]
  /** The schema of the input, if the workflow declares one. */
  input: Fields | undefined
  path: Path
}

/** Describes what is known of a value before any run. A value without a `kind` may be of any type. */
interface Shape {
  kind?: Kind
  /** The fields of a map that has a schema. */
  fields?: Fields
  /** The items of a list that is written out in the expression. */
  items?: Operand[]
}

interface Operand extends Shape {
  node: ASTNode
}

const VARIABLES = ['input', 'output', 'skipped']
/** People know these functions from other uses of CEL, so they are not misspellings. */
const OTHER_CEL_FUNCTIONS = new Set(['filter', 'map', 'all', 'exists', 'matches', 'now', 'timestamp', 'duration'])
const KIND_OF_FIELD: Record<FieldType, Kind> = {
  string: 'string',
  date: 'string',
  number: 'number',
  integer: 'number',
  boolean: 'boolean',
  list: 'list',
  map: 'map',
}

const describe = ({ kind = 'null', node }: Operand): string => `${pathTextOf(node) ?? 'a value'} is ${KIND_NAMES[kind]}`

export function checkExpression(text: string, type: ResultKind, site: Site): void {
  const { kind } = new Checker(site).shapeOf(parse(environment, text.trim(), site.path, 'input').ast)
  if (type === 'any') return
  const wanted = type === 'duration' || type === 'time' ? SLEEP_KINDS[type] : [type]
  if (kind === undefined || wanted.includes(kind)) return
  const names = wanted.map((one) => KIND_NAMES[one]).join(' or ')
  throw new DefinitionError(site.path, `the expression must be ${names}, but it is ${KIND_NAMES[kind]}`)
}

class Checker {
  private additions = 0

  constructor(private readonly site: Site) {}

  shapeOf(node: ASTNode): Shape {
    const tested = testedTaskOf(node)
    if (tested !== undefined) {
      this.earlierStep(tested, 'output')
      return { kind: 'boolean' }
    }
    switch (node.op) {
      case 'value':
        return this.literal(node.args)
      case 'id':
        return this.variable(node.args)
      case '.':
      case '[]':
        return this.member(node)
      case 'list':
        return { kind: 'list', items: node.args.map((item) => this.operand(item)) }
      case 'call':
      case 'rcall':
        return this.call(node.op, ...callOf(node))
      case '!_':
        this.expect('!', ['boolean'], this.operand(node.args))
        return { kind: 'boolean' }
      case '-_':
        this.expect('-', ['number'], this.operand(node.args))
        return { kind: 'number' }
      case '?:': {
        this.expect('?', ['boolean'], this.operand(node.args[0]))
        const [first, second] = [this.operand(node.args[1]), this.operand(node.args[2])]
        this.expectComparable('? :', first, second)
        return first.kind === second.kind ? { kind: first.kind } : {}
      }
      case '&&':
      case '||':
        for (const side of node.args) this.expect(node.op, ['boolean'], this.operand(side))
        return { kind: 'boolean' }
      case 'in':
        return this.membership(this.operand(node.args[0]), this.operand(node.args[1]))
      case '==':
      case '!=':
        this.expectComparable(node.op, this.operand(node.args[0]), this.operand(node.args[1]))
        return { kind: 'boolean' }
      case 'map':
      case '.?':
      case '[?]':
        throw this.problem('maps and optional values are not allowed in expressions')
      default:
        return this.binary(node.op, ...node.args)
    }
  }

  private problem(message: string): DefinitionError {
    return new DefinitionError(this.site.path, message)
  }

  private operand(node: ASTNode): Operand {
    return { ...this.shapeOf(node), node }
  }

  private expect(user: string, wanted: Kind[], operand: Operand): void {
    if (operand.kind && !wanted.includes(operand.kind)) throw this.problem(wrongKind(user, wanted, describe(operand)))
  }

  private expectComparable(operator: string, left: Operand, right: Operand): void {
    const kinds = [left, right].flatMap(({ kind }) => (kind && kind !== 'null' ? kind : []))
    if (new Set(kinds).size > 1) throw this.problem(mismatch(operator, kinds, [left, right].map(describe)))
  }

  private literal(value: unknown): Shape {
    if (value instanceof Uint8Array) throw this.problem('bytes are not allowed in expressions')
    if (typeof value === 'string') return { kind: 'string' }
    return { kind: value === null ? 'null' : typeof value === 'boolean' ? 'boolean' : 'number' }
  }

  private variable(name: string): Shape {
    const { input, steps, step } = this.site
    if (name === 'input') return input ? { kind: 'map', fields: input } : {}
    const isOfItem = name === 'item' || name === 'index'
    if (isOfItem && fanOutOf(step)) return this.itemVariable(name)
    if (VARIABLES.includes(name)) throw this.problem(`write ${name}.TASK or ${name}["TASK"], with the name of a task`)
    if (input && Object.hasOwn(input, name)) throw this.problem(`write input.${name} to read that field of the input`)
    const task = steps.find((one) => one.name === name)
    if (!task && isOfItem) throw this.problem(`only a task with forEach has ${name}`)
    if (!task) throw this.problem(`${unknownName('variable', name, VARIABLES)}${this.textAdvice(name)}`)
    if (step.ancestors.has(task)) throw this.problem(`write output.${name} to read that task's output`)
    throw this.problem(`${quote(name)} does not come before this task, so its output is not there yet`)
  }

  private itemVariable(name: 'item' | 'index'): Shape {
    const [, , key] = this.site.path
    if (key === 'when' || key === 'forEach')
      throw this.problem(`${key} is evaluated once for the whole task, so it cannot read ${name}`)
    return name === 'index' ? { kind: 'number' } : {}
  }

  private member(node: Extract<ASTNode, { op: '.' | '[]' }>): Shape {
    const [task, skippable] = [taskOf(node), taskOf(node, 'skipped')]
    if (skippable !== undefined) {
      this.earlierStep(skippable, 'skipped')
      return { kind: 'boolean' }
    }
    if (task !== undefined) {
      const { form, alternate, forEach } = this.earlierStep(task, 'output').task
      if (forEach !== undefined) return { kind: 'list' }
      // The form says nothing about the output of a task that has an alternate, because the alternate may supply other
      // fields.
      return form && alternate === undefined ? { kind: 'map', fields: form } : {}
    }
    const key = node.op === '[]' ? this.operand(node.args[1]) : undefined
    const [owner, name] = [this.operand(node.args[0]), accessOf(node)[1]]
    if (typeof name === 'string') return this.field(owner, name)
    this.expect('[ ]', ['list', 'map'], owner)
    if (key && owner.kind === 'map') this.expect('a key', ['string'], key)
    if (key && owner.kind === 'list') this.expect('an index', ['number'], key)
    return {}
  }

  private field(owner: Operand, name: string): Shape {
    this.expect(`the key ${quote(name)}`, ['map'], owner)
    const { fields, node } = owner
    if (!fields) return {}
    const declared = Object.hasOwn(fields, name) ? fields[name] : undefined
    if (declared) return { kind: KIND_OF_FIELD[typeOf(declared)] }
    throw this.unknown('field', name, Object.keys(fields), pathTextOf(node) ?? 'input')
  }

  private earlierStep(name: string, table: 'output' | 'skipped'): TaskNode {
    const { step, steps } = this.site
    const source = steps.find((one) => one.name === name)
    if (!source) {
      // Only a task that comes before can be recommended.
      const known = [...step.ancestors].map((one) => one.name)
      if (known.length === 0) throw this.problem(`unknown task ${quote(name)}; no task comes before this one`)
      throw this.unknown('task', name, known, table)
    }
    if (step.ancestors.has(source)) return source
    const consequence = table === 'output' ? 'its output is not there yet' : 'it is not yet known whether it is skipped'
    throw this.problem(`${quote(name)} does not come before this task, so ${consequence}`)
  }

  /** A field of a child's `input` looks like a plain YAML value, so a lone word there is usually meant as text. */
  private textAdvice(name: string): string {
    const [, , key, field] = this.site.path
    return key === 'input' && field !== undefined ? ` (for fixed text, write '${quote(name)}' with both quotes)` : ''
  }

  /** CEL reads `output.look-up` as a subtraction, so the name that arrives here ends at the hyphen. */
  private unknown(what: string, name: string, known: string[], owner: string): DefinitionError {
    const hyphenated = known.find((one) => one.startsWith(`${name}-`))
    if (hyphenated === undefined) return this.problem(unknownName(what, name, known))
    return this.problem(`write a name with a hyphen as ${memberText(owner, hyphenated)}`)
  }

  private membership(wanted: Operand, collection: Operand): Shape {
    this.expect('in', ['list', 'map'], collection)
    for (const item of collection.items ?? []) this.expectComparable('in', wanted, item)
    if (collection.kind === 'map') this.expect('a key', ['string'], wanted)
    const { node } = wanted
    if (collection.fields && node.op === 'value' && typeof node.args === 'string') this.field(collection, node.args)
    return { kind: 'boolean' }
  }

  private binary(operator: keyof typeof OPERAND_KINDS, leftNode: ASTNode, rightNode: ASTNode): Shape {
    if (operator === '+' && ++this.additions > MAX_ADDITIONS)
      throw new DefinitionError(this.site.path, `an expression may use + at most ${MAX_ADDITIONS} times`, 'LIMIT')
    const [left, right] = [this.operand(leftNode), this.operand(rightNode)]
    this.expectComparable(operator, left, right)
    for (const side of [left, right]) this.expect(operator, OPERAND_KINDS[operator], side)
    if (operator === '+') return { kind: left.kind ?? right.kind }
    return { kind: /[<>]/.test(operator) ? 'boolean' : 'number' }
  }

  private call(form: 'call' | 'rcall', name: string, nodes: ASTNode[]): Shape {
    if (name === 'has') return this.presence(form, nodes)
    const signature = FUNCTIONS.get(name)
    if (!signature) {
      const names = [...FUNCTIONS.keys(), 'has']
      if (!OTHER_CEL_FUNCTIONS.has(name)) throw this.problem(unknownName('function', name, names))
      throw this.problem(`a workflow has no function ${name}(), so compute that in a task; it has ${names.join(', ')}`)
    }
    const { usage, forms, takes, gives } = signature
    if (!forms.includes(form) || nodes.length !== takes.length) throw this.problem(`write ${usage}`)
    nodes.forEach((node, at) => this.expect(`${name}()`, takes[at] ?? [], this.operand(node)))
    return { kind: gives }
  }

  private presence(form: 'call' | 'rcall', [node, another]: ASTNode[]): Shape {
    if (form !== 'call' || another || (node?.op !== '.' && node?.op !== '[]'))
      throw this.problem('has() tests for a key, as in has(input.KEY) or has(output.TASK)')
    const task = taskOf(node, 'skipped')
    this.member(node)
    if (task !== undefined) throw this.problem(`write ${memberText('skipped', task)} without has()`)
    return { kind: 'boolean' }
  }
}
