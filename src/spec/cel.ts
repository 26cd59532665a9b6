// What all expressions share: how they are parsed, and which parts of CEL they may use.
import { type ASTNode, type Environment, ParseError } from '@marcbachmann/cel-js'
import { quote } from '../api/errors.js'
import { type Path, DefinitionError, unknownName } from './definition-error.js'

export type Program = ReturnType<Environment['parse']>

/** Each is cheap and gives the same result on every host, unlike `matches`, timestamps and comprehensions. */
const FUNCTIONS = ['size', 'int', 'string', 'startsWith', 'endsWith', 'contains']

/** Habits from other languages, which CEL's parser reports as a stray character. */
const syntaxHints = (table: string): [RegExp, string][] => [
  [/\s(and|or)\s|(^|[\s(])not\s/i, 'write &&, || and ! for and, or and not'],
  [/(^|[^=!<>])(=|===)([^=]|$)/, 'write == to compare'],
  [/\.\w+-[a-z]/i, `write a name with a hyphen as ${table}["in-use"]`],
  [/\.\w*(?![ -~])[\p{L}\p{M}]/u, `write a name with letters outside ASCII as ${table}["café"]`],
  [/[‘’“”]/, 'use straight quotes'],
]

/** `table` is a variable of this kind of expression, for the examples in hints. */
export function parse(environment: Environment, text: string, path: Path, table = 'tokens'): Program {
  try {
    return environment.parse(text)
  } catch (error) {
    if (!(error instanceof ParseError)) throw error
    const hint = syntaxHints(table).find(([pattern]) => pattern.test(text))?.[1]
    throw new DefinitionError(path, `cannot read ${quote(text)}: ${error.summary}${hint ? ` (${hint})` : ''}`)
  }
}

/** Returns `dyn` where the type shows only when it runs. */
export function checkType(program: Program, path: Path): string {
  const { valid, error, type = 'dyn' } = program.check()
  if (!valid)
    throw new DefinitionError(path, (error?.summary ?? '').replace('no such overload', 'the types do not fit'))
  if (type === 'bool' || type === 'dyn') return type
  throw new DefinitionError(path, `the expression must be true or false, but it is of type ${type}`)
}

/** What is left of the dot or bracket, and the constant name to the right of it. */
export function accessOf(node: ASTNode): [owner: ASTNode, name: unknown] {
  if (node.op === '.') return node.args
  if (node.op !== '[]') return [node, undefined]
  const [owner, key] = node.args
  return [owner, key.op === 'value' ? key.args : undefined]
}

/** Walks a syntax tree, and refuses what is not allowed. */
export abstract class Walker {
  constructor(protected readonly path: Path) {}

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
        throw new DefinitionError(this.path, 'maps and optional values are not allowed in expressions')
      default:
        for (const operand of node.args) this.visit(operand)
    }
  }

  private call(name: string, operands: ASTNode[]): void {
    if (name === 'has')
      throw new DefinitionError(
        this.path,
        'a protocol has no use for has(), since all that it declares is always there',
      )
    if (!FUNCTIONS.includes(name)) throw new DefinitionError(this.path, unknownName('function', name, FUNCTIONS))
    for (const operand of operands) this.visit(operand)
  }

  protected abstract variable(name: string): void

  protected abstract member(node: ASTNode): void
}
