// Looks for real deadlocks and broken invariants with random walks, and notes what else the walks see.
import type { Guard, Transition } from '../../../petri/net.js'
import { reachesMoreThan } from '../../../petri/proof/size.js'
import type { Candidate } from '../../../petri/proof/state-equation.js'
import { Walker } from '../../../petri/proof/walker.js'
import type { Work } from '../../../petri/proof/work.js'
import type { Model } from '../model.js'
import { NO_DEADLOCK } from '../report.js'
import { isDeadlock, progressOf } from './claims.js'

const SURVEY = { walks: 40, steps: 2000, stepsBetweenSamples: 400 }
const MAX_STEPS = 1_000_000
/** A guided walk may take this many steps beyond its plan. */
const SPARE_STEPS = 200
const GUIDED_WALKS = 6
/** The cost of evaluating a guard. A guard that can fail is dearer, because a failure throws an error. */
const WORK = { guard: 300, character: 10, characterThatMayFail: 100 }
/** Matches a multiplication, a division or a call. */
const MAY_FAIL = /[*/%]|\w\(/

export class FaultFinder {
  /** The shortest path that has been found to each fault, by the name of the claim that it breaks. */
  readonly paths = new Map<string, number[]>()
  readonly samples: bigint[][] = []
  /** Whether a walk has ended in a final marking that enables nothing. */
  stopsProperly = false
  private readonly walker: Walker
  private readonly transitions: Transition[]
  private readonly invariants: Guard[]
  private readonly progress: Set<number>
  private readonly searchModel: Model

  /** The walks follow `model`, which counts exactly. `searchModel` has the same transitions, but with ceilings. */
  constructor(
    private readonly model: Model,
    searchModel: Model,
    private readonly work: Work,
  ) {
    const charge = (transitions: Transition[]): Transition[] =>
      transitions.map((one) => (one.guard ? { ...one, guard: this.charged(one.guard) } : one))
    const { net, final } = searchModel
    this.transitions = charge(model.net.transitions)
    this.walker = new Walker({ ...model.net, transitions: this.transitions }, work)
    this.invariants = model.invariants.map((invariant) => this.charged(invariant))
    this.progress = progressOf(model)
    this.searchModel = {
      ...searchModel,
      net: { ...net, transitions: charge(net.transitions) },
      final: final && this.charged(final),
    }
  }

  hasSeenEnabled(transition: number): boolean {
    return this.walker.everEnabled.has(transition)
  }

  /** Takes some short walks, keeps samples of their markings, and returns whether there are more markings than `limit`. */
  survey(limit: number): boolean {
    let isLarge = false
    for (let walk = 0, steps = 0; walk < SURVEY.walks && !this.work.isSpent; walk++) {
      let hasEnded = false
      const sample = (): void => {
        const { marking } = this.walker
        this.samples.push(marking.map(BigInt))
        isLarge ||= reachesMoreThan(limit, this.transitions, marking, this.work)
      }
      this.walker.walk(SURVEY.steps, () => {
        if (steps++ % SURVEY.stepsBetweenSamples === 0) sample()
        return (hasEnded = this.inspect())
      })
      if (hasEnded) sample()
    }
    return isLarge
  }

  /** Tries to put a candidate's firings in order, until `isFound`. A fault that is known already may get a shorter path. */
  follow({ firings }: Candidate, isFound: () => boolean): boolean {
    const length = firings.reduce((sum, { count }) => sum + Math.abs(count), 0)
    for (let walk = 0; walk < GUIDED_WALKS && length < MAX_STEPS && !this.work.isSpent; walk++) {
      this.walker.walk(2 * length + SPARE_STEPS, () => this.inspect(), firings)
      if (isFound()) break
    }
    return isFound()
  }

  /** Takes walks of many lengths, until `isFound` or the work is spent. */
  wander(isFound: () => boolean): void {
    // Each length is twice the one before it and comes half as often, so all lengths get the same share of the work.
    for (let walk = 1; !isFound() && !this.work.isSpent; walk++)
      this.walker.walk(Math.min(MAX_STEPS, SURVEY.steps * (walk & -walk)), () => this.inspect() || isFound())
  }

  /** Records the faults of the walk's present marking, and returns whether the walk should end. */
  private inspect(): boolean {
    const { marking, enabled } = this.walker
    for (const one of this.invariants) if (!this.isSettled(one.text) && !one.holds(marking)) this.record(one.text)
    if (enabled.some((transition) => this.progress.has(transition))) return false
    if (!this.isSettled(NO_DEADLOCK) && isDeadlock(this.searchModel, marking, this.work)) {
      this.record(NO_DEADLOCK)
      return true
    }
    this.stopsProperly ||= enabled.length === 0 && this.model.final !== undefined && this.model.final.holds(marking)
    return enabled.every((transition) => this.transitions[transition]?.effect.length === 0)
  }

  /** Whether the present walk is too long to improve on the known path to a fault. */
  private isSettled(claim: string): boolean {
    return this.walker.length >= (this.paths.get(claim)?.length ?? Infinity)
  }

  private record(claim: string): void {
    this.paths.set(claim, this.walker.path)
  }

  private charged(guard: Guard): Guard {
    const mayFail = MAY_FAIL.test(guard.text)
    const cost = WORK.guard + guard.text.length * (mayFail ? WORK.characterThatMayFail : WORK.character)
    return { ...guard, holds: (marking) => (this.work.spend(cost), guard.holds(marking)) }
  }
}
