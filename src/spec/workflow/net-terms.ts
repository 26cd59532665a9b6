// The names of the places in a workflow's net, and the terms from which its guards are written.
import type { TaskNode } from './graph.js'

/**
 * Each kind of place has an ending of its own, so two names never collide, whatever the user has called the tasks and
 * data.
 */
export const placeOf = ({ name }: TaskNode, state: 'waiting' | 'done' | 'skipped'): string => `${name}.${state}`
export const dataPlaceOf = (name: string): string => `data (${name})`
export const tokensIn = (place: string): string => `tokens[${JSON.stringify(place)}]`
export const runningOf = ({ name }: TaskNode): string => `running[${JSON.stringify(name)}]`

/** Writes a long sum as a balanced tree, because the depth of an expression is limited. */
export function sumOf(terms: string[]): string {
  if (terms.length <= 16) return terms.join(' + ') || '0'
  return `(${sumOf(terms.slice(0, terms.length >> 1))}) + (${sumOf(terms.slice(terms.length >> 1))})`
}

/** Returns a guard that holds when all the given guards do, or undefined if none is given. */
export function allOf(...guards: (string | undefined)[]): string | undefined {
  const given = guards.filter((guard) => guard !== undefined)
  return given.length > 1 ? given.map((guard) => `(${guard})`).join(' && ') : given[0]
}
