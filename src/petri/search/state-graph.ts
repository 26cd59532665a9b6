import { assert } from '../../base/assert.js'
import { type Arc, type Guard, type Marking, type Net, sumArcs, type Transition } from '../net.js'
import type { SearchBudget } from './budget.js'
import { GuardCache } from './guard-cache.js'
import { doubled, MarkingStore } from './marking-store.js'

export interface SearchNet extends Net {
  transitions: Transition[]
  /**
   * For some places, a count that stands for itself and all higher counts. Firing never takes the place above that
   * count.
   */
  ceilings?: Map<number, number>
}

const WORK = { edge: 25, word: 3, change: 4 }

/**
 * The arcs of all transitions in flat arrays. The arcs of transition `t` have the indexes from `starts[t]` up to, but
 * not including, `starts[t + 1]`.
 */
export class ArcTable {
  readonly starts: Int32Array
  readonly places: Int32Array
  readonly weights: number[]

  constructor(lists: Arc[][]) {
    let end = 0
    this.starts = Int32Array.from([0, ...lists.map(({ length }) => (end += length))])
    this.places = Int32Array.from(lists.flat(), ({ place }) => place)
    this.weights = lists.flat().map(({ weight }) => weight)
  }
}

/**
 * The reachability graph of a net, as far as it has been explored. The graph stores each state with the step that first
 * led to it, and computes all other edges on demand. It applies the firing rule of net.ts to flat arrays, for speed.
 */
export class StateGraph {
  readonly store: MarkingStore
  readonly guards: GuardCache
  readonly effects: ArcTable
  /** The most tokens that each place has held. */
  readonly maxTokens: number[]
  /** The number of times that some place has held more tokens than ever before. */
  records = 0
  /** Set when a count has left the safe integers. The result of that call of `follow` is then meaningless. */
  overflowed = false
  /** The transitions that the last call of `listEnabled` found. */
  readonly enabled: Int32Array

  private readonly atLeast: ArcTable
  private readonly below: ArcTable
  private readonly guardOf: (Guard | undefined)[]
  private readonly workOfListing: number
  /** For each transition, the state after its last target, which is where `follow` looks first for its next target. */
  private readonly nextTargets: Int32Array
  private parents = new Int32Array(256)
  private incomingTransitions = new Int32Array(256)

  constructor(
    readonly net: SearchNet,
    readonly budget: SearchBudget,
  ) {
    const { initial, transitions } = net
    this.guards = new GuardCache(budget)
    this.atLeast = new ArcTable(transitions.map(({ atLeast }) => atLeast))
    this.below = new ArcTable(transitions.map(({ below }) => below))
    this.effects = new ArcTable(transitions.map(({ effect }) => sumArcs(effect)))
    this.guardOf = transitions.map(({ guard }) => guard && this.guards.wrap(guard))
    this.workOfListing = WORK.edge + transitions.length + this.atLeast.places.length + this.below.places.length
    this.enabled = new Int32Array(transitions.length)
    this.nextTargets = new Int32Array(transitions.length)
    this.maxTokens = [...initial]
    this.store = new MarkingStore(initial.length)
    initial.forEach((tokens, place) => {
      assert(Number.isSafeInteger(tokens) && tokens >= 0, 'a search starts from whole counts')
      this.store.widen(place, tokens)
      this.store.change(place, 0, tokens)
    })
    this.add(this.store.find(), -1, -1)
  }

  /** Loads the state, writes its enabled transitions to `enabled`, and returns their number. */
  listEnabled(state: number): number {
    const marking = this.store.load(state)
    const { enabled } = this
    let count = 0
    for (let transition = 0; transition < enabled.length; transition++) {
      if (this.isEnabled(transition, marking)) enabled[count++] = transition
    }
    this.budget.work += this.workOfListing + this.store.stride
    return count
  }

  isEnabled(transition: number, marking: Marking): boolean {
    const { atLeast, below } = this
    for (let arc = atLeast.starts[transition] ?? 0, end = atLeast.starts[transition + 1] ?? 0; arc < end; arc++) {
      if ((marking[atLeast.places[arc] ?? 0] ?? 0) < (atLeast.weights[arc] ?? 0)) return false
    }
    for (let arc = below.starts[transition] ?? 0, end = below.starts[transition + 1] ?? 0; arc < end; arc++) {
      if ((marking[below.places[arc] ?? 0] ?? 0) >= (below.weights[arc] ?? 0)) return false
    }
    const guard = this.guardOf[transition]
    return guard === undefined || guard.holds(marking)
  }

  /**
   * Returns the state to which the transition leads from the loaded state. For a new state, the result is a negative
   * value to pass to `add`.
   */
  follow(transition: number): number {
    const { store, maxTokens } = this
    const { starts, places, weights } = this.effects
    const first = starts[transition] ?? 0
    const end = starts[transition + 1] ?? 0
    store.begin()
    for (let arc = first; arc < end; arc++) {
      const place = places[arc] ?? 0
      const from = store.marking[place] ?? 0
      let to = from + (weights[arc] ?? 0)
      if (to > (maxTokens[place] ?? 0) || to < 0) to = this.admit(place, to)
      store.change(place, from, to)
    }
    this.budget.work += WORK.edge + WORK.word * store.stride + WORK.change * (end - first)
    // In breadth-first order, one transition mostly leads from neighbouring states to neighbouring states. Looking just
    // after the transition's last target saves nine in ten visits to the hash table, each of which would miss the CPU's
    // cache.
    let target = store.findNear(this.nextTargets[transition] ?? 0)
    if (target < 0) target = store.find()
    this.nextTargets[transition] = (target < 0 ? store.size : target) + 1
    return target
  }

  add(vacancy: number, parent: number, transition: number): number {
    const state = this.store.add(vacancy)
    if (state === this.parents.length) {
      this.parents = doubled(this.parents)
      this.incomingTransitions = doubled(this.incomingTransitions)
    }
    this.parents[state] = parent
    this.incomingTransitions[state] = transition
    return state
  }

  parentOf(state: number): number {
    return this.parents[state] ?? -1
  }

  /** Returns the transition that first led to the state. */
  transitionTo(state: number): number {
    return this.incomingTransitions[state] ?? -1
  }

  /** Returns the states on a shortest path to the state, without the initial state. */
  pathTo(state: number): number[] {
    const path = []
    for (let at = state; at > 0; at = this.parentOf(at)) path.push(at)
    return path.reverse()
  }

  markingOf(state: number): Marking {
    return [...this.store.load(state)]
  }

  /**
   * Handles a count above the place's maximum so far: it applies the ceiling, detects overflow and widens the store.
   */
  private admit(place: number, wanted: number): number {
    assert(wanted >= 0, 'a transition takes only tokens that it has tested for')
    const tokens = Math.min(wanted, this.net.ceilings?.get(place) ?? Infinity)
    if (tokens > Number.MAX_SAFE_INTEGER) {
      this.overflowed = true
      return 0
    }
    if (tokens > (this.maxTokens[place] ?? 0)) {
      this.maxTokens[place] = tokens
      this.records++
      this.store.widen(place, tokens)
    }
    return tokens
  }
}
