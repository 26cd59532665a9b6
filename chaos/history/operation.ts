import { getOrAdd } from '../../src/base/collections.js'

export type Fields = Record<string, string | number | boolean>

/** One call by one client. Times are milliseconds on a clock that all clients share. */
export interface Operation {
  process: string
  workload: string
  key: string
  f: string
  input: Fields
  call: number
  /** Infinity if the caller never heard back. */
  return: number
  /** `fail`: it was not applied. `unknown`: it may have been, or may yet be. */
  status: 'ok' | 'fail' | 'unknown'
  output: Fields
  error?: string
}

export interface Finding {
  /** `undecided` is neither a fault in the cluster nor a pass. */
  kind: 'violation' | 'undecided'
  check: string
  message: string
  at?: number
  culprits: Operation[]
  /** What went on around the culprits, which it includes. */
  context: Operation[]
}

export function numberIn(fields: Fields, name: string): number {
  const value = fields[name]
  if (typeof value !== 'number') throw new Error(`expected a number as ${name} in ${JSON.stringify(fields)}`)
  return value
}

export const fenceOf = ({ output }: Operation): number => numberIn(output, 'fence')

/** The operations that were granted a fence, lowest fence first. */
export function inFenceOrder(operations: Operation[]): Operation[] {
  return operations.filter(({ output }) => 'fence' in output).sort((a, b) => fenceOf(a) - fenceOf(b))
}

export function groupBy<T>(items: T[], nameOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>()
  for (const item of items) getOrAdd(groups, nameOf(item), () => []).push(item)
  return groups
}

export type Invocation = Pick<Operation, 'process' | 'workload' | 'key' | 'f' | 'input'>

/** An operation is in doubt until its answer is recorded. */
export function opened({ process, workload, key, f, input }: Invocation, call: number): Operation {
  return { process, workload, key, f, input, call, return: Infinity, status: 'unknown', output: {} }
}
