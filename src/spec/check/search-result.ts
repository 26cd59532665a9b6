import type { ActionKind } from '../../api/protocol.js'
import type { SearchBudget } from '../../petri/search/budget.js'
import { ConflictDetector } from '../../petri/search/conflicts.js'
import { type Exploration, explore } from '../../petri/search/explore.js'
import { StateGraph } from '../../petri/search/state-graph.js'
import type { Model, ModelAction } from './model.js'

/**
 * Explores a model when it is constructed, and holds what the search found: its states, broken invariants and
 * conflicts.
 */
export class SearchResult {
  readonly graph: StateGraph
  readonly exploration: Exploration
  /** The first state that breaks each invariant, by the invariant's text. */
  readonly violations = new Map<string, number>()
  /** The counters that reached their cutoff, so that the states beyond the cutoff were left out. */
  readonly cutOff: number[]
  readonly complete: boolean
  private readonly conflicts: ConflictDetector

  constructor(
    readonly model: Model,
    budget: SearchBudget,
  ) {
    const { steps, actions, cutoffs } = model
    const graph = (this.graph = new StateGraph(model.net, budget))
    const areRivals = (victim: number, other: number): boolean =>
      steps[victim]?.actor === undefined || steps[victim].actor !== steps[other]?.actor
    const probes = actions.flatMap(({ probe }) => probe ?? [])
    this.conflicts = new ConflictDetector(graph, probes, areRivals)
    const unbroken = new Set(model.invariants.map((invariant) => graph.guards.wrap(invariant)))
    this.exploration = explore(graph, (state, enabledCount) => {
      this.conflicts.visit(state, enabledCount)
      if (unbroken.size === 0) return
      for (const invariant of unbroken) {
        if (invariant.holds(graph.store.marking)) continue
        this.violations.set(invariant.text, state)
        unbroken.delete(invariant)
      }
    })
    this.cutOff = [...cutoffs].filter(([place, at]) => (graph.maxTokens[place] ?? 0) >= at).map(([place]) => place)
    this.complete = this.exploration.stop === undefined && this.cutOff.length === 0
  }

  timesEnabled(transition: number | undefined): number {
    return transition === undefined ? 0 : (this.exploration.timesEnabled[transition] ?? 0)
  }

  /** Returns the kinds of action that fit what the search saw. After a complete search there is exactly one. */
  possibleKinds({ synchronized, probe, conditions }: ModelAction): ActionKind[] {
    if (synchronized || probe === undefined) return ['synchronized']
    if (conditions.atLeast.length === 0 && conditions.below.length === 0 && !conditions.guard) return ['local']
    if (this.conflicts.disabled.has(probe)) return ['conflicting']
    const waits = this.timesEnabled(probe) < this.exploration.visited
    if (this.complete) return [waits ? 'triggered' : 'local']
    const kinds: ActionKind[] = waits ? ['triggered'] : ['triggered', 'local']
    return this.conflicts.isThreatened(probe) ? ['conflicting', ...kinds] : kinds
  }
}
