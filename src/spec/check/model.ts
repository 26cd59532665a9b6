import type { Guard, Transition } from '../../petri/net.js'
import type { PlainNet } from '../../petri/plain-net.js'
import type { SearchNet } from '../../petri/search/state-graph.js'

/** The meaning of one transition of a model. A `probe` changes nothing, and only tests an action's own conditions. */
export interface ModelStep {
  event: 'fire' | 'start' | 'finish' | 'abort' | 'resolve' | 'join' | 'leave' | 'return' | 'probe'
  /** The name of the action, group or role. For a `return`, it names the tokens that come back. */
  name: string
  /** Whether the step counts as progress. A state in which no such step is enabled is stuck. */
  isProgress: boolean
  /**
   * The one participant that takes the step, if that is certain. Two steps with the same actor are never in conflict.
   */
  actor?: string
}

export interface ModelAction {
  name: string
  /**
   * The transition that starts the action. It is undefined for a group that needs more participants than the roles
   * allow.
   */
  start: number | undefined
  /** The transition that is enabled exactly when the action's own conditions hold. */
  probe: number | undefined
  conditions: Transition
  /** Whether the action is in a `together` group. */
  synchronized: boolean
}

/** A net for the checker to search, with the meaning of its places and transitions. */
export interface Model {
  name: string
  source: 'net' | 'protocol'
  net: SearchNet
  /** The number of places that the author declared. These places come first in the net. */
  declared: number
  /** The meaning of each transition, by the transition's index. */
  steps: ModelStep[]
  actions: ModelAction[]
  invariants: Guard[]
  final: Guard | undefined
  /** For some places, a count at which the model stops adding tokens, although a cluster would go on. */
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
