import { ArcTable, type StateGraph } from './state-graph.js'

/**
 * A proof of unboundedness. The steps from the state `from` to the state `to` can be repeated for ever, and each
 * repetition adds tokens to `places`.
 */
export interface Pump {
  from: number
  to: number
  places: number[]
}

/**
 * The credits for walking up from states, in arcs: at the start, for each new state, and for shortening the first
 * proof.
 */
const CREDIT = { first: 1_000_000, perState: 1, toShorten: 20_000_000 }

/**
 * Looks for proof that places are unbounded. The proof is a state that covers one of its ancestors, which means that it
 * has at least as many tokens in every place. No inhibitor or guard on the path between the two may read a place that
 * grew.
 *
 * Walking up from every state would cost the square of the depth. The walks are therefore paid from a credit that each
 * new state adds to, so a small search tests all its states and a large search tests a sample. A state in which a place
 * holds more tokens than ever before is the likeliest to end a pump, so such states have a credit of their own.
 */
export class UnboundednessDetector {
  readonly pumps: Pump[] = []

  private credit = CREDIT.first
  private recordCredit = CREDIT.first
  private records = 0
  /** The first state that was not tested for lack of credit. */
  private firstSkipped = Infinity
  private walked = 0
  /** The places that are already known to be unbounded. */
  private readonly proved = new Set<number>()
  private readonly reads: ArcTable
  /**
   * The tokens that each place gains along the current walk. An entry is valid only if the place's entry in
   * `gainStamps` equals `stamp`, which saves clearing the arrays before each walk.
   */
  private readonly gains: Float64Array
  private readonly gainStamps: Int32Array
  private readonly readStamps: Int32Array
  private stamp = 0

  constructor(private readonly graph: StateGraph) {
    const { places, transitions } = graph.net
    this.reads = new ArcTable(
      transitions.map(({ below, guard }) => [...below, ...(guard?.reads ?? []).map((place) => ({ place, weight: 1 }))]),
    )
    this.gains = new Float64Array(places.length)
    this.gainStamps = new Int32Array(places.length)
    this.readStamps = new Int32Array(places.length)
  }

  /** Tests whether a newly found state ends a pump, if the credit allows. */
  visit(state: number): void {
    const isRecord = this.graph.records !== this.records
    this.records = this.graph.records
    this.credit += CREDIT.perState
    this.recordCredit += CREDIT.perState
    if (this.credit <= 0 && !(isRecord && this.recordCredit > 0)) {
      if (state < this.firstSkipped) this.firstSkipped = state
      return
    }
    const before = this.walked
    const pump = this.pumpEndingAt(state)
    if (this.credit > 0) this.credit -= this.walked - before
    else this.recordCredit -= this.walked - before
    if (!pump) return
    this.keep(this.pumps.length === 0 ? (this.skippedPump(state) ?? this.rewound(pump)) : pump)
  }

  private keep(pump: Pump): void {
    this.pumps.push(pump)
    for (const place of pump.places) this.proved.add(place)
  }

  /** Tests the states that the sampling skipped, because one of them may give a shorter proof. */
  private skippedPump(before: number): Pump | undefined {
    const end = this.walked + CREDIT.toShorten
    for (let state = this.firstSkipped; state < before && this.walked < end; state++) {
      const pump = this.pumpEndingAt(state)
      if (pump) return pump
    }
    return undefined
  }

  /**
   * Moves a pump back towards the initial state, because the sampling may have found it only in one of its later
   * repetitions.
   */
  private rewound(pump: Pump): Pump {
    for (const end = this.walked + CREDIT.toShorten; this.walked < end;) {
      const earlier = this.pumpEndingAt(this.graph.parentOf(pump.to))
      if (!earlier) break
      pump = earlier
    }
    return pump
  }

  /**
   * Returns a pump that ends at this state, if there is one. The walk sums the effects of the transitions on its way
   * up, which saves unpacking the marking of each ancestor.
   */
  private pumpEndingAt(to: number): Pump | undefined {
    const { graph, gains, gainStamps, readStamps, reads } = this
    const { effects } = graph
    const stamp = ++this.stamp
    const touched: number[] = []
    /**
     * The number of places that rule out a pump so far: those that lost tokens, and those that gained some and are
     * read.
     */
    let objections = 0
    let walked = 0
    let pump: Pump | undefined
    for (let state = to; state > 0 && !pump; state = graph.parentOf(state)) {
      const step = graph.transitionTo(state)
      for (let arc = reads.starts[step] ?? 0; arc < (reads.starts[step + 1] ?? 0); arc++, walked++) {
        const place = reads.places[arc] ?? 0
        if (readStamps[place] !== stamp && gainStamps[place] === stamp && (gains[place] ?? 0) > 0) objections++
        readStamps[place] = stamp
      }
      for (let arc = effects.starts[step] ?? 0; arc < (effects.starts[step + 1] ?? 0); arc++, walked++) {
        const place = effects.places[arc] ?? 0
        if (gainStamps[place] !== stamp) touched.push(place)
        const before = gainStamps[place] === stamp ? (gains[place] ?? 0) : 0
        const after = (gains[place] = before + (effects.weights[arc] ?? 0))
        gainStamps[place] = stamp
        objections +=
          readStamps[place] === stamp
            ? Number(after !== 0) - Number(before !== 0)
            : Number(after < 0) - Number(before < 0)
      }
      if (objections > 0) continue
      walked += touched.length
      const places = touched.filter((place) => this.isNewlyUnbounded(place))
      if (places.length > 0) pump = { from: graph.parentOf(state), to, places }
    }
    this.walked += walked
    graph.budget.work += 2 * walked
    return pump
  }

  private isNewlyUnbounded(place: number): boolean {
    return (this.gains[place] ?? 0) > 0 && !this.proved.has(place) && !this.graph.net.ceilings?.has(place)
  }
}
