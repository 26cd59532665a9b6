// Compiles the conditions of a protocol, which read the marking. The expressions of workflows are in `workflow/`.
import { type ASTNode, Environment } from '@marcbachmann/cel-js'
import type { Expression } from '../api/protocol.js'
import { type Marking, tokensIn } from '../petri/net.js'
import { accessOf, checkType, parse, Walker } from './cel.js'
import { type Counter, lookUp, type DeclaredNames } from './declared-names.js'
import { type Path, DefinitionError } from './definition-error.js'
import { unknownName } from './spelling.js'

/** Describes the participant that a role's `enroll` or `leave` rule is asked about. */
export interface RuleSubject {
  name: string
  address: string
}

export interface Condition {
  text: string
  reads: number[]
  holds(marking: Marking, subject?: RuleSubject): boolean
}

interface TypedPlace {
  name: string
  start: number
  end: number
}

const TABLES = ['tokens', 'running', 'count', 'params']
const SUBJECT_VARIABLES = ['name', 'address']
const STRING_LITERAL = /"(\\.|[^"\\])*"|'(\\.|[^'\\])*'/g

const environment = new Environment({ limits: { maxDepth: 64 } })
  .registerVariable('tokens', 'map<string, int>')
  .registerVariable('running', 'map<string, int>')
  .registerVariable('count', 'map<string, int>')
  .registerVariable('params', 'map<string, dyn>')
  .registerVariable('name', 'string')
  .registerVariable('address', 'string')

/**
 * Compiles a condition. A counter can be read only by a constant name, so that the places which the condition depends
 * on are known.
 */
export function compileCondition(source: Expression, scope: DeclaredNames, path: Path, hasSubject = false): Condition {
  const text = String(source).trim()
  const used = new Usage(scope, path, hasSubject)
  const written = parse(environment, text, path)
  used.visit(written.ast)
  const program = used.typed.length === 0 ? written : parse(environment, withPlainPlaces(text, used.typed), path)
  const type = checkType(program, path)
  const evaluate = (marking: Marking, subject?: RuleSubject): unknown => {
    const counters = { tokens: new Map(), running: new Map(), count: new Map() }
    for (const { counter, name, place } of used.counters) counters[counter].set(name, BigInt(tokensIn(marking, place)))
    try {
      return program({ ...counters, params: used.params, ...subject })
    } catch {
      // A condition that fails, for example by dividing by zero, is false on every replica alike.
      return false
    }
  }
  // The type checker does not know the type of a param, so `when: params.limit` would pass it and never hold.
  if (type === 'dyn' && typeof evaluate([]) !== 'boolean') {
    throw new DefinitionError(path, 'the expression must be true or false; compare it with something')
  }
  return {
    text,
    reads: used.counters.map(({ place }) => place),
    holds: (marking, subject) => evaluate(marking, subject) === true,
  }
}

/** Rewrites `tokens.ready.red` as `tokens["ready.red"]`, because CEL would take `red` for a member of a number. */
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

/** Collects the counters and params that a condition reads, and refuses names that are not declared. */
class Usage extends Walker {
  readonly counters: { counter: Counter; name: string; place: number }[] = []
  readonly typed: TypedPlace[] = []
  readonly params = new Map<string, unknown>()

  constructor(
    private readonly scope: DeclaredNames,
    path: Path,
    private readonly hasSubject: boolean,
  ) {
    super(path)
  }

  protected variable(name: string): void {
    if (this.hasSubject && SUBJECT_VARIABLES.includes(name)) return
    if (TABLES.includes(name)) throw new DefinitionError(this.path, `write ${name}.NAME or ${name}["NAME"]`)
    const place = [...this.scope.tokens.keys()].find((known) => known === name || known.startsWith(`${name}.`))
    if (place !== undefined) throw new DefinitionError(this.path, `write tokens.${place} to read that place`)
    if (Object.hasOwn(this.scope.params, name))
      throw new DefinitionError(this.path, `write params.${name} to read that param`)
    const known = [...TABLES, ...(this.hasSubject ? SUBJECT_VARIABLES : [])]
    throw new DefinitionError(this.path, unknownName('variable', name, known))
  }

  protected member(node: ASTNode): void {
    let [owner, name] = accessOf(node)
    const [root, typedPlace] = accessOf(owner)
    if (root.op === 'id' && root.args === 'tokens' && typeof typedPlace === 'string' && typeof name === 'string') {
      const place = `${typedPlace}.${name}`
      this.typed.push({ name: place, start: node.start, end: node.end })
      ;[owner, name] = [root, place]
    }
    if (owner.op !== 'id' || !TABLES.includes(owner.args) || typeof name !== 'string') {
      this.visit(owner)
      throw new DefinitionError(this.path, 'only tokens, running, count and params have members')
    }
    const counter = owner.args as keyof DeclaredNames
    if (counter === 'params') {
      const { params } = this.scope
      if (!Object.hasOwn(params, name))
        throw new DefinitionError(this.path, unknownName('param', name, Object.keys(params)))
      const value = params[name]
      this.params.set(name, typeof value === 'number' ? BigInt(value) : value)
      return
    }
    this.counters.push({ counter, name, place: lookUp(this.scope[counter], counter, name, this.path) })
  }
}
