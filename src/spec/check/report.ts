import type { ActionKind } from '../../api/protocol.js'
import type { Stop } from '../../petri/search/explore.js'
import type { Model, ModelStep } from './model.js'

/** The name of the claim that no deadlock can be reached. The name of any other claim is the text of its invariant. */
export const NO_DEADLOCK = 'deadlock'

export const claimsOf = ({ invariants }: Model): string[] => [
  ...new Set([NO_DEADLOCK, ...invariants.map(({ text }) => text)]),
]

export type TraceStep =
  | { event: ModelStep['event']; name: string; changes: Record<string, [from: number, to: number]> }
  | { event: 'omitted'; steps: number }

export interface Finding {
  /** Advice on what the author of the protocol most likely wants to do about the finding. */
  hint?: string
  kind: 'deadlock' | 'invariant' | 'unbounded' | 'dead-action' | 'never-again'
  message: string
  /** The places or actions that the finding is about. */
  names: string[]
  /**
   * The steps that lead to the fault. A search finds a shortest sequence, but a random walk need not. It is empty for a
   * dead action, and for a fault of the initial state.
   */
  trace: TraceStep[]
  /** The steps after the trace that can be repeated for ever. */
  repeat?: TraceStep[]
  /** The places that hold tokens at the end of the trace. */
  marking?: Record<string, number>
  /** For each action, the reason why it cannot lead out of the state at the end of the trace. */
  blocked?: Record<string, string>
}

/** The result of a check, which `petrel check --json` prints. */
export interface Report {
  name: string
  source: 'net' | 'protocol'
  places: number
  transitions: number
  states: number
  edges: number
  maxTokens: number
  deadlock: boolean
  /** Whether every place is bounded, or null if the search stopped before it knew. */
  bounded: boolean | null
  complete: boolean
  /** The reason why the search is not complete, or null if it is complete. */
  stopped: Stop | 'cutoff' | null
  /** The claims that hold in every reachable state, by a complete search or by a proof. */
  proved: string[]
  /** The claims that have been neither proved nor broken. */
  undecided: string[]
  /** For a check of all values of some params: their names, and the values to which the findings apply. */
  forAll?: { params: string[]; failsAt: Record<string, number> | null }
  findings: Finding[]
  warnings: Finding[]
  /** The inferred kind of each action, or null where the search stopped before it knew. */
  kinds: Record<string, ActionKind | null>
  /** Sentences that say what the search assumed or left out. */
  notes: string[]
}
