import type { Stop } from '../../petri/search/explore.js'
import type { ActionKind } from '../../wire/protocol.js'
import type { Step } from './model.js'

export type TraceStep =
  | { event: Step['event']; name: string; changes: Record<string, [from: number, to: number]> }
  | { event: 'omitted'; steps: number }

export interface Finding {
  /** What the author of a protocol most likely wants to do about it. */
  hint?: string
  kind: 'deadlock' | 'invariant' | 'unbounded' | 'dead-action' | 'never-again'
  message: string
  /** The places or actions that it is about. */
  names: string[]
  /** A shortest way to it. It is empty for a dead action, and for a fault of the initial state. */
  trace: TraceStep[]
  /** The steps after the trace that can be repeated for ever. */
  repeat?: TraceStep[]
  /** The places that hold tokens at the end of the trace. */
  marking?: Record<string, number>
  /** By action: why it does not help. */
  blocked?: Record<string, string>
}

export interface Report {
  name: string
  source: 'net' | 'protocol'
  places: number
  transitions: number
  states: number
  edges: number
  maxTokens: number
  deadlock: boolean
  /** Null if the search stopped before it knew. */
  bounded: boolean | null
  complete: boolean
  /** Why it is not complete. */
  stopped: Stop | 'cutoff' | null
  findings: Finding[]
  warnings: Finding[]
  /** Null where the search stopped before it knew. */
  kinds: Record<string, ActionKind | null>
  /** What was assumed or left out. */
  notes: string[]
}
