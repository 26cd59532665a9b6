import { club } from './club.js'
import { counters } from './counters.js'
import { deploys } from './deploys.js'
import { jobs } from './jobs.js'
import { locks } from './locks.js'
import type { Setting, Workload } from './workload.js'

/** By the start of the names of their sessions. */
export const WORKLOADS = {
  lock: locks,
  counter: counters,
  deploys,
  club,
  jobs,
} satisfies Record<string, (setting: Setting) => Workload>

export type WorkloadName = keyof typeof WORKLOADS
