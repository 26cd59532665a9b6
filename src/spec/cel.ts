// Parses the CEL expressions of protocols and workflows, and defines which parts of CEL a protocol may use.
import { type ASTNode, type Environment, ParseError } from '@marcbachmann/cel-js'
import { quote } from '../api/errors.js'
import { type Path, DefinitionError } from './definition-error.js'
import { unknownName } from './spelling.js'

export type Program = ReturnType<Environment['parse']>

/**
 * These functions are cheap and give the same result on every host, unlike `matches`, timestamps and comprehensions.
 */
const FUNCTIONS = ['size', 'int', 'string', 'startsWith', 'endsWith', 'contains']

/** These hints explain habits from other languages, which CEL's parser reports only as a stray character. */
const syntaxHints = (table: string): [RegExp, string][] => [
  [/\s(and|or)\s|(^|[\s(])not\s/i, 'write &&, || and ! for and, or and not'],
  [/(^|[^=!<>])(=|===)([^=]|$)/, 'write == to compare'],
  [/\.\w+-[a-z]/i, `write a name with a hyphen as ${table}["in-use"]`],
  [/\.\w*(?![ -~])[\p{L}\p{M}]/u, `write a name with letters outside ASCII as ${table}["café"]`],
  [/[‘’“”]/, 'use straight quotes'],
]

/** Parses an expression, or throws a DefinitionError. `table` names the variable that the examples in hints use. */
export function parse(environment: Environment, text: string, path: Path, table = 'tokens'): Program {
  try {
    return environment.parse(text)
  } catch (error) {
    if (!(error instanceof ParseError)) throw error
    const hint = syntaxHints(table).find(([pattern]) => pattern.test(text))?.[1]
    throw new DefinitionError(path, `cannot read ${quote(text)}: ${error.summary}${hint ? ` (${hint})` : ''}`)
  }
}

/** Checks that an expression is true or false. The result is `dyn` if the type is known only once it is evaluated. */
export function checkType(program: Program, path: Path): string {
  const { valid, error, type = 'dyn' } = program.check()
  if (!valid)
    throw new DefinitionError(path, (error?.summary ?? '').replace('no such overload', 'the types do not fit'))
  if (type === 'bool' || type === 'dyn') return type
  throw new DefinitionError(path, `the expression must be true or false, but it is of type ${type}`)
}

/** Splits `a.b` or `a["b"]` into its owner and its constant name. Any other node is returned without a name. */
export function accessOf(node: ASTNode): [owner: ASTNode, name: unknown] {
  if (node.op === '.') return node.args
  if (node.op !== '[]') return [node, undefined]
  const [owner, key] = node.args
  return [owner, key.op === 'value' ? key.args : undefined]
}

/** Walks a syntax tree, and throws a DefinitionError for any function or literal that is not allowed. */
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
