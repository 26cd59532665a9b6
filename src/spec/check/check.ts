// The entry point of the checker. It searches the states of a net or a protocol for deadlocks, broken invariants,
// unbounded places and dead actions. If there are too many states, it turns to proofs and random walks.
import type { ActionKind } from '../../api/protocol.js'
import type { PlainNet } from '../../petri/plain-net.js'
import { SearchBudget, type SearchLimits, type Progress } from '../../petri/search/budget.js'
import type { CompiledProtocol } from '../compile.js'
import { DefinitionError } from '../definition-error.js'
import { FindingWriter, listed } from './findings.js'
import { type Model, netModel } from './model.js'
import { Analysis } from './proof/analysis.js'
import { type LinearModel, linearModelOfNet, linearModelOfProtocol } from './proof/linear-model.js'
import { protocolModel } from './protocol-model.js'
import { claimsOf, NO_DEADLOCK, type Report } from './report.js'
import { pathTo, reportOn } from './search-report.js'
import { SearchResult } from './search-result.js'

export interface CheckOptions extends SearchLimits {
  /** The most work for proofs and walks. Without it, the check only searches. */
  proofWork?: number
  /** The most work for a search that goes on after every claim has been decided, mainly to count the states. */
  countingWork?: number
  /** Whether to accept any `kind` that an action declares, which need not hold for other values of the params. */
  ignoresKinds?: boolean
  /** The most steps that a reported trace shows. The middle of a longer trace is left out. */
  traceSteps?: number
  onProgress?: (progress: Progress) => void
}

/** What is checked. The linear model is built only if a search is not enough. */
interface Subject {
  model: Model
  linearize: () => LinearModel
  onSearch?: (search: SearchResult) => void
}

const DEFAULT_TRACE_STEPS = 10_000
/** The limits of the search that comes before any proof. It finds shortest traces, and settles most nets. */
const FIRST_SEARCH = { states: 100_000, work: 150_000_000 }

const MEANINGS: Record<ActionKind, string> = {
  conflicting: "another's action can disable it",
  triggered: "it can have to wait, and no other's action disables it",
  synchronized: 'it is in a together group',
  local: 'it is always allowed',
}

export function checkNet(net: PlainNet, options: CheckOptions): Report {
  const report = check({ model: netModel(net), linearize: () => linearModelOfNet(net) }, options)
  // A net that can stop in a final marking has no finding, but does count as having a deadlock.
  return report.deadlock ? { ...report, proved: [] } : report
}

/** Checks a protocol. Throws a DefinitionError if an action declares a `kind` that the search contradicts. */
export function checkProtocol(protocol: CompiledProtocol, options: CheckOptions): Report {
  const model = protocolModel(protocol, 'assumed')
  const linearize = (): LinearModel => linearModelOfProtocol(protocol, 'assumed')
  const onSearch = options.ignoresKinds ? undefined : (search: SearchResult) => checkKinds(search, protocol)
  const report = check({ model, linearize, onSearch }, options)
  const isUnfinished = report.stopped === 'work' && report.undecided.length > 0
  if (report.findings.length > 0 || isUnfinished || protocol.invariants.length === 0) return report
  const possible = protocolModel(protocol, 'possible')
  if (possible.steps.length > model.steps.length)
    addWiderWarnings(report, { model: possible, linearize: () => linearModelOfProtocol(protocol, 'possible') }, options)
  return report
}

function searchWithin(
  limits: Partial<SearchLimits>,
  { model, onSearch }: Subject,
  options: CheckOptions,
): SearchResult {
  const states = Math.min(options.states, limits.states ?? Infinity)
  const work = Math.min(options.work ?? Infinity, limits.work ?? Infinity)
  const search = new SearchResult(model, new SearchBudget({ ...options, states, work }, options.onProgress))
  onSearch?.(search)
  return search
}

function check(subject: Subject, options: CheckOptions): Report {
  const { proofWork, countingWork, states, work = Infinity, traceSteps = DEFAULT_TRACE_STEPS } = options
  const search = searchWithin(proofWork === undefined ? {} : FIRST_SEARCH, subject, options)
  const first = reportOn(search, traceSteps)
  if (proofWork === undefined || first.complete || first.stopped === 'unbounded') return first
  const skipped = claimsOf(subject.model).filter((claim) => !first.undecided.includes(claim))
  const analysis = new Analysis(subject.linearize(), subject.model, { work: proofWork, states, skipped })
  const complete = completerOf(analysis, search, traceSteps)
  const { report, isConclusive } = complete(first)
  const canGoFurther =
    first.stopped === 'states' ? states > FIRST_SEARCH.states : first.stopped === 'work' && work > FIRST_SEARCH.work
  if (!canGoFurther || (isConclusive && analysis.isLarge)) return report
  const longer = searchWithin(report.undecided.length === 0 ? { work: countingWork } : {}, subject, options)
  const second = reportOn(longer, traceSteps)
  return second.complete ? second : complete(second, longer).report
}

/**
 * Returns a function that adds what the analysis knows to the report of an incomplete search. The result is conclusive
 * if a longer search could not change the verdict.
 */
function completerOf(analysis: Analysis, first: SearchResult, traceSteps: number) {
  const { finder, proved, linear } = analysis
  const write = new FindingWriter(linear.model, traceSteps)
  const isBounded = analysis.provesBounded()
  const isUnseen = (search: SearchResult, start: number | undefined): boolean => search.timesEnabled(start) === 0
  const hasFault = finder.paths.size > 0 || first.violations.size > 0
  const unseen = first.model.actions.filter(({ start }) => isUnseen(first, start))
  const actions = hasFault ? { dead: [], undecided: [] } : analysis.examine(unseen)
  return (searched: Report, search = first): { report: Report; isConclusive: boolean } => {
    const faults = [...finder.paths].filter(([claim]) => searched.undecided.includes(claim))
    const findings = [
      ...faults.map(([claim, path]) => (claim === NO_DEADLOCK ? write.deadlock(path) : write.violation(claim, path))),
      ...searched.findings,
      ...actions.dead.map((action) => write.dead(action)),
    ]
    const undecided = searched.undecided.filter((claim) => !proved.includes(claim) && !finder.paths.has(claim))
    const doubtful = actions.undecided.filter(({ start }) => isUnseen(search, start)).map(({ name }) => name)
    const bounded = searched.bounded ?? (isBounded || null)
    const doubts = [
      ...(doubtful.length > 0 ? [`it is not known whether ${listed(doubtful)} can ever start`] : []),
      ...(bounded === null ? ['it is not known whether the number of tokens has a limit'] : []),
    ]
    const deadlock =
      searched.deadlock || finder.paths.has(NO_DEADLOCK) || (searched.source === 'net' && finder.stopsProperly)
    const isProved = findings.length === 0 && undecided.length === 0
    const notes = isProved ? doubts : searched.notes
    return {
      report: { ...searched, deadlock, bounded, proved, undecided, findings, notes },
      isConclusive: undecided.length === 0 && (findings.length > 0 || doubts.length === 0),
    }
  }
}

/** Compares the `kind` that each action declares with the kinds that the search leaves possible. */
function checkKinds(search: SearchResult, { definition }: CompiledProtocol): void {
  for (const action of search.model.actions) {
    const claim = definition.actions?.[action.name]?.kind
    const kinds = search.possibleKinds(action)
    if (claim === undefined || kinds.includes(claim)) continue
    const truth = kinds.map((kind) => `${kind} (${MEANINGS[kind]})`).join(' or ')
    throw new DefinitionError(['actions', action.name, 'kind'], `the action is not ${claim} but ${truth}`)
  }
}

/**
 * Warns of invariants that break only in the `possible` world, where roles may empty and operators may roll back
 * grants. Such a case is not a finding, but an author who relies on the invariant should know of it.
 */
function addWiderWarnings(report: Report, subject: Subject, options: CheckOptions): void {
  const { proofWork, states, traceSteps = DEFAULT_TRACE_STEPS } = options
  const search = searchWithin(proofWork === undefined || report.complete ? {} : FIRST_SEARCH, subject, options)
  const warn = (model: Model, invariant: string, path: number[]): void => {
    const circumstance = ' once a role falls below its min, or an operator overrides onAbort'
    report.warnings.push(new FindingWriter(model, traceSteps).violation(invariant, path, circumstance))
  }
  for (const [invariant, state] of search.violations) warn(subject.model, invariant, pathTo(search, state))
  if (search.complete || report.undecided.length > 0) return
  let open = report.proved.filter((claim) => claim !== NO_DEADLOCK && !search.violations.has(claim))
  if (proofWork !== undefined) {
    const skipped = [NO_DEADLOCK, ...search.violations.keys()]
    const { finder, proved, linear } = new Analysis(subject.linearize(), subject.model, {
      work: proofWork,
      states,
      skipped,
    })
    for (const [claim, path] of finder.paths) if (open.includes(claim)) warn(linear.model, claim, path)
    open = open.filter((claim) => !proved.includes(claim) && !finder.paths.has(claim))
  }
  if (open.length > 0)
    report.notes.push('the states with a role below its min, or with onAbort overridden, were not all explored')
}
