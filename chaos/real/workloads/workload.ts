import type { Client } from '../../../src/client/index.js'
import type { Run } from '../../history/history.js'
import type { Model } from '../../history/linearizability.js'
import type { Finding, Operation } from '../../history/operation.js'
import type { Caller } from '../caller.js'
import type { HttpClient } from '../http-client.js'

/** The name of the client that runs the final verification. */
export const VERIFIER = 'audit'

/**
 * Workloads switch to new keys this often. A call with an unknown outcome can excuse a wrong response on its key for
 * ever, so no key may stay in use for long.
 */
export const KEY_EPOCH_MS = 10_000

/** Everything that one step of a workload needs. */
export interface StepContext {
  client: Client
  http: HttpClient
  caller: Caller
  random: () => number
  /** The number of the current period of keys. Workloads put it into the name of every key. */
  epoch: number
}

/** A workload defines the calls that clients make, and the model or the check that their results must satisfy. */
export interface Workload {
  /** The calls on each key must be linearizable under this model. */
  model?: Model
  /** Checks rules that need no search for an order. It gets all the calls of the workload. */
  check?: (operations: Operation[], run?: Run) => Finding[]
  /** Every client repeats each of these tasks, concurrently. */
  tasks: ((context: StepContext) => Promise<unknown>)[]
  /**
   * Verifies the keys of one epoch after the faults and the other clients have ended. It is repeated until it returns
   * true.
   */
  verify(context: StepContext): Promise<boolean>
}
