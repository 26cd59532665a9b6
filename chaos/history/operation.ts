import { getOrAdd } from '../../src/base/collections.js'

export type Fields = Record<string, string | number | boolean>

/** The record of one call by one client. Times are milliseconds on a clock that all clients share. */
export interface Operation {
  process: string
  workload: string
  key: string
  f: string
  input: Fields
  call: number
  /** When the call returned, or Infinity if the caller never got a response. */
  return: number
  /** `fail` means that the call was not applied. `unknown` means that it may have been applied, or may be later. */
  status: 'ok' | 'fail' | 'unknown'
  output: Fields
  error?: string
}

/** A violation that a check found, or a question that it could not decide. */
export interface Finding {
  /** An `undecided` finding shows no bug in the cluster, but it keeps the run from passing. */
  kind: 'violation' | 'undecided'
  check: string
  message: string
  at?: number
  culprits: Operation[]
  /** The calls that ran around the same time as the culprits, including the culprits themselves. */
  context: Operation[]
}

export function numberIn(fields: Fields, name: string): number {
  const value = fields[name]
  if (typeof value !== 'number') throw new Error(`expected a number as ${name} in ${JSON.stringify(fields)}`)
  return value
}

export const fenceOf = ({ output }: Operation): number => numberIn(output, 'fence')

/** Returns the operations that were granted a fence, lowest fence first. */
export function inFenceOrder(operations: Operation[]): Operation[] {
  return operations.filter(({ output }) => 'fence' in output).sort((a, b) => fenceOf(a) - fenceOf(b))
}

export function groupBy<T>(items: T[], nameOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>()
  for (const item of items) getOrAdd(groups, nameOf(item), () => []).push(item)
  return groups
}

export type Invocation = Pick<Operation, 'process' | 'workload' | 'key' | 'f' | 'input'>

/** Creates the record of a call that has begun. Its outcome is unknown until a response is recorded. */
export function opened({ process, workload, key, f, input }: Invocation, call: number): Operation {
  return { process, workload, key, f, input, call, return: Infinity, status: 'unknown', output: {} }
}
