// The claims that a proof tries to establish. Each says that no reachable marking is of a certain kind.
import { fire, isEnabled, type Marking, sumArcs } from '../../../petri/net.js'
import { after, and, atLeast, constant, type Formula, holds, not, or } from '../../../petri/proof/formula.js'
import { sizeOf, sumOfVariables } from '../../../petri/proof/formula.js'
import type { Outcome, Prover } from '../../../petri/proof/prover.js'
import type { Candidate } from '../../../petri/proof/state-equation.js'
import type { Work } from '../../../petri/proof/work.js'
import type { Model } from '../model.js'
import { NO_DEADLOCK } from '../report.js'
import type { LinearModel } from './linear-model.js'

export interface Claim {
  /** The claim's entry in a report's `proved`. */
  name: string
  /** Every marking that breaks the claim satisfies this formula. */
  broken: Formula
  /** Narrows `broken` so that it leaves out a candidate which does not break the claim. Returns whether it could. */
  narrow?: (candidate: Candidate) => boolean
}

const MAX_NARROWINGS = 200
/** The most markings that are tried when looking for the enrolments that would get a session going again. */
const MAX_ENROLMENT_STATES = 2000
const WORK_OF_AN_ARC = 30
/** No bounded net comes near this many tokens, so a net that provably stays below it is bounded. */
const TOO_MANY_TOKENS = 2n ** 256n

/**
 * Tries to prove a claim, first without induction. `follow` gets each candidate that remains, and returns true if there
 * is no need to go on.
 */
export function prove(prover: Prover, claim: Claim, follow?: (candidate: Candidate) => boolean): Outcome {
  let outcome: Outcome = 'unknown'
  for (const method of ['solve', 'solveWithInduction'] as const) {
    let next = prover[method](claim.broken)
    for (let round = 0; round < MAX_NARROWINGS && typeof next === 'object' && claim.narrow?.(next); round++)
      next = prover[method](claim.broken)
    if (next !== 'unknown') outcome = next
    if (typeof next === 'string' || follow?.(next)) break
  }
  return outcome
}

export function invariantClaims({ model, approximate }: LinearModel): Claim[] {
  return model.invariants.map((invariant) => ({ name: invariant.text, broken: not(approximate(invariant).must) }))
}

export function boundednessClaim({ model }: LinearModel): Claim {
  const tokens = sumOfVariables(Array.from({ length: model.declared }, (_, place) => place))
  return { name: 'bounded', broken: atLeast(tokens, constant(TOO_MANY_TOKENS)) }
}

/**
 * Returns the transitions that count as progress. In a protocol that moves no tokens and whose participants come and go
 * freely, such as a barrier, any start does.
 */
export function progressOf({ source, final, steps, net }: Model): Set<number> {
  const hasRule = steps.some(({ event }, at) => event === 'join' && net.transitions[at]?.guard)
  const isStill = source === 'protocol' && !final && !hasRule && !steps.some(({ isProgress }) => isProgress)
  const counts = ({ event, isProgress }: Model['steps'][number]): boolean =>
    isStill ? event === 'start' || event === 'fire' : isProgress
  return new Set(steps.flatMap((step, at) => (counts(step) ? at : [])))
}

/**
 * Looks for enrolments and departures after which a stuck marking is no longer stuck. It returns their transitions, or
 * `none` if there are surely none.
 */
function findEscape<Count>(
  { steps, net }: Model,
  start: Count[],
  rules: { take: (transition: number, from: Count[]) => Count[] | undefined; isStuck: (marking: Count[]) => boolean },
  work: Work,
): number[] | 'none' | 'unknown' {
  const moves = steps.flatMap(({ event }, at) => (event === 'join' || event === 'leave' ? at : []))
  const seen = new Set([start.join()])
  const queue = [{ marking: start, path: [] as number[] }]
  for (const { marking, path } of queue) {
    work.spend(WORK_OF_AN_ARC * (net.transitions.length + marking.length * (1 + moves.length)))
    if (!rules.isStuck(marking)) return path
    if (queue.length > MAX_ENROLMENT_STATES || work.isSpent) return 'unknown'
    for (const move of moves) {
      const next = rules.take(move, marking)
      if (next && seen.size < seen.add(next.join()).size) queue.push({ marking: next, path: [...path, move] })
    }
  }
  return 'none'
}

/** A marking is a deadlock if it is stuck, and stays so whoever enrols or leaves. The latter is added on demand. */
export function deadlockClaim({ model, net: { transitions }, approximate }: LinearModel, work: Work): Claim {
  const { source, final, actions } = model
  const ways = [...progressOf(model)].map((at) => transitions[at]?.must ?? false)
  const hasNothingToDo = source === 'protocol' && !final && actions.length === 0
  const stuck = not(or([...ways, final ? approximate(final).must : hasNothingToDo]))
  const take = (at: number, from: bigint[]): bigint[] | undefined => {
    const transition = transitions[at]
    if (!transition || !holds(transition.must, from)) return undefined
    const next = [...from]
    for (const { place, weight } of transition.effect) next[place] = (next[place] ?? 0n) + BigInt(weight)
    return next
  }
  const workOfATest = WORK_OF_AN_ARC * sizeOf(stuck)
  const isStuck = (marking: bigint[]): boolean => (work.spend(workOfATest), holds(stuck, marking))
  const claim: Claim = {
    name: NO_DEADLOCK,
    broken: stuck,
    narrow({ values }) {
      const escape = findEscape(model, values, { take, isStuck }, work)
      if (typeof escape === 'string' || escape.length === 0) return false
      let effect = sumArcs()
      const obstacles = escape.map((at) => {
        const obstacle = not(after(transitions[at]?.must ?? false, effect))
        effect = sumArcs(effect, transitions[at]?.effect ?? [])
        return obstacle
      })
      claim.broken = and([claim.broken, or([...obstacles, after(stuck, effect)])])
      return true
    },
  }
  return claim
}

/**
 * Whether a marking is surely a deadlock, by the firing rule. It takes the model of a search, because its ceilings make
 * the number of participants finite.
 */
export function isDeadlock(model: Model, marking: Marking, work: Work): boolean {
  const { net, final, cutoffs, source, actions } = model
  if (source === 'protocol' && !final && actions.length === 0) return false
  const ways = [...progressOf(model)].flatMap((at) => net.transitions[at] ?? [])
  const capped = (counts: Marking): Marking =>
    counts.map((count, at) => Math.min(count, net.ceilings?.get(at) ?? count))
  const take = (at: number, from: Marking): Marking | undefined => {
    const [transition, next] = [net.transitions[at], [...from]]
    if (!transition || !isEnabled(transition, from)) return undefined
    fire(transition, next)
    return capped(next)
  }
  // Nothing is known of the markings beyond a cutoff, so one that reaches a cutoff does not count as stuck.
  const isStuck = (counts: Marking): boolean =>
    !ways.some((way) => isEnabled(way, counts)) &&
    !final?.holds(counts) &&
    [...cutoffs].every(([place, cutoff]) => (counts[place] ?? 0) < cutoff)
  return findEscape(model, capped(marking), { take, isStuck }, work) === 'none'
}
