import { SearchBudget } from '#src/petri/search/budget.js'
import { explore } from '#src/petri/search/explore.js'
import { StateGraph } from '#src/petri/search/state-graph.js'
import { planCounters } from '#src/spec/check/counters.js'
import { protocolModel } from '#src/spec/check/protocol-model.js'

/** Every marking that a session can have once its minimums have been met, whatever operators and participants do. */
export function reachableMarkings(protocol, maxStates = 100_000) {
  const { ignored, ceilings, cutoffs } = planCounters(protocol)
  const graph = new StateGraph(protocolModel(protocol, 'possible').net, new SearchBudget({ states: maxStates }))
  const { stop } = explore(graph)
  const markings = Array.from({ length: graph.store.size }, (_, state) => graph.markingOf(state))
  const keys = new Set(markings.map(String))
  const asSearched = (tokens, place) => (ignored.has(place) ? 0 : Math.min(tokens, ceilings.get(place) ?? Infinity))
  return {
    markings,
    // False if the search stopped early, or a counter reached its cutoff.
    complete: stop === undefined && [...cutoffs].every(([place, cutoff]) => (graph.maxTokens[place] ?? 0) < cutoff),
    // Takes a marking as a cluster has it, with its counters exact.
    includes: (marking) => keys.has(String(marking.map(asSearched))),
  }
}
