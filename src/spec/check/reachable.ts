import type { Marking } from '../../petri/net.js'
import { Budget } from '../../petri/search/budget.js'
import { explore } from '../../petri/search/explore.js'
import { StateGraph } from '../../petri/search/state-graph.js'
import type { CompiledProtocol } from '../compile.js'
import { planCounters } from './counters.js'
import { protocolModel } from './protocol-model.js'

export interface Reachable {
  /** In the indexes of the protocol's net. A counter that nothing reads is 0, and one with a ceiling stops there. */
  markings: Marking[]
  /** False if the search stopped early, or a counter reached its cutoff. */
  complete: boolean
  /** Takes a marking as a cluster has it, with its counters exact. */
  includes(marking: Marking): boolean
}

/** Every marking that a session can have once its minimums have been met, whatever operators and participants do. */
export function reachableMarkings(protocol: CompiledProtocol, maxStates = 100_000): Reachable {
  const { ignored, ceilings, cutoffs } = planCounters(protocol)
  const graph = new StateGraph(protocolModel(protocol, 'possible').net, new Budget({ states: maxStates }))
  const { stop } = explore(graph)
  const markings = Array.from({ length: graph.store.size }, (_, state) => graph.markingOf(state))
  const keys = new Set(markings.map(String))
  const asSearched = (tokens: number, place: number): number =>
    ignored.has(place) ? 0 : Math.min(tokens, ceilings.get(place) ?? Infinity)
  return {
    markings,
    complete: stop === undefined && [...cutoffs].every(([place, cutoff]) => (graph.mostTokens[place] ?? 0) < cutoff),
    includes: (marking) => keys.has(String(marking.map(asSearched))),
  }
}
