import type { Calendar } from '../core/calendar.js'
import type { Cleanups } from '../core/cleanups.js'
import type { Counters } from '../core/counters.js'
import type { Leases } from '../core/leases.js'
import type { Recalls } from '../core/recalls.js'
import type { Settings } from '../core/settings.js'
import type { WorkLimit } from '../core/work-limit.js'
import type { MemoryBudget } from '../memory/budget.js'
import type { Requests } from '../sessions/requests.js'
import type { Store } from '../store.js'
import { Workers } from './dispatch/workers.js'
import { HistoryWriter } from './history-writer.js'
import { RunInterpreter } from './interpreter.js'
import { JobRevocation } from './job-revocation.js'
import { Jobs } from './jobs.js'
import { RunGrants } from './run-grants.js'
import { Runs } from './runs.js'
import type { Delegator } from './task-context.js'
import { TaskGrants } from './task-grants.js'
import { WorkflowVersions } from './versions.js'

/** The parts of the rest of the machine that workflows use. */
export interface WorkflowDependencies {
  store: Store
  calendar: Calendar
  counters: Counters
  settings: Settings
  memory: MemoryBudget
  work: WorkLimit
  cleanups: Cleanups
  leases: Leases
  recalls: Recalls
  requests: Requests
  /** Tells this node that a worker's inbox has a new job, so that the node can deliver it. */
  announce: (inbox: string) => void
}

export type WorkflowComponents = ReturnType<typeof createComponents>

/**
 * Creates the tables of workflows and the objects that work on them. Tables are restored in the order in which they are
 * created, so versions must come before runs, and runs and workers before jobs.
 */
export function createComponents(dependencies: WorkflowDependencies, delegation: Delegator) {
  const { store, counters, settings, memory, work, cleanups, leases, recalls, requests } = dependencies
  const historyWriter = new HistoryWriter(dependencies.calendar, counters, memory)
  const versions = new WorkflowVersions(store, settings, memory)
  const runs = new Runs(store, versions, historyWriter, memory)
  const workers = new Workers(store)
  const jobs = new Jobs(store, counters, runs, workers, dependencies.calendar)
  const taskGrants = new TaskGrants(settings, counters, historyWriter, jobs, requests, recalls, work)
  const revocation = new JobRevocation(jobs, workers, taskGrants, leases, recalls)
  const interpreter = new RunInterpreter(
    settings,
    counters,
    historyWriter,
    runs,
    jobs,
    taskGrants,
    revocation,
    delegation,
    work,
    memory,
    cleanups,
  )
  const components = {
    ...dependencies,
    historyWriter,
    versions,
    runs,
    workers,
    jobs,
    taskGrants,
    revocation,
    interpreter,
    delegation,
  }
  return { ...components, runGrants: new RunGrants(store, components) }
}
