import type { Prng } from '../random.js'
import type { ClientPool, ClientSlot } from './client-pool.js'
import type { SimCluster } from './cluster.js'
import type { SimNode } from './node.js'
import type { SimOperator } from './operator.js'

/** Everything that a fault can act on, including the node and the client slot that were picked for it. */
export interface Target {
  cluster: SimCluster
  clientPool: ClientPool
  operator: SimOperator
  gentle: boolean
  prng: Prng
  node: SimNode
  clientSlot: ClientSlot
  /** Counts a side effect of the fault for the run's summary. */
  count: (effect: 'lost-write' | 'torn-write') => void
  /** Reports that the fault has had an effect. A fault in `LATENT_FAULTS` is counted only if it calls this. */
  tookEffect: () => void
}

export type Repair = () => void

/**
 * A fault is a function that injects it and returns its repair, or returns undefined if it is not possible right now.
 */
export type Fault = (target: Target) => Repair | undefined
