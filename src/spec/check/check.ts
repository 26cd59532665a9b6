import type { ActionKind } from '../../api/protocol.js'
import type { PlainNet } from '../../petri/plain-net.js'
import { SearchBudget, type SearchLimits, type Progress } from '../../petri/search/budget.js'
import type { CompiledProtocol } from '../compile.js'
import { DefinitionError } from '../definition-error.js'
import { findDeadlocks } from './deadlocks.js'
import { FindingWriter } from './findings.js'
import { type Model, netModel } from './model.js'
import { protocolModel } from './protocol-model.js'
import type { Finding, Report } from './report.js'
import { SearchResult } from './search-result.js'

// This file is the entry point of the model checker. It builds a model of a net or a protocol, explores the model's
// states, and reports deadlocks, broken invariants, unbounded places and dead actions.

export interface CheckOptions extends SearchLimits {
  /** The most steps that a reported trace shows. The middle of a longer trace is left out. */
  traceSteps?: number
  onProgress?: (progress: Progress) => void
}

const DEFAULT_TRACE_STEPS = 10_000

const MEANINGS: Record<ActionKind, string> = {
  conflicting: "another's action can disable it",
  triggered: "it can have to wait, and no other's action disables it",
  synchronized: 'it is in a together group',
  local: 'it is always allowed',
}

export function checkNet(net: PlainNet, options: CheckOptions): Report {
  return reportOn(new SearchResult(netModel(net), new SearchBudget(options, options.onProgress)), options)
}

/** Checks a protocol. Throws a DefinitionError if an action declares a `kind` that the search contradicts. */
export function checkProtocol(protocol: CompiledProtocol, options: CheckOptions): Report {
  const budget = new SearchBudget(options, options.onProgress)
  const assumed = protocolModel(protocol, 'assumed')
  const report = reportOn(checkClaims(new SearchResult(assumed, budget), protocol), options)
  if (report.findings.length > 0 || report.stopped === 'work' || protocol.invariants.length === 0) return report
  const possible = protocolModel(protocol, 'possible')
  if (possible.steps.length > assumed.steps.length)
    addWiderWarnings(report, new SearchResult(possible, budget), options)
  return report
}

/** Compares the `kind` that each action declares with the kinds that the search leaves possible. */
function checkClaims(search: SearchResult, { definition }: CompiledProtocol): SearchResult {
  for (const action of search.model.actions) {
    const claim = definition.actions?.[action.name]?.kind
    const kinds = search.possibleKinds(action)
    if (claim === undefined || kinds.includes(claim)) continue
    const truth = kinds.map((kind) => `${kind} (${MEANINGS[kind]})`).join(' or ')
    throw new DefinitionError(['actions', action.name, 'kind'], `the action is not ${claim} but ${truth}`)
  }
  return search
}

function writerFor(search: SearchResult, { traceSteps = DEFAULT_TRACE_STEPS }: CheckOptions): FindingWriter {
  return new FindingWriter(search, traceSteps)
}

function reportOn(search: SearchResult, options: CheckOptions): Report {
  const { model, graph, exploration } = search
  const analysis = findDeadlocks(search)
  const write = writerFor(search, options)
  const dead = search.complete ? model.actions.filter(({ start }) => search.timesEnabled(start) === 0) : []
  const findings: Finding[] = [
    ...(analysis.deadlocks > 0 ? [write.deadlock(analysis)] : []),
    ...[...search.violations].map(([invariant, state]) => write.violation(invariant, state)),
    ...write.unbounded(),
    ...dead.map((action) => write.dead(action)),
  ]
  const kinds = model.actions.map((action): [string, ActionKind | null] => {
    const [kind = null, ...others] = search.possibleKinds(action)
    return [action.name, others.length > 0 ? null : kind]
  })
  const stopped = exploration.stop ?? (!analysis.complete ? 'work' : search.complete ? null : 'cutoff')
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
    findings,
    warnings: analysis.traps.map((trap) => write.trap(trap)),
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

/**
 * Warns of invariants that break only in the `possible` world, where roles may empty and operators may roll back
 * grants. Such a case is not a finding, but an author who relies on the invariant should know of it.
 */
function addWiderWarnings(report: Report, search: SearchResult, options: CheckOptions): void {
  const write = writerFor(search, options)
  const circumstance = ' once a role falls below its min, or an operator overrides onAbort'
  for (const [invariant, state] of search.violations)
    report.warnings.push(write.violation(invariant, state, circumstance))
  if (report.complete && !search.complete) {
    report.notes.push('the states with a role below its min, or with onAbort overridden, were not all explored')
  }
}
