import type { Counters } from '../counters.js'
import type { Leases } from '../leases.js'
import type { MemoryBudget } from '../memory/budget.js'
import type { Recalls } from '../recalls.js'
import type { Requests } from '../sessions/requests.js'
import type { Settings } from '../settings.js'
import type { Store } from '../store.js'
import type { WorkLimit } from '../work.js'
import { Chronicle } from './chronicle.js'
import { Custody } from './custody.js'
import { Flow } from './flow.js'
import { Holds } from './holds.js'
import { Jobs } from './jobs.js'
import { Runs } from './runs.js'
import { Versions } from './versions.js'
import { Workers } from './workers.js'

/** What workflows need of the rest of the machine. */
export interface Surroundings {
  store: Store
  counters: Counters
  settings: Settings
  memory: MemoryBudget
  work: WorkLimit
  leases: Leases
  recalls: Recalls
  requests: Requests
  /** Tells this node that an inbox has something new. */
  announce: (inbox: string) => void
}

export type Parts = ReturnType<typeof makeParts>

/** Tables are restored in the order in which they are made. */
export function makeParts(surroundings: Surroundings) {
  const { store, counters, settings, memory, leases, recalls, requests } = surroundings
  const chronicle = new Chronicle(store, counters, memory)
  const versions = new Versions(store, settings, memory)
  const runs = new Runs(store, versions, chronicle, memory)
  const workers = new Workers(store)
  const jobs = new Jobs(store, counters, runs, workers)
  const holds = new Holds(settings, counters, chronicle, jobs, requests, recalls)
  const custody = new Custody(jobs, workers, holds, leases, recalls)
  const flow = new Flow(settings, counters, chronicle, runs, jobs, holds, custody)
  return { ...surroundings, chronicle, versions, runs, workers, jobs, holds, custody, flow }
}
