import type { Marking } from '../../petri/net.js'
import type { Recipe } from '../../spec/recipes.js'

// These are stored as JSON and hashed, so every key is always present: a key added later would change their order.

export interface ProtocolRow {
  digest: string
  definition: string
}

export interface SessionRow {
  name: string
  source: { digest: string } | { recipe: Recipe }
  marking: Marking
  /** Every role has once reached its minimum. */
  started: boolean
}

export interface Participant {
  session: string
  name: string
  role: string | null
  lease: number
  /** The number of the operation that enrolled it. */
  seq: number
  arrival: number
}

/** How long a waiter may hold back requests that could start. */
export interface Patience {
  spanMs: number
  leftMs: number
  /** Set while it is running out. */
  due: number | null
  /** Requests that arrived up to here may pass. */
  passThrough: number
}

export interface Request {
  lease: number
  seq: number
  session: string
  action: string
  participant: string | null
  label: string | null
  /** Finish as soon as it starts. */
  fire: boolean
  /** `done` has started and finished. It is kept only until its client confirms that it knows. */
  state: 'waiting' | 'held' | 'parked' | 'done'
  arrival: number
  /** The last fence issued before it arrived. Grants up to this one are older than the request. */
  fenceAtArrival: number
  fence: number
  patience: Patience | null
}
