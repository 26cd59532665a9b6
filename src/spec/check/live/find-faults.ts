// Looks for the deadlocks and broken invariants that a running session can reach from its present marking.
import { fire, type Guard, type Marking, tokensIn } from '../../../petri/net.js'
import { SearchBudget, type SearchLimits } from '../../../petri/search/budget.js'
import { terminalComponents } from '../../../petri/search/terminal-components.js'
import { findDeadlocks } from '../deadlocks.js'
import { FindingWriter } from '../findings.js'
import type { Model, ModelStep } from '../model.js'
import { Analysis } from '../proof/analysis.js'
import { linearModelOfProtocol } from '../proof/linear-model.js'
import { exactProtocolModel, protocolModel } from '../protocol-model.js'
import { claimsOf, type Finding, NO_DEADLOCK } from '../report.js'
import { pathTo } from '../search-report.js'
import { SearchResult } from '../search-result.js'
import { liveModel, withoutNegativeCounts } from './live-model.js'
import type { CompiledSession } from './live-session.js'
import { properStop } from './pauses.js'

/** The bounds are smaller than those for a new session, because a program may change a limit every few seconds. */
const SEARCH: SearchLimits = { states: 20_000, bytes: 16 * 2 ** 20, work: 10_000_000 }
const SHORT_SEARCH: SearchLimits = { states: 2000, bytes: 2 ** 20, work: 1_000_000 }
const PROOF_WORK = 20_000_000
const TRACE_STEPS = 12
const ONCE_SETTLED = ' once the present grants have finished'

export interface Faults {
  /** The finding for each broken claim, by the claim's name. */
  found: Map<string, Finding>
  /** The claims that were neither proved nor broken within the bounds. */
  undecided: string[]
}

const isStart = ({ event }: ModelStep): boolean => event === 'start' || event === 'fire'
const isEnding = (step: ModelStep): boolean => step.isProgress && !isStart(step)

/** `before` is the session before the change that is being checked, or the session itself if there is no change. */
export function findFaults(session: CompiledSession, before: CompiledSession): Faults {
  return new LiveCheck(session, before).run()
}

class LiveCheck {
  private readonly found = new Map<string, Finding>()
  private readonly model: Model
  private readonly write: FindingWriter
  private readonly claims: string[]
  /** The places that start below zero. No invariant is expected to hold until they have made up their shortfall. */
  private readonly overdrawn: number[]
  /** The invariants that are false at first, or that the present grants make false merely by ending. */
  private readonly recovering: Set<string>

  constructor(
    private readonly session: CompiledSession,
    before: CompiledSession,
  ) {
    const base = protocolModel(session.compiled, 'assumed')
    const model = (this.model = { ...liveModel(session, base), final: properStop(session, before) })
    this.write = new FindingWriter(model, TRACE_STEPS)
    // A protocol that moves no tokens, such as a barrier, has no deadlock to look for.
    const canDeadlock = base.final !== undefined || base.steps.some(({ isProgress }) => isProgress)
    this.claims = claimsOf(model).filter((claim) => canDeadlock || claim !== NO_DEADLOCK)
    this.overdrawn = model.net.initial.flatMap((tokens, place) => (tokens < 0 ? place : []))
    this.recovering = this.findRecovering()
  }

  /** A short search settles a small session, and a proof most large ones. Only the rest needs the longer search. */
  run(): Faults {
    const { found, claims } = this
    if (this.search(SHORT_SEARCH)) return { found, undecided: [] }
    const proved = this.analyse()
    const open = (): string[] => claims.filter((claim) => !found.has(claim) && !proved.includes(claim))
    return { found, undecided: open().length === 0 || this.search(SEARCH) ? [] : open() }
  }

  private isOverdrawn(marking: Marking): boolean {
    return this.overdrawn.some((place) => tokensIn(marking, place) < 0)
  }

  private findRecovering(): Set<string> {
    const { model } = this
    if (model.invariants.length === 0) return new Set()
    const steps = model.steps.filter(isEnding)
    const transitions = model.net.transitions.filter((_, at) => model.steps[at] && isEnding(model.steps[at]))
    const endings = withoutNegativeCounts({ ...model, steps, actions: [], net: { ...model.net, transitions } })
    const { violations } = new SearchResult(endings, new SearchBudget(SHORT_SEARCH))
    const settled = settle(model)
    return new Set([
      ...violations.keys(),
      ...model.invariants.filter((one) => !one.holds(settled)).map((one) => one.text),
    ])
  }

  /** Returns whether the search has seen every state. */
  private search(limits: SearchLimits): boolean {
    const { model, found, write, overdrawn } = this
    const excused = model.invariants.map((invariant): Guard => ({
      text: invariant.text,
      reads: [...invariant.reads, ...overdrawn],
      holds: (marking) => this.isOverdrawn(marking) || invariant.holds(marking),
    }))
    const shifted = withoutNegativeCounts({ ...model, invariants: excused })
    const search = new SearchResult(shifted, new SearchBudget(limits))
    const { deadlocks, nearestDeadlock, complete } = findDeadlocks(search)
    if (deadlocks > 0 && this.claims.includes(NO_DEADLOCK))
      found.set(NO_DEADLOCK, write.deadlock(pathTo(search, nearestDeadlock)))
    let isComplete = search.complete && complete
    for (const invariant of shifted.invariants) {
      const { text } = invariant
      const state = search.violations.get(text)
      if (state === undefined) continue
      const path = this.recovering.has(text) ? this.findRelapse(search, invariant) : pathTo(search, state)
      if (path) found.set(text, write.violation(text, path))
      else isComplete &&= search.graph.budget.allows(1, 'states', 0, 0)
    }
    return isComplete
  }

  /**
   * An invariant that is recovering may be false for a while. It is broken if it can be false in a set of states that
   * the session never leaves, or if it has become true and a new start makes it false again.
   */
  private findRelapse(search: SearchResult, original: Guard): number[] | undefined {
    const { graph, exploration } = search
    const invariant = graph.guards.wrap(original)
    const isFalseIn = (state: number): boolean => !invariant.holds(graph.store.load(state))
    const components = terminalComponents(graph, exploration)
    let next = components.next()
    // `terminalComponents` yields nothing if all states form one component.
    if (next.done && next.value && search.complete) return pathTo(search, search.violations.get(original.text) ?? 0)
    for (; !next.done; next = components.next()) {
      const state = next.value.toSorted().find(isFalseIn)
      if (state !== undefined) return pathTo(search, state)
    }
    const { initial } = this.model.net
    for (let state = 0; state < exploration.expanded && graph.budget.allows(1, 'states', 0, 0); state++) {
      const marking = graph.store.load(state)
      const isOverdrawn = this.overdrawn.some((place) => tokensIn(marking, place) + tokensIn(initial, place) < 0)
      if (isOverdrawn || isFalseIn(state)) continue
      const starts = [...graph.enabled.subarray(0, graph.listEnabled(state))].filter(
        (at) => this.model.steps[at] && isStart(this.model.steps[at]),
      )
      const targets = starts.map((start) => graph.follow(start))
      const start = starts[targets.findIndex(isFalseIn)]
      if (start !== undefined) return [...pathTo(search, state), start]
    }
    return undefined
  }

  /**
   * Turns to proofs and walks, and returns the claims that are proved. These methods cannot excuse a state, so while
   * the session is recovering they start from the marking after its grants have finished, and only their findings count.
   */
  private analyse(): string[] {
    const { session, found } = this
    const isRecovering = this.recovering.size + this.overdrawn.length > 0
    const exact = { ...liveModel(session, exactProtocolModel(session.compiled, 'assumed')), final: this.model.final }
    const initial = isRecovering ? settle(exact) : exact.net.initial
    const model = { ...exact, net: { ...exact.net, initial } }
    const write = new FindingWriter(model, TRACE_STEPS)
    const circumstance = isRecovering ? ONCE_SETTLED : ''
    const fresh = protocolModel(session.compiled, 'assumed').net.initial
    const excused = model.invariants.filter((one) => this.isOverdrawn(initial) || !one.holds(initial))
    // An invariant that would be false even in a new session does not recover by waiting.
    for (const one of excused) {
      if (!found.has(one.text) && !one.holds(initial) && !one.holds(fresh))
        found.set(one.text, write.violation(one.text, [], circumstance))
    }
    const skipped = [
      ...found.keys(),
      ...excused.map(({ text }) => text),
      ...(this.claims.includes(NO_DEADLOCK) ? [] : [NO_DEADLOCK]),
    ]
    const linear = linearModelOfProtocol(session.compiled, 'assumed', [], model)
    const { finder, proved } = new Analysis(linear, this.model, {
      work: PROOF_WORK,
      states: SHORT_SEARCH.states,
      skipped,
    })
    for (const [claim, path] of finder.paths) {
      if (skipped.includes(claim)) continue
      const finding = claim === NO_DEADLOCK ? write.deadlock(path) : write.violation(claim, path)
      found.set(claim, { ...finding, message: finding.message + circumstance })
    }
    return isRecovering ? [] : proved
  }
}

/** Returns the marking that a model has once all its grants have finished and all its delayed tokens have come back. */
function settle({ net, steps }: Model): Marking {
  const marking = [...net.initial]
  for (const event of ['finish', 'return']) {
    net.transitions.forEach((transition, at) => {
      if (steps[at]?.event !== event) return
      fire(transition, marking, Math.min(...transition.atLeast.map(({ place }) => tokensIn(marking, place))))
    })
  }
  return marking
}
