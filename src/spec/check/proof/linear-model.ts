// Describes the model of a net or a protocol in linear formulas, for the prover.
import { getOrAdd } from '../../../base/collections.js'
import type { Guard } from '../../../petri/net.js'
import type { PlainNet } from '../../../petri/plain-net.js'
import { and, constant, equal, or, variable } from '../../../petri/proof/formula.js'
import { type Approximation, exactly, type LinearNet, linearTransition } from '../../../petri/proof/linear-net.js'
import { type CompiledProtocol, writtenCountsOf } from '../../compile.js'
import { runningPlace } from '../counters.js'
import { type Model, netModel } from '../model.js'
import { exactProtocolModel, type World } from '../protocol-model.js'
import { approximateCondition, type Resolver } from './linear-guard.js'

export interface LinearModel {
  /** The model without ceilings or cutoffs, which only a search needs. */
  model: Model
  net: LinearNet
  approximate: (guard: Guard) => Approximation
}

/**
 * The most terms that the formulas of a protocol's conditions have between them. The formulas are built and copied before
 * any work is counted, so this limit is what bounds their memory. Each condition gets an equal share.
 */
const MAX_TERMS = 50_000
/** A long condition, such as the end of a wide workflow, may exceed its share by as many terms as its text could name. */
const CHARACTERS_PER_TERM = 4

function linearModel(model: Model, approximate: LinearModel['approximate'], params = 0): LinearModel {
  const transitions = model.net.transitions.map((transition) =>
    linearTransition(transition, transition.guard ? approximate(transition.guard) : exactly(true)),
  )
  return { model, approximate, net: { initial: model.net.initial.map(constant), params, domain: true, transitions } }
}

/** The only guard of a plain net is the test for its final markings. */
export function linearModelOfNet(net: PlainNet): LinearModel {
  const finals = net.finals.map((final) => and(final.map((tokens, place) => equal(variable(place), constant(tokens)))))
  return linearModel(netModel(net), () => exactly(or(finals)))
}

/** The `freeParams` become variables, and all other params keep their values. `model` must count exactly. */
export function linearModelOfProtocol(
  protocol: CompiledProtocol,
  world: World,
  freeParams: string[] = [],
  model = exactProtocolModel(protocol, world),
): LinearModel {
  const { definition, declaredPlaces, actions, roles, groups } = protocol
  const free = new Map(freeParams.map((name, at) => [name, variable(model.net.places.length + at)]))
  const resolve: Resolver = (table, name) => {
    if (table === 'params') {
      const value = definition.params?.[name]
      return free.get(name) ?? (typeof value === 'number' ? constant(value) : value)
    }
    const action = table === 'running' ? actions.get(name) : undefined
    const place = action ? runningPlace(action) : table === 'count' ? roles.get(name)?.place : declaredPlaces.get(name)
    return place === undefined ? undefined : variable(place)
  }
  const partsOf = new Map(
    groups.map(({ start, members }) => [start.guard, members.flatMap(({ action }) => action.start.guard ?? [])]),
  )
  const conditions =
    [...actions.values()].filter(({ start }) => start.guard).length + roles.size + model.invariants.length
  const maxSizeOf = (text: string): number => MAX_TERMS / (conditions + 1) + text.length / CHARACTERS_PER_TERM
  const translated = new Map<string, Approximation>()
  const linear = linearModel(
    model,
    (guard) => {
      const parts = (partsOf.get(guard) ?? [guard]).map(({ text }) =>
        getOrAdd(translated, text, () => approximateCondition(text, resolve, maxSizeOf(text))),
      )
      return { may: and(parts.map(({ may }) => may)), must: and(parts.map(({ must }) => must)) }
    },
    free.size,
  )
  writtenCountsOf(definition).forEach(({ count }, place) => {
    const param = typeof count === 'string' && free.get(count)
    if (param) linear.net.initial[place] = param
  })
  return linear
}
