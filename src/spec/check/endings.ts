import { obstacleTo } from '../../petri/net.js'
import { terminalComponents } from '../../petri/search/terminal-components.js'
import type { ModelAction } from './model.js'
import type { Survey } from './survey.js'

const MOST_TRAPS = 5

/** Where a model can end up, never to leave. */
export interface Endings {
  /** How many endings are stuck without being final, and the nearest state of any. */
  deadlocks: number
  nearestDeadlock: number
  /** Whether some final state is stuck too. */
  stopsProperly: boolean
  /** Endings that run on without a final state, and without these actions. */
  traps: { state: number; lost: ModelAction[] }[]
  /** False if the work ran out. */
  complete: boolean
}

/**
 * A deadlock is a terminal component with no progress. That is one state, except where participants come and go:
 * they are assumed willing, so a state that one more of them would set going is not stuck.
 */
export function findEndings(survey: Survey): Endings {
  const { model, graph, exploration } = survey
  const final = model.final && graph.guards.wrap(model.final)
  const endings: Endings = { deadlocks: 0, nearestDeadlock: Infinity, stopsProperly: false, traps: [], complete: true }
  const live = model.actions.filter(({ start }) => survey.timesEnabled(start) > 0)
  const traps = new Map<string, Endings['traps'][number]>()

  /** More participants than the search followed might make a guard true. */
  const awaitsCutOffCounter = (): boolean =>
    model.actions.some(({ conditions }) => {
      const obstacle = obstacleTo(conditions, graph.store.marking)
      return obstacle?.kind === 'guard' && obstacle.guard.reads.some((place) => survey.cutOff.includes(place))
    }) || survey.cutOff.some((place) => model.final?.reads.includes(place))

  function judge(states: Int32Array): void {
    const offered = new Set<number>()
    let first = Infinity
    let hasFinal = false
    for (const state of states) {
      for (let at = graph.listEnabled(state) - 1; at >= 0; at--) offered.add(graph.enabled[at] ?? 0)
      hasFinal ||= final?.holds(graph.store.marking) ?? false
      first = Math.min(first, state)
    }
    const isStuck = ![...offered].some((transition) => model.steps[transition]?.isProgress)
    if (hasFinal) endings.stopsProperly ||= isStuck
    else if (survey.cutOff.length > 0 && awaitsCutOffCounter()) return
    else if (isStuck) {
      endings.deadlocks++
      endings.nearestDeadlock = Math.min(endings.nearestDeadlock, first)
    } else {
      const lost = live.filter(({ start }) => start !== undefined && !offered.has(start))
      const key = lost.map(({ start }) => start).join()
      const isNearer = first < (traps.get(key)?.state ?? (traps.size < MOST_TRAPS ? Infinity : 0))
      if (lost.length > 0 && isNearer) traps.set(key, { state: first, lost })
    }
  }

  const components = terminalComponents(graph, exploration)
  let next = components.next()
  const isOneComponent = next.done && next.value && exploration.stop === undefined
  for (; !next.done; next = components.next()) judge(next.value)
  const everProgresses = model.steps.some(({ isProgress }, step) => isProgress && survey.timesEnabled(step) > 0)
  if (isOneComponent && !everProgresses && !hasNothingToMove(survey)) {
    judge(Int32Array.from({ length: graph.store.size }, (_, state) => state))
  }
  return { ...endings, traps: [...traps.values()].sort((a, b) => a.state - b.state), complete: next.value }
}

/** A protocol of barriers or channels alone has no tokens to get stuck, though it offers nothing but self-loops. */
function hasNothingToMove(survey: Survey): boolean {
  const { source, final, steps, actions } = survey.model
  if (source === 'net' || final || steps.some(({ isProgress }) => isProgress)) return false
  return actions.length === 0 || actions.some(({ start }) => survey.timesEnabled(start) > 0)
}
