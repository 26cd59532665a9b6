import type { Limit } from './budget.js'
import { UnboundednessDetector, type Pump } from './growth.js'
import { doubled } from './marking-store.js'
import type { StateGraph } from './state-graph.js'

/** The reason why a search stopped early. `overflow` means that a count of tokens left the safe integers. */
export type Stop = Limit | 'unbounded' | 'overflow'

export interface Exploration {
  /** The reason why the search stopped, or undefined if it found every reachable state. */
  stop: Stop | undefined
  /** The number of expanded states. Every enabled transition was followed from each state below this number. */
  expanded: number
  /** For each transition, the number of visited states in which it is enabled. */
  timesEnabled: Float64Array
  visited: number
  pumps: Pump[]
  /** For each expanded state, its floor: the lowest-numbered state that it is known to reach, which may be itself. */
  floors: Int32Array
}

/**
 * Called once for each state. The state's marking is loaded, and the first `enabledCount` entries of `graph.enabled`
 * are its enabled transitions.
 */
export type Visitor = (state: number, enabledCount: number) => void

/**
 * The number of further states to explore once a net is known to be unbounded. The search of such a net never ends, but
 * a little more of it often shows other faults.
 */
const STATES_AFTER_A_PUMP = 10_000
/** The share of the work limit that exploring may use. The rest is left for the search for terminal components. */
const SHARE_OF_WORK = 0.7

/**
 * Explores the reachable states breadth first. States are therefore numbered in order of their distance from the
 * initial state, and the trace to each state is as short as possible.
 */
export function explore(graph: StateGraph, visit?: Visitor): Exploration {
  const { store, budget, enabled } = graph
  const growth = new UnboundednessDetector(graph)
  const timesEnabled = new Float64Array(enabled.length)
  let floors = new Int32Array(256)
  let lastState = Infinity
  let visited = 0

  function expand(state: number): Stop | undefined {
    if (!budget.allows(SHARE_OF_WORK, 'states', state, store.size)) return 'work'
    const count = graph.listEnabled(state)
    visited++
    for (let at = 0; at < count; at++) {
      const transition = enabled[at] ?? 0
      timesEnabled[transition] = (timesEnabled[transition] ?? 0) + 1
    }
    visit?.(state, count)
    let floor = state
    for (let at = 0; at < count; at++) {
      const transition = enabled[at] ?? 0
      const target = graph.follow(transition)
      if (graph.overflowed) return 'overflow'
      if (target >= 0) {
        if (target < state) floor = Math.min(floor, floors[target] ?? 0)
        continue
      }
      const limit = store.size > lastState ? 'unbounded' : budget.forbids(store.size + 1, store.stride)
      if (limit) return limit
      growth.visit(graph.add(target, state, transition))
      if (growth.pumps.length > 0 && lastState === Infinity) lastState = store.size + STATES_AFTER_A_PUMP
    }
    if (state === floors.length) floors = doubled(floors)
    floors[state] = floor
    return undefined
  }

  let expanded = 0
  let stop: Stop | undefined
  while (expanded < store.size && !(stop = expand(expanded))) expanded++
  const { pumps } = growth
  return { stop: pumps.length > 0 ? 'unbounded' : stop, expanded, timesEnabled, visited, pumps, floors }
}
