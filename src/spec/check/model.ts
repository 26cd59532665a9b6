import type { Guard, Transition } from '../../petri/net.js'
import type { PlainNet } from '../../petri/plain-net.js'
import type { SearchNet } from '../../petri/search/state-graph.js'

/** What one transition of a model stands for. A `probe` is no step: it only tests an action's own conditions. */
export interface Step {
  event: 'fire' | 'start' | 'finish' | 'abort' | 'resolve' | 'join' | 'leave' | 'probe'
  /** The action, group or role. */
  name: string
  /** A state that offers no such step is stuck. */
  isProgress: boolean
  /** Steps with the same actor are certain to be one participant's, so neither is "another's" to the other. */
  actor?: string
}

export interface ModelAction {
  name: string
  /** The transition that starts it. Undefined for a group that the roles have too few participants for. */
  start: number | undefined
  /** The transition that is enabled just when its conditions hold. */
  probe: number | undefined
  conditions: Transition
  synchronized: boolean
}

/** A net to search, and what its parts mean. */
export interface Model {
  name: string
  source: 'net' | 'protocol'
  net: SearchNet
  /** The places that its author declared come first, and there are this many. */
  declared: number
  /** By transition. */
  steps: Step[]
  actions: ModelAction[]
  invariants: Guard[]
  final: Guard | undefined
  /** By place: a count at which the model stops adding to it, though a cluster would go on. */
  cutoffs: Map<number, number>
}

export function netModel(net: PlainNet): Model {
  const final: Guard = {
    text: 'a final marking',
    reads: net.places.map((_, place) => place),
    holds: (marking) => net.finals.some((other) => other.every((tokens, place) => tokens === marking[place])),
  }
  return {
    name: net.name,
    source: 'net',
    net,
    declared: net.places.length,
    steps: net.transitions.map(({ name }) => ({ event: 'fire', name, isProgress: true, actor: name })),
    actions: net.transitions.map((conditions, at) => ({
      name: conditions.name,
      start: at,
      probe: at,
      conditions,
      synchronized: false,
    })),
    invariants: [],
    final: net.finals.length > 0 ? final : undefined,
    cutoffs: new Map(),
  }
}
