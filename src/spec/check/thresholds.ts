import { type ASTNode, parse } from '@marcbachmann/cel-js'
import type { Params } from '../../api/protocol.js'

const COMPARISONS = ['==', '!=', '<', '<=', '>', '>=', 'in']

/**
 * Returns a threshold for each counter that the expressions read, under a name such as `running.read`. No expression
 * can tell apart two counts that are at or above the threshold. A threshold is known only if the counter is always
 * compared with constants, alone or in a sum. Otherwise the threshold is Infinity.
 */
export function thresholdsOf(expressions: string[], params: Params): Map<string, number> {
  const thresholds = new Map<string, number>()
  const raise = (counter: string, to: number): void =>
    void thresholds.set(counter, Math.max(to, thresholds.get(counter) ?? 1))

  function constantOf(node: ASTNode): number | undefined {
    if (node.op === 'value') return typeof node.args === 'bigint' ? Number(node.args) : undefined
    if (node.op === '+' || node.op === '-' || node.op === '*') {
      const [left, right] = node.args.map(constantOf)
      if (left === undefined || right === undefined) return undefined
      return { '+': left + right, '-': left - right, '*': left * right }[node.op]
    }
    const member = memberOf(node)
    const value = member?.owner === 'params' ? params[member.name] : undefined
    return typeof value === 'number' ? value : undefined
  }

  function largestOf(node: ASTNode): number | undefined {
    const values = (node.op === 'list' ? node.args : [node]).map(constantOf)
    return values.every((value) => value !== undefined) ? Math.max(0, ...values) : undefined
  }

  /**
   * Returns the counters in a term, if the term can never be less than any one of them. Otherwise it returns undefined.
   */
  function summandsOf(node: ASTNode): string[] | undefined {
    if ((constantOf(node) ?? -1) >= 0) return []
    if (node.op === '+') {
      const [left, right] = node.args.map(summandsOf)
      return left && right && [...left, ...right]
    }
    if (node.op === '*') {
      const [left, right] = node.args
      if ((constantOf(left) ?? 0) >= 1) return summandsOf(right)
      return (constantOf(right) ?? 0) >= 1 ? summandsOf(left) : undefined
    }
    const member = memberOf(node)
    return member && member.owner !== 'params' ? [`${member.owner}.${member.name}`] : undefined
  }

  function compares(term: ASTNode, bound: ASTNode): boolean {
    const largest = largestOf(bound)
    const counters = largest === undefined ? undefined : summandsOf(term)
    for (const counter of counters ?? []) raise(counter, (largest ?? 0) + 1)
    return counters !== undefined
  }

  function visit(node: ASTNode): void {
    const member = memberOf(node)
    if (member) return raise(`${member.owner}.${member.name}`, Infinity)
    const operands = operandsOf(node)
    const [left, right] = operands
    if (COMPARISONS.includes(node.op) && left && right && (compares(left, right) || compares(right, left))) return
    operands.forEach(visit)
  }

  for (const text of new Set(expressions)) visit(parse(text).ast)
  return thresholds
}

/**
 * Splits an access such as `running.read` into its two names. The typed place `tokens.ready.red` comes out as
 * `tokens.ready`, which does no harm because it is still a count.
 */
function memberOf(node: ASTNode): { owner: string; name: string } | undefined {
  if (node.op !== '.' && node.op !== '[]') return undefined
  const [owner, key] = node.args
  if (owner.op !== 'id') return memberOf(owner)
  const name = typeof key === 'string' ? key : key.args
  return typeof name === 'string' ? { owner: owner.args, name } : undefined
}

function operandsOf({ args }: ASTNode): ASTNode[] {
  const parts: unknown[] = [args].flat(2)
  return parts.filter((part): part is ASTNode => typeof part === 'object' && part !== null && 'op' in part)
}

/** Whether an enrolment rule reads the name or address of the participant that enrols, which a search cannot know. */
export function readsSubject(rule: string): boolean {
  const reads = (node: ASTNode): boolean => node.op === 'id' || (!memberOf(node) && operandsOf(node).some(reads))
  return reads(parse(rule).ast)
}
