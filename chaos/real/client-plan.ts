/** The TTL and the retry time are short, so that leases expire and calls are given up within a single fault. */
export const TTL_MS = 2000
export const RETRY_FOR_MS = 1500

/** This many clients follow the leader. Each of the other clients is pinned to one node. */
export const ROAMING_CLIENTS = 2

/** A client prints this line once it can handle a stop signal and shut down cleanly. */
export const READY = 'ready'

/** The instructions that a client process gets on its command line. */
export interface ClientPlan {
  /** The client's name and how many times it has been started, such as `c2.1`. */
  process: string
  seed: number
  /** The time at which the run began, on the shared clock. */
  origin: number
  endpoints: string[]
  discover: boolean
  workloads: string[]
  /**
   * If true, the client runs each workload's final verification and exits, instead of repeating the workload's tasks.
   */
  verifies: boolean
}
