import type { Marking, Net, Transition } from './net.js'

/** A place/transition net with no roles or grants. Its names are for display, and no two of a kind are the same. */
export interface PlainNet extends Net {
  name: string
  transitions: (Transition & { name: string })[]
  /** The declared final markings. */
  finals: Marking[]
}

/** An arc as its author drew it. A `read` arc needs tokens and leaves them. */
export interface PlainArc {
  kind: 'input' | 'output' | 'read' | 'inhibitor'
  place: number
  transition: number
  weight: number
}

/** Also keeps what the transitions fold together, because a picture shows it apart. */
export interface ImportedNet extends PlainNet {
  arcs: PlainArc[]
  /** The most tokens that a place may hold, for those that have a limit. */
  capacities: Map<number, number>
}
