// Turns a search into a report.
import type { ActionKind } from '../../api/protocol.js'
import { findDeadlocks } from './deadlocks.js'
import { FindingWriter } from './findings.js'
import type { Model } from './model.js'
import { claimsOf, type Finding, NO_DEADLOCK, type Report } from './report.js'
import type { SearchResult } from './search-result.js'

/** Returns the transitions of a shortest path to a state. */
export function pathTo({ graph }: SearchResult, state: number): number[] {
  return graph.pathTo(state).map((target) => graph.transitionTo(target))
}

export function reportOn(search: SearchResult, traceSteps: number): Report {
  const { model, graph, exploration } = search
  const analysis = findDeadlocks(search)
  const write = new FindingWriter(model, traceSteps)
  const dead = search.complete ? model.actions.filter(({ start }) => search.timesEnabled(start) === 0) : []
  const pumps = exploration.pumps.map(({ from, to, places }) => {
    const path = pathTo(search, from)
    return { path, repeat: pathTo(search, to).slice(path.length), places }
  })
  const findings: Finding[] = [
    ...(analysis.deadlocks > 0 ? [write.deadlock(pathTo(search, analysis.nearestDeadlock), analysis.deadlocks)] : []),
    ...[...search.violations].map(([invariant, state]) => write.violation(invariant, pathTo(search, state))),
    ...write.unbounded(pumps),
    ...dead.map((action) => write.dead(action, graph.maxTokens)),
  ]
  const kinds = model.actions.map((action): [string, ActionKind | null] => {
    const [kind = null, ...others] = search.possibleKinds(action)
    return [action.name, others.length > 0 ? null : kind]
  })
  const stopped = exploration.stop ?? (!analysis.complete ? 'work' : search.complete ? null : 'cutoff')
  const unbroken = claimsOf(model).filter((claim) =>
    claim === NO_DEADLOCK ? analysis.deadlocks === 0 : !search.violations.has(claim),
  )
  return {
    name: model.name,
    source: model.source,
    places: model.declared,
    transitions: model.actions.length,
    states: graph.store.size,
    edges: model.steps.reduce((sum, { event }, at) => sum + (event === 'probe' ? 0 : search.timesEnabled(at)), 0),
    maxTokens: graph.maxTokens.slice(0, model.declared).reduce((a, b) => Math.max(a, b), 0),
    deadlock: analysis.deadlocks > 0 || (model.source === 'net' && analysis.stopsProperly),
    bounded: stopped === 'unbounded' ? false : search.complete ? true : null,
    complete: stopped === null,
    stopped,
    proved: stopped === null ? unbroken : [],
    undecided: stopped === null ? [] : unbroken,
    findings,
    warnings: analysis.traps.map(({ state, lost }) => write.trap(pathTo(search, state), lost)),
    kinds: Object.fromEntries(kinds),
    notes: notesOn(model, search),
  }
}

function notesOn({ net, cutoffs }: Model, { graph, cutOff }: SearchResult): string[] {
  const reached = [...(net.ceilings ?? [])].filter(([place, ceiling]) => graph.maxTokens[place] === ceiling)
  return [
    ...reached.map(([place, ceiling]) => `${net.places[place]} = ${ceiling} stands for ${ceiling} or more`),
    ...cutOff.map(
      (place) =>
        `${net.places[place]} has no limit and was followed only up to ${cutoffs.get(place)}; ` +
        'give it one with max or a guard, or compare it with constants only',
    ),
  ]
}
