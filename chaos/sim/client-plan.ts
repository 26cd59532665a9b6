import type { WorkloadName } from './workloads/index.js'

/** The part of a run's plan that the simulated clients depend on. */
export interface ClientPlan {
  /** How long faults are injected. */
  stormMs: number
  /** A gentle run has one fault at a time, and only faults that must not make any call fail. */
  gentle: boolean
  /** Every name that a node may have. */
  names: string[]
  workloads: WorkloadName[]
  users: number
  ttlsMs: number[]
  /** The mean pause between two steps of a client's task. */
  restMs: number
}
