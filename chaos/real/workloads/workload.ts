import type { Client } from '../../../src/client/index.js'
import type { Model } from '../../history/linearizability.js'
import type { Caller } from '../caller.js'
import type { HttpClient } from '../http-client.js'

/** The name of the client that runs the audits. */
export const AUDITOR = 'audit'

/** Keys change this often. A call in doubt can excuse a wrong answer on its key for ever, so keys must not last. */
export const ERA_MS = 10_000

export interface Turn {
  client: Client
  http: HttpClient
  caller: Caller
  random: () => number
  /** Goes into the name of every key. */
  era: number
}

/** What clients do, and what they may see. */
export interface Workload {
  model: Model
  /** Every client repeats each of these, side by side. */
  tasks: ((turn: Turn) => Promise<unknown>)[]
  /** Runs for each era once the faults and the other clients are gone, and again until it returns true. */
  audit(turn: Turn): Promise<boolean>
}
