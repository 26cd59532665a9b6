import { getOrAdd } from '../../base/collections.js'
import { fire, type Transition } from '../net.js'
import type { StateGraph } from './state-graph.js'

/**
 * Finds conflicts during a search. A watched transition has a conflict if, in some visited state, it is enabled and the
 * firing of a rival transition disables it.
 */
export class ConflictDetector {
  /** The watched transitions for which a conflict has been found. */
  readonly disabled = new Set<number>()
  /**
   * For each watched transition, the transitions that could disable it, in one list for each place that it tests. The
   * entry is cleared once a conflict has been found.
   */
  private readonly threats: (number[][] | undefined)[]
  /** For each transition, the latest visited state in which it was enabled. */
  private readonly enabledIn: Int32Array
  /** The number of watched transitions for which a conflict is still possible but has not been found. */
  private open = 0

  constructor(
    private readonly graph: StateGraph,
    watched: number[],
    private readonly areRivals: (victim: number, other: number) => boolean,
  ) {
    const { transitions } = graph.net
    const lowering = new Map<number, number[]>()
    const raising = new Map<number, number[]>()
    transitions.forEach(({ effect }, transition) => {
      for (const { place, weight } of effect)
        getOrAdd(weight < 0 ? lowering : raising, place, () => []).push(transition)
    })
    const threatsTo = ({ atLeast, below, guard }: Transition): number[][] => [
      ...atLeast.map(({ place }) => lowering.get(place) ?? []),
      ...below.map(({ place }) => raising.get(place) ?? []),
      ...[...new Set(guard?.reads)].flatMap((place) => [lowering.get(place) ?? [], raising.get(place) ?? []]),
    ]
    const isWatched = new Set(watched)
    this.threats = transitions.map((transition, victim) => {
      if (!isWatched.has(victim)) return undefined
      const lists = threatsTo(transition).filter((others) => others.some((other) => areRivals(victim, other)))
      if (lists.length === 0) return undefined
      this.open++
      return lists
    })
    this.enabledIn = new Int32Array(transitions.length).fill(-1)
  }

  /** Whether the arcs leave it possible that a state which has not been visited shows a conflict for the transition. */
  isThreatened(transition: number): boolean {
    return this.threats[transition] !== undefined
  }

  visit(state: number, enabledCount: number): void {
    if (this.open === 0) return
    const { enabled } = this.graph
    for (let at = 0; at < enabledCount; at++) this.enabledIn[enabled[at] ?? 0] = state
    for (let at = 0; at < enabledCount; at++) {
      const victim = enabled[at] ?? 0
      if (!this.threats[victim]?.some((others) => this.anyDisables(others, victim, state))) continue
      this.disabled.add(victim)
      this.threats[victim] = undefined
      this.open--
    }
  }

  private anyDisables(others: number[], victim: number, state: number): boolean {
    const { net, store, budget } = this.graph
    const tested = (net.transitions[victim]?.atLeast.length ?? 0) + (net.transitions[victim]?.below.length ?? 0)
    budget.work += others.length
    for (const other of others) {
      const rival = net.transitions[other]
      if (this.enabledIn[other] !== state || !rival || !this.areRivals(victim, other)) continue
      // A single state can have millions of pairs to test, so the search's own check between states would come too
      // late.
      if (!budget.allows(1, 'states', state, store.size)) return false
      budget.work += 10 + 4 * rival.effect.length + tested
      const before = rival.effect.map(({ place }) => store.marking[place] ?? 0)
      fire(rival, store.marking)
      const survives = this.graph.isEnabled(victim, store.marking)
      // The old counts are written back, because firing backwards would not undo a sum that has left the safe integers.
      rival.effect.forEach(({ place }, at) => (store.marking[place] = before[at] ?? 0))
      if (!survives) return true
    }
    return false
  }
}
