// Describes the parts of a workflow expression's syntax tree that both its check and its evaluation must recognize.
import { type ASTNode, Environment } from '@marcbachmann/cel-js'
import { quote } from '../../api/errors.js'
import { accessOf } from '../cel.js'

/**
 * The environment parses expressions for every cluster version. Only version 1 also uses it to check and evaluate them.
 */
export const environment = new Environment({ limits: { maxDepth: 64 } })
  .registerVariable('input', 'dyn')
  .registerVariable('output', 'map<string, dyn>')

/**
 * An expression may use `+` this often. Joining texts or lists is the only operation whose result is larger than its
 * operands.
 */
export const MAX_ADDITIONS = 16

export const treeOf = (text: string): ASTNode => environment.parse(text.trim()).ast

const isVariable = (node: ASTNode, name: string): boolean => node.op === 'id' && node.args === name

/** Returns the task's name if the node is `output.TASK`, or `skipped.TASK` when `table` is `skipped`. */
export function taskOf(node: ASTNode, table: 'output' | 'skipped' = 'output'): string | undefined {
  const [owner, name] = accessOf(node)
  return isVariable(owner, table) && typeof name === 'string' ? name : undefined
}

/** Returns the task's name if the node is `has(output.TASK)` or `"TASK" in output`. */
export function testedTaskOf(node: ASTNode): string | undefined {
  if (node.op === 'call' && node.args[0] === 'has') {
    const [operand, another] = node.args[1]
    return operand && !another ? taskOf(operand) : undefined
  }
  if (node.op !== 'in' || !isVariable(node.args[1], 'output')) return undefined
  const [key] = node.args
  return key.op === 'value' && typeof key.args === 'string' ? key.args : undefined
}

/** Returns a function's name and its operands. `a.f(b)` gives the same as `f(a, b)`. */
export const callOf = (node: Extract<ASTNode, { op: 'call' | 'rcall' }>): [name: string, operands: ASTNode[]] =>
  node.op === 'call' ? node.args : [node.args[0], [node.args[1], ...node.args[2]]]

const PLAIN_NAME = /^(?!(?:in|true|false|null)$)[a-z_]\w{0,63}$/i

/** Writes a member as an expression would: `input.price`, or `input["unit-price"]` if the name is not a plain word. */
export const memberText = (owner: string, name: string): string =>
  PLAIN_NAME.test(name) ? `${owner}.${name}` : `${owner}[${quote(name)}]`

/** Returns the text of a node such as `input.items[0].price` for a message, or undefined if the node is calculated. */
export function pathTextOf(node: ASTNode): string | undefined {
  if (node.op === 'id') return node.args
  const [owner, key] = accessOf(node)
  const start = key === undefined ? undefined : pathTextOf(owner)
  if (start === undefined) return undefined
  return typeof key === 'string' ? memberText(start, key) : typeof key === 'bigint' ? `${start}[${key}]` : undefined
}

export const KIND_NAMES = {
  number: 'a number',
  string: 'text',
  boolean: 'true or false',
  list: 'a list',
  map: 'a map',
  null: 'null',
}

/** A kind is one of the types of JSON. */
export type Kind = keyof typeof KIND_NAMES

/** The kinds that both operands of an operator may have. The two must be of the same kind. */
export const OPERAND_KINDS: Record<'+' | '-' | '*' | '/' | '%' | '<' | '<=' | '>' | '>=', Kind[]> = {
  '+': ['number', 'string', 'list'],
  '-': ['number'],
  '*': ['number'],
  '/': ['number'],
  '%': ['number'],
  '<': ['number', 'string', 'boolean'],
  '<=': ['number', 'string', 'boolean'],
  '>': ['number', 'string', 'boolean'],
  '>=': ['number', 'string', 'boolean'],
}

interface Signature {
  /** Shows how a call is written, for error messages. */
  usage: string
  forms: ('call' | 'rcall')[]
  /** The kinds that each operand may have. */
  takes: Kind[][]
  gives: Kind
}

const onTexts = (name: string): [string, Signature] => [
  name,
  { usage: `TEXT.${name}(TEXT)`, forms: ['rcall'], takes: [['string'], ['string']], gives: 'boolean' },
]

/**
 * These functions give the same result on every host. `has` is not among them, because its operand is not evaluated.
 */
export const FUNCTIONS = new Map<string, Signature>([
  ['size', { usage: 'size(VALUE)', forms: ['call', 'rcall'], takes: [['string', 'list', 'map']], gives: 'number' }],
  ['int', { usage: 'int(VALUE)', forms: ['call'], takes: [['number', 'string']], gives: 'number' }],
  ['double', { usage: 'double(VALUE)', forms: ['call'], takes: [['number', 'string']], gives: 'number' }],
  ['string', { usage: 'string(VALUE)', forms: ['call'], takes: [['number', 'string', 'boolean']], gives: 'string' }],
  ['range', { usage: 'range(COUNT)', forms: ['call'], takes: [['number']], gives: 'list' }],
  ['flatten', { usage: 'flatten(LIST)', forms: ['call'], takes: [['list']], gives: 'list' }],
  ...['startsWith', 'endsWith', 'contains'].map(onTexts),
])

/** `found` describes the operand, such as `input.price is text`. */
export const wrongKind = (user: string, wanted: Kind[], found: string): string =>
  `${user} needs ${wanted.map((kind) => KIND_NAMES[kind]).join(' or ')}, but ${found}`

export function mismatch(operator: string, kinds: Kind[], found: string[]): string {
  const isTextAndNumber = kinds.includes('string') && kinds.includes('number')
  const nullAdvice = kinds.includes('null') ? '; test for null first, with == null or != null' : ''
  const advice = isTextAndNumber ? '; convert one with double() or string()' : nullAdvice
  return `${operator} needs two values of one type, but ${found.join(' and ')}${advice}`
}

/** What a whole expression gives: the truth of a condition, a name, or a number such as a cost. */
/** The kinds of value that a sleep's duration and its time may have. */
export const SLEEP_KINDS: Record<'duration' | 'time', Kind[]> = { duration: ['string', 'number'], time: ['string'] }

export type ResultKind = 'boolean' | 'string' | 'number' | 'list' | 'any' | keyof typeof SLEEP_KINDS
