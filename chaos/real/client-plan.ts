/** Short, so that leases run out and calls are given up within one fault. */
export const TTL_MS = 2000
export const RETRY_FOR_MS = 1500

/** These follow the leader. Each of the others is pinned to one node. */
export const ROAMING_CLIENTS = 2

/** A client prints this once a signal would stop it in good order. */
export const READY = 'ready'

export interface ClientPlan {
  /** The client's name and the number of its life, such as `c2.1`. */
  process: string
  seed: number
  /** When the run began, on the shared clock. */
  origin: number
  endpoints: string[]
  discover: boolean
  workloads: string[]
  /** It runs the workloads' audits and exits, instead of repeating their tasks. */
  audits: boolean
}
