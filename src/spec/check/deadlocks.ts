import { obstacleTo } from '../../petri/net.js'
import { terminalComponents } from '../../petri/search/terminal-components.js'
import type { ModelAction } from './model.js'
import type { SearchResult } from './search-result.js'

const MAX_TRAPS = 5

/**
 * What the terminal components of a model show. A terminal component is a set of states that the model can enter and
 * never leave.
 */
export interface DeadlockAnalysis {
  /** The number of components that are stuck without a final state, and the nearest state of any such component. */
  deadlocks: number
  nearestDeadlock: number
  /** Whether some component that has a final state is stuck, which is a proper way to stop. */
  stopsProperly: boolean
  /** The components that keep running without a final state, and in which the `lost` actions can never start again. */
  traps: { state: number; lost: ModelAction[] }[]
  /** False if the analysis reached the work limit before it had found every component. */
  complete: boolean
}

/**
 * Classifies the terminal components. A deadlock is a component that has no final state and no step that makes
 * progress. It is a single state, except where participants can enrol and leave. Participants are assumed to be willing
 * to enrol, so a state is not stuck if one more participant would let it go on.
 */
export function findDeadlocks(search: SearchResult): DeadlockAnalysis {
  const { model, graph, exploration } = search
  const final = model.final && graph.guards.wrap(model.final)
  const analysis: DeadlockAnalysis = {
    deadlocks: 0,
    nearestDeadlock: Infinity,
    stopsProperly: false,
    traps: [],
    complete: true,
  }
  const live = model.actions.filter(({ start }) => search.timesEnabled(start) > 0)
  const traps = new Map<string, DeadlockAnalysis['traps'][number]>()

  /**
   * Whether the loaded state may be stuck only because of a cutoff: a higher count might make a guard or `final` true.
   */
  const awaitsCutOffCounter = (): boolean =>
    model.actions.some(({ conditions }) => {
      const obstacle = obstacleTo(conditions, graph.store.marking)
      return obstacle?.kind === 'guard' && obstacle.guard.reads.some((place) => search.cutOff.includes(place))
    }) || search.cutOff.some((place) => model.final?.reads.includes(place))

  function classify(states: Int32Array): void {
    const offered = new Set<number>()
    let first = Infinity
    let hasFinal = false
    for (const state of states) {
      for (let at = graph.listEnabled(state) - 1; at >= 0; at--) offered.add(graph.enabled[at] ?? 0)
      hasFinal ||= final?.holds(graph.store.marking) ?? false
      first = Math.min(first, state)
    }
    const isStuck = ![...offered].some((transition) => model.steps[transition]?.isProgress)
    if (hasFinal) analysis.stopsProperly ||= isStuck
    else if (search.cutOff.length > 0 && awaitsCutOffCounter()) return
    else if (isStuck) {
      analysis.deadlocks++
      analysis.nearestDeadlock = Math.min(analysis.nearestDeadlock, first)
    } else {
      const lost = live.filter(({ start }) => start !== undefined && !offered.has(start))
      const key = lost.map(({ start }) => start).join()
      const isNearer = first < (traps.get(key)?.state ?? (traps.size < MAX_TRAPS ? Infinity : 0))
      if (lost.length > 0 && isNearer) traps.set(key, { state: first, lost })
    }
  }

  const components = terminalComponents(graph, exploration)
  let next = components.next()
  const isOneComponent = next.done && next.value && exploration.stop === undefined
  for (; !next.done; next = components.next()) classify(next.value)
  // `terminalComponents` does not yield the component of the initial state, so that component is classified here.
  const everProgresses = model.steps.some(({ isProgress }, step) => isProgress && search.timesEnabled(step) > 0)
  if (isOneComponent && !everProgresses && !hasNothingToMove(search)) {
    classify(Int32Array.from({ length: graph.store.size }, (_, state) => state))
  }
  return { ...analysis, traps: [...traps.values()].sort((a, b) => a.state - b.state), complete: next.value }
}

/**
 * Whether the protocol moves no tokens at all, as when it has only barriers or channels. Such a protocol makes no
 * progress in the model, but it is not deadlocked.
 */
function hasNothingToMove(search: SearchResult): boolean {
  const { source, final, steps, actions } = search.model
  if (source === 'net' || final || steps.some(({ isProgress }) => isProgress)) return false
  return actions.length === 0 || actions.some(({ start }) => search.timesEnabled(start) > 0)
}
