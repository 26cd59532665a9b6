import type { Marking, Net, Transition } from './net.js'

/**
 * A place/transition net with no roles or grants. Its names are for display. No two places share a name, and neither do
 * two transitions.
 */
export interface PlainNet extends Net {
  name: string
  transitions: (Transition & { name: string })[]
  /** The declared final markings. */
  finals: Marking[]
}

/** An arc as its author drew it. A `read` arc needs tokens, but does not remove them. */
export interface PlainArc {
  kind: 'input' | 'output' | 'read' | 'inhibitor'
  place: number
  transition: number
  weight: number
}

/**
 * A net that was read from a file. Its transitions already include the arcs and the capacities, but the originals are
 * kept too, because a diagram shows them separately.
 */
export interface ImportedNet extends PlainNet {
  arcs: PlainArc[]
  /** The most tokens that a place may hold, for the places that have a limit. */
  capacities: Map<number, number>
}
