// Decides what a search has left open, without listing states: by proofs where a claim holds, and by walks where not.
import { assert } from '../../../base/assert.js'
import { not } from '../../../petri/proof/formula.js'
import { Prover } from '../../../petri/proof/prover.js'
import { Work } from '../../../petri/proof/work.js'
import type { Model, ModelAction } from '../model.js'
import { boundednessClaim, type Claim, deadlockClaim, invariantClaims, prove } from './claims.js'
import { FaultFinder } from './fault-finder.js'
import type { LinearModel } from './linear-model.js'

/** The share of the remaining work that each stage may use. */
const SHARES = {
  survey: 0.1,
  proofs: 0.6,
  firstCandidate: 0.2,
  shorterTrace: 0.05,
  walks: 0.7,
  bounds: 0.1,
  actions: 0.15,
  walksToActions: 0.1,
}

export interface AnalysisOptions {
  work: number
  /** The number of states above which a model counts as large. */
  states: number
  /** The claims to leave alone, because a search has broken them or they are of no interest. */
  skipped: string[]
}

/** Takes up each claim about a model when it is constructed. The other questions are answered on demand. */
export class Analysis {
  readonly proved: string[] = []
  readonly finder: FaultFinder
  readonly isLarge: boolean
  private readonly work: Work
  private readonly prover: Prover

  constructor(
    readonly linear: LinearModel,
    searchModel: Model,
    { work: units, states, skipped }: AnalysisOptions,
  ) {
    const work = (this.work = new Work(units))
    const finder = (this.finder = new FaultFinder(linear.model, searchModel, work))
    this.isLarge = work.withShare(SHARES.survey, () => finder.survey(states))
    const invariants = invariantClaims(linear)
    const expected = invariants.map(({ broken }) => not(broken))
    this.prover = new Prover(linear.net, { expected, samples: finder.samples }, work)
    const byName = new Map([deadlockClaim(linear, work), ...invariants].map((claim) => [claim.name, claim]))
    const claims = [...byName.values()].filter(({ name }) => !skipped.includes(name))
    work.withShare(SHARES.proofs, () => {
      // The last claims must not be left without work, but an early one may need more than an equal share.
      claims.forEach((claim, at) => work.withShare(at < claims.length - 1 ? 0.5 : 1, () => this.decide(claim)))
    })
    const isDecided = ({ name }: Claim): boolean => this.proved.includes(name) || finder.paths.has(name)
    work.withShare(SHARES.walks, () => finder.wander(() => claims.every(isDecided)))
    for (const name of this.proved) assert(!finder.paths.has(name), 'a walk breaks no claim that has been proved')
  }

  provesBounded(): boolean {
    return this.work.withShare(SHARES.bounds, () => prove(this.prover, boundednessClaim(this.linear)) === 'unreachable')
  }

  /** Sorts actions that have not been seen to start into those that never can, and those that remain undecided. */
  examine(actions: ModelAction[]): { dead: ModelAction[]; undecided: ModelAction[] } {
    const { finder, prover, work } = this
    const isSeen = ({ start }: ModelAction): boolean => start !== undefined && finder.hasSeenEnabled(start)
    const isDead = (action: ModelAction): boolean => {
      const transition = this.linear.net.transitions[action.start ?? -1]
      if (!transition) return true
      if (isSeen(action) || work.isSpent) return false
      const claim = { name: action.name, broken: transition.may }
      return prove(prover, claim, (candidate) => finder.follow(candidate, () => isSeen(action))) === 'unreachable'
    }
    const dead = new Set(work.withShare(SHARES.actions, () => actions.filter(isDead)))
    let undecided = actions.filter((action) => !dead.has(action) && !isSeen(action))
    const areAllSeen = (): boolean => {
      if (undecided[0] && isSeen(undecided[0])) undecided = undecided.filter((action) => !isSeen(action))
      return undecided.length === 0
    }
    work.withShare(SHARES.walksToActions, () => finder.wander(areAllSeen))
    return { dead: [...dead], undecided: undecided.filter((action) => !isSeen(action)) }
  }

  private decide(claim: Claim): void {
    const isBroken = (): boolean => this.finder.paths.has(claim.name)
    // A protocol's guards often need induction, so the walks towards its first candidate must leave work for that.
    const shares = this.linear.model.source === 'protocol' ? [SHARES.firstCandidate] : []
    const outcome = this.work.withShare(isBroken() ? SHARES.shorterTrace : 1, () =>
      prove(this.prover, claim, (candidate) =>
        this.work.withShare(shares.pop() ?? 1, () => this.finder.follow(candidate, isBroken)),
      ),
    )
    if (outcome === 'unreachable') this.proved.push(claim.name)
  }
}
