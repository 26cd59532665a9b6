// Structural reductions, which make the state equation smaller without losing a reachable marking. They hold whatever the
// guards and inhibitor arcs say, because those can only keep a transition from firing.
import { getOrAdd } from '../../base/collections.js'
import { MultiMap } from '../../base/multi-map.js'
import type { Arc } from '../net.js'
import { leastInitialOf, type LinearNet } from './linear-net.js'

/** The transitions that have one effect, and those that have its exact opposite. One variable counts them all. */
export interface EffectClass {
  effect: Arc[]
  forward: number[]
  backward: number[]
}

/** Returns the transitions that may fire. Each of the others needs a token in a place that can never get one. */
export function firableTransitions(net: LinearNet): number[] {
  const isMarked = leastInitialOf(net).map((tokens) => tokens > 0)
  const waiters = new MultiMap<number, number>()
  const missing = net.transitions.map(({ atLeast }, transition) => {
    const places = new Set(atLeast.flatMap(({ place, weight }) => (weight > 0 && !isMarked[place] ? place : [])))
    for (const place of places) waiters.add(place, transition)
    return places.size
  })
  const firable = missing.flatMap((count, transition) => (count === 0 ? transition : []))
  for (const transition of firable) {
    for (const { place, weight } of net.transitions[transition]?.effect ?? []) {
      if (weight < 0 || isMarked[place]) continue
      isMarked[place] = true
      for (const waiter of waiters.get(place))
        if ((missing[waiter] = (missing[waiter] ?? 0) - 1) === 0) firable.push(waiter)
    }
  }
  return firable.sort((a, b) => a - b)
}

/** Merges transitions with equal or opposite effects, and leaves out those that change nothing. */
export function effectClassesOf({ transitions }: LinearNet, firable: number[]): EffectClass[] {
  const classes = new Map<string, EffectClass>()
  const keyOf = (arcs: Arc[], sign: number): string => arcs.map(({ place, weight }) => [place, sign * weight]).join(' ')
  for (const transition of firable) {
    const effect = transitions[transition]?.effect.toSorted((a, b) => a.place - b.place) ?? []
    if (effect.length === 0) continue
    const opposite = classes.get(keyOf(effect, -1))
    if (opposite) opposite.backward.push(transition)
    else getOrAdd(classes, keyOf(effect, 1), () => ({ effect, forward: [], backward: [] })).forward.push(transition)
  }
  return [...classes.values()]
}
