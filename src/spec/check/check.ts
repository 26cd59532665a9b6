import type { PlainNet } from '../../petri/plain-net.js'
import { Budget, type Limits, type Progress } from '../../petri/search/budget.js'
import type { ActionKind } from '../../wire/protocol.js'
import type { CompiledProtocol } from '../compile.js'
import { Problem } from '../problem.js'
import { findEndings } from './endings.js'
import { FindingWriter } from './findings.js'
import { type Model, netModel } from './model.js'
import { protocolModel } from './protocol-model.js'
import type { Finding, Report } from './report.js'
import { Survey } from './survey.js'

// This file is the entry point of the model checker. It builds a model of a net or a protocol, explores the model's
// states, and reports deadlocks, broken invariants, unbounded places and dead actions.

export interface CheckOptions extends Limits {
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
  return reportOn(new Survey(netModel(net), new Budget(options, options.onProgress)), options)
}

/** Checks a protocol. Throws a DefinitionError if an action declares a `kind` that the search contradicts. */
export function checkProtocol(protocol: CompiledProtocol, options: CheckOptions): Report {
  const budget = new Budget(options, options.onProgress)
  const assumed = protocolModel(protocol, 'assumed')
  const report = reportOn(checkClaims(new Survey(assumed, budget), protocol), options)
  if (report.findings.length > 0 || report.stopped === 'work' || protocol.invariants.length === 0) return report
  const possible = protocolModel(protocol, 'possible')
  if (possible.steps.length > assumed.steps.length) addWiderWarnings(report, new Survey(possible, budget), options)
  return report
}

/** Compares the `kind` that each action declares with the kinds that the search leaves possible. */
function checkClaims(survey: Survey, { definition }: CompiledProtocol): Survey {
  for (const action of survey.model.actions) {
    const claim = definition.actions?.[action.name]?.kind
    const kinds = survey.possibleKinds(action)
    if (claim === undefined || kinds.includes(claim)) continue
    const truth = kinds.map((kind) => `${kind} (${MEANINGS[kind]})`).join(' or ')
    throw new Problem(['actions', action.name, 'kind'], `the action is not ${claim} but ${truth}`)
  }
  return survey
}

function writerFor(survey: Survey, { traceSteps = DEFAULT_TRACE_STEPS }: CheckOptions): FindingWriter {
  return new FindingWriter(survey, traceSteps)
}

function reportOn(survey: Survey, options: CheckOptions): Report {
  const { model, graph, exploration } = survey
  const endings = findEndings(survey)
  const write = writerFor(survey, options)
  const dead = survey.complete ? model.actions.filter(({ start }) => survey.timesEnabled(start) === 0) : []
  const findings: Finding[] = [
    ...(endings.deadlocks > 0 ? [write.deadlock(endings)] : []),
    ...[...survey.breaches].map(([invariant, state]) => write.breach(invariant, state)),
    ...write.unbounded(),
    ...dead.map((action) => write.dead(action)),
  ]
  const kinds = model.actions.map((action): [string, ActionKind | null] => {
    const [kind = null, ...others] = survey.possibleKinds(action)
    return [action.name, others.length > 0 ? null : kind]
  })
  const stopped = exploration.stop ?? (!endings.complete ? 'work' : survey.complete ? null : 'cutoff')
  return {
    name: model.name,
    source: model.source,
    places: model.declared,
    transitions: model.actions.length,
    states: graph.store.size,
    edges: model.steps.reduce((sum, { event }, at) => sum + (event === 'probe' ? 0 : survey.timesEnabled(at)), 0),
    maxTokens: graph.mostTokens.slice(0, model.declared).reduce((a, b) => Math.max(a, b), 0),
    deadlock: endings.deadlocks > 0 || (model.source === 'net' && endings.stopsProperly),
    bounded: stopped === 'unbounded' ? false : survey.complete ? true : null,
    complete: stopped === null,
    stopped,
    findings,
    warnings: endings.traps.map((trap) => write.trap(trap)),
    kinds: Object.fromEntries(kinds),
    notes: notesOn(model, survey),
  }
}

function notesOn({ net, cutoffs }: Model, { graph, cutOff }: Survey): string[] {
  const reached = [...(net.ceilings ?? [])].filter(([place, ceiling]) => graph.mostTokens[place] === ceiling)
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
function addWiderWarnings(report: Report, survey: Survey, options: CheckOptions): void {
  const write = writerFor(survey, options)
  const circumstance = ' once a role falls below its min, or an operator overrides onAbort'
  for (const [invariant, state] of survey.breaches) report.warnings.push(write.breach(invariant, state, circumstance))
  if (report.complete && !survey.complete) {
    report.notes.push('the states with a role below its min, or with onAbort overridden, were not all explored')
  }
}
