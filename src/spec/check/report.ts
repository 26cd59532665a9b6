import type { ActionKind } from '../../api/protocol.js'
import type { Stop } from '../../petri/search/explore.js'
import type { ModelStep } from './model.js'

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
   * A shortest sequence of steps that leads to the fault. It is empty for a dead action, and for a fault of the initial
   * state.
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
  findings: Finding[]
  warnings: Finding[]
  /** The inferred kind of each action, or null where the search stopped before it knew. */
  kinds: Record<string, ActionKind | null>
  /** Sentences that say what the search assumed or left out. */
  notes: string[]
}
