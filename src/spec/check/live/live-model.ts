// Builds the model of a running session: the model of its protocol, started from the session's present marking.
import { type Arc, type Guard, type Marking, sumArcs, tokensIn, type Transition } from '../../../petri/net.js'
import { type NamedArc, runningPlaceOf } from '../../carry-over.js'
import { planCounters } from '../counters.js'
import type { Model, ModelStep } from '../model.js'
import { type CompiledSession, countEarlier, type EarlierGrants } from './live-session.js'

/** `base` is a model of the session's protocol. Its places and transitions keep their indexes. */
export function liveModel(session: CompiledSession, base: Model): Model {
  return new LiveModelBuilder(session, base).build()
}

class LiveModelBuilder {
  private readonly places: string[]
  private readonly initial: Marking
  private readonly steps: ModelStep[]
  private readonly ceilings: Map<number, number>
  private readonly ignored: Set<number>
  private transitions: Transition[]

  constructor(
    private readonly session: CompiledSession,
    private readonly base: Model,
  ) {
    this.places = [...base.net.places]
    this.initial = [...base.net.initial]
    this.steps = [...base.steps]
    this.transitions = [...base.net.transitions]
    this.ceilings = new Map(base.net.ceilings)
    this.ignored = planCounters(session.compiled).ignored
  }

  build(): Model {
    const { compiled, marking, returning, earlier } = this.session
    const { places, initial, ceilings, steps } = this
    for (const action of new Set(earlier.map(({ rules }) => rules.action))) this.separateCurrentGrants(action)
    for (let place = 0; place < compiled.net.places.length - compiled.returns.size; place++) {
      if (!this.ignored.has(place)) initial[place] = Math.min(tokensIn(marking, place), ceilings.get(place) ?? Infinity)
    }
    // The checker assumes that every role has its minimum, as it does for a new session.
    for (const { place, min } of compiled.roles.values()) initial[place] = Math.max(tokensIn(initial, place), min)
    // A session does not record which of its returning tokens were delayed together, so all of them form one batch.
    if (returning.length > 0) this.addBatch(returning, 1)
    for (const grants of earlier) this.addEarlierEnds(grants)
    return { ...this.base, net: { places, initial, ceilings, transitions: this.transitions }, steps }
  }

  private addPlace(name: string, tokens: number): number {
    this.initial.push(tokens)
    return this.places.push(name) - 1
  }

  /** Adds a step that takes one token from a place, and has this effect besides. */
  private addStep(event: ModelStep['event'], name: string, place: number, effect: Arc[]): void {
    this.steps.push({ event, name, isProgress: true })
    this.transitions.push({ atLeast: [{ place, weight: 1 }], below: [], effect: [{ place, weight: -1 }, ...effect] })
  }

  private arcsOf(named: NamedArc[]): Arc[] {
    return named.flatMap(([name, weight]) => {
      const place = this.session.compiled.declaredPlaces.get(name)
      return place === undefined ? [] : { place, weight }
    })
  }

  private addBatch(tokens: NamedArc[], batches: number): number {
    const name = tokens.map(([place, weight]) => (weight === 1 ? place : `${weight} × ${place}`)).join(' + ')
    const place = this.addPlace(`returning.(${name})`, batches)
    this.addStep('return', name, place, this.arcsOf(tokens))
    return place
  }

  /** Counts an action's grants under the current rules in a place of their own, so that only they end by those rules. */
  private separateCurrentGrants(action: string): void {
    const running = runningPlaceOf(this.session.compiled, action)
    if (this.ignored.has(running)) return
    this.ceilings.delete(running)
    const count = tokensIn(this.session.marking, running) - countEarlier(this.session, action)
    const current = this.addPlace(`current.${action}`, count)
    const withCopy = (arcs: Arc[]): Arc[] => [
      ...arcs,
      ...arcs.filter(({ place }) => place === running).map(({ weight }) => ({ place: current, weight })),
    ]
    this.transitions = this.transitions.map((one) => ({
      ...one,
      atLeast: withCopy(one.atLeast),
      effect: withCopy(one.effect),
    }))
  }

  private addEarlierEnds({ rules, count }: EarlierGrants): void {
    const { action, hold, onAbort } = rules
    const place = this.addPlace(`earlier.${action}`, count)
    const running = runningPlaceOf(this.session.compiled, action)
    const released = rules.cooldownMs === null ? this.arcsOf(hold) : [{ place: this.addBatch(hold, 0), weight: 1 }]
    const always = this.ignored.has(running) ? released : [...released, { place: running, weight: -1 }]
    const name = `${action} (under its old rules)`
    this.addStep('finish', name, place, sumArcs(this.arcsOf(rules.give), always))
    if (onAbort === 'finish') return
    this.addStep(onAbort === 'rollback' ? 'abort' : 'resolve', name, place, sumArcs(this.arcsOf(rules.take), always))
  }
}

/**
 * Returns a model with the same behaviour in which no count is negative, as a search requires. Each place that starts
 * below zero is counted from its first value. It never falls lower, because a step takes only tokens that are there.
 */
export function withoutNegativeCounts(model: Model): Model {
  const { net, invariants, final, actions } = model
  const offsets = net.initial.map((tokens) => Math.max(0, -tokens))
  if (offsets.every((offset) => offset === 0)) return model
  const arcs = (list: Arc[]): Arc[] =>
    list.map(({ place, weight }) => ({ place, weight: weight + tokensIn(offsets, place) }))
  const guard = (original: Guard): Guard => ({
    ...original,
    holds: (marking) => original.holds(marking.map((tokens, place) => tokens - tokensIn(offsets, place))),
  })
  const transition = (one: Transition): Transition => ({
    atLeast: arcs(one.atLeast),
    below: arcs(one.below),
    guard: one.guard && guard(one.guard),
    effect: one.effect,
  })
  const initial = net.initial.map((tokens) => Math.max(0, tokens))
  return {
    ...model,
    net: { ...net, initial, transitions: net.transitions.map(transition) },
    actions: actions.map((action) => ({ ...action, conditions: transition(action.conditions) })),
    invariants: invariants.map(guard),
    final: final && guard(final),
  }
}
