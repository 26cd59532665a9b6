import { type ASTNode, Environment, ParseError } from '@marcbachmann/cel-js'
import { type Marking, tokensIn } from '../petri/net.js'
import { quote } from '../wire/errors.js'
import type { Expression } from '../wire/protocol.js'
import { type Path, Problem, unknownName } from './problem.js'
import { type Counter, lookUp, type Scope } from './scope.js'

/** Who is enrolling or leaving. */
export interface Subject {
  name: string
  address: string
}

export interface Condition {
  text: string
  reads: number[]
  holds(marking: Marking, subject?: Subject): boolean
}

interface TypedPlace {
  name: string
  start: number
  end: number
}

const TABLES = ['tokens', 'running', 'count', 'params']
const SUBJECT_VARIABLES = ['name', 'address']
/** Each is cheap and gives the same result on every host, unlike `matches`, timestamps and comprehensions. */
const FUNCTIONS = ['size', 'int', 'string', 'startsWith', 'endsWith', 'contains']
const STRING_LITERAL = /"(\\.|[^"\\])*"|'(\\.|[^'\\])*'/g

/** Habits from other languages, which CEL's parser reports as a stray character. */
const SYNTAX_HINTS: [RegExp, string][] = [
  [/\s(and|or)\s|(^|[\s(])not\s/i, 'write &&, || and ! for and, or and not'],
  [/(^|[^=!<>])(=|===)([^=]|$)/, 'write == to compare'],
  [/\.\w+-[a-z]/i, 'write a name with a hyphen as tokens["in-use"]'],
  [/\.\w*(?![ -~])[\p{L}\p{M}]/u, 'write a name with letters outside ASCII as tokens["café"]'],
  [/[‘’“”]/, 'use straight quotes'],
]

const environment = new Environment({ limits: { maxDepth: 64 } })
  .registerVariable('tokens', 'map<string, int>')
  .registerVariable('running', 'map<string, int>')
  .registerVariable('count', 'map<string, int>')
  .registerVariable('params', 'map<string, dyn>')
  .registerVariable('name', 'string')
  .registerVariable('address', 'string')

/** Compiles CEL. Counters are read by constant name only, so the places that a condition depends on are known. */
export function compileCondition(source: Expression, scope: Scope, path: Path, hasSubject = false): Condition {
  const text = String(source).trim()
  const used = new Usage(scope, path, hasSubject)
  const written = parse(text, path)
  used.visit(written.ast)
  const program = used.typed.length === 0 ? written : parse(withPlainPlaces(text, used.typed), path)
  const checked = program.check()
  if (!checked.valid)
    throw new Problem(path, (checked.error?.summary ?? '').replace('no such overload', 'the types do not fit'))
  if (checked.type !== 'bool' && checked.type !== 'dyn') {
    throw new Problem(path, `the expression must be true or false, but it is of type ${checked.type}`)
  }
  const evaluate = (marking: Marking, subject?: Subject): unknown => {
    const counters = { tokens: new Map(), running: new Map(), count: new Map() }
    for (const { counter, name, place } of used.counters) counters[counter].set(name, BigInt(tokensIn(marking, place)))
    try {
      return program({ ...counters, params: used.params, ...subject })
    } catch {
      // A division by zero, say. It is false on every replica alike.
      return false
    }
  }
  // The type checker does not know the type of a param, so `when: params.limit` would pass it and never hold.
  if (checked.type === 'dyn' && typeof evaluate([]) !== 'boolean') {
    throw new Problem(path, 'the expression must be true or false; compare it with something')
  }
  return {
    text,
    reads: used.counters.map(({ place }) => place),
    holds: (marking, subject) => evaluate(marking, subject) === true,
  }
}

/** To CEL, `tokens.ready.red` would be a member of a number. */
function withPlainPlaces(text: string, typed: TypedPlace[]): string {
  let plain = text
  for (const { start, end, name } of typed.toSorted((a, b) => b.start - a.start)) {
    // The span of `(tokens.ready).red` starts inside its parentheses, and those must still close.
    const code = text.slice(start, end).replace(STRING_LITERAL, '')
    const closers = ')'.repeat(Math.max(0, code.split(')').length - code.split('(').length))
    plain = `${plain.slice(0, start)}tokens[${JSON.stringify(name)}]${closers}${plain.slice(end)}`
  }
  return plain
}

function parse(text: string, path: Path): ReturnType<Environment['parse']> {
  try {
    return environment.parse(text)
  } catch (error) {
    if (!(error instanceof ParseError)) throw error
    const hint = SYNTAX_HINTS.find(([pattern]) => pattern.test(text))?.[1]
    throw new Problem(path, `cannot read ${quote(text)}: ${error.summary}${hint ? ` (${hint})` : ''}`)
  }
}

/** What is left of the dot or bracket, and the constant name to the right of it. */
function accessOf(node: ASTNode): [owner: ASTNode, name: unknown] {
  if (node.op === '.') return node.args
  if (node.op !== '[]') return [node, undefined]
  const [owner, key] = node.args
  return [owner, key.op === 'value' ? key.args : undefined]
}

/** Walks a syntax tree, refusing what is not allowed and noting what is read. */
class Usage {
  readonly counters: { counter: Counter; name: string; place: number }[] = []
  readonly typed: TypedPlace[] = []
  readonly params = new Map<string, unknown>()

  constructor(
    private readonly scope: Scope,
    private readonly path: Path,
    private readonly hasSubject: boolean,
  ) {}

  visit(node: ASTNode): void {
    switch (node.op) {
      case 'value':
        return
      case 'id':
        return this.variable(node.args)
      case '.':
      case '[]':
        return this.member(node)
      case 'call':
        return this.call(node.args[0], node.args[1])
      case 'rcall':
        return this.call(node.args[0], [node.args[1], ...node.args[2]])
      case '!_':
      case '-_':
        return this.visit(node.args)
      case 'map':
      case '.?':
      case '[?]':
        throw new Problem(this.path, 'maps and optional values are not allowed in expressions')
      default:
        for (const operand of node.args) this.visit(operand)
    }
  }

  private call(name: string, operands: ASTNode[]): void {
    if (!FUNCTIONS.includes(name)) throw new Problem(this.path, unknownName('function', name, FUNCTIONS))
    for (const operand of operands) this.visit(operand)
  }

  private variable(name: string): void {
    if (this.hasSubject && SUBJECT_VARIABLES.includes(name)) return
    if (TABLES.includes(name)) throw new Problem(this.path, `write ${name}.NAME or ${name}["NAME"]`)
    const place = [...this.scope.tokens.keys()].find((known) => known === name || known.startsWith(`${name}.`))
    if (place !== undefined) throw new Problem(this.path, `write tokens.${place} to read that place`)
    if (Object.hasOwn(this.scope.params, name)) throw new Problem(this.path, `write params.${name} to read that param`)
    const known = [...TABLES, ...(this.hasSubject ? SUBJECT_VARIABLES : [])]
    throw new Problem(this.path, unknownName('variable', name, known))
  }

  private member(node: ASTNode): void {
    let [owner, name] = accessOf(node)
    const [root, typedPlace] = accessOf(owner)
    if (root.op === 'id' && root.args === 'tokens' && typeof typedPlace === 'string' && typeof name === 'string') {
      const place = `${typedPlace}.${name}`
      this.typed.push({ name: place, start: node.start, end: node.end })
      ;[owner, name] = [root, place]
    }
    if (owner.op !== 'id' || !TABLES.includes(owner.args) || typeof name !== 'string') {
      this.visit(owner)
      throw new Problem(this.path, 'only tokens, running, count and params have members')
    }
    const counter = owner.args as keyof Scope
    if (counter === 'params') {
      const { params } = this.scope
      if (!Object.hasOwn(params, name)) throw new Problem(this.path, unknownName('param', name, Object.keys(params)))
      const value = params[name]
      this.params.set(name, typeof value === 'number' ? BigInt(value) : value)
      return
    }
    this.counters.push({ counter, name, place: lookUp(this.scope[counter], counter, name, this.path) })
  }
}
