import { channels } from './channels.js'
import { cooldowns } from './cooldowns.js'
import { counters } from './counters.js'
import { deploys } from './deploys.js'
import { club } from './enrolments.js'
import { fanOuts } from './fan-outs.js'
import { groups } from './groups.js'
import { jobs } from './jobs.js'
import { locks } from './locks.js'
import { owners } from './owners.js'
import { rates } from './rates.js'
import { barriers, elections, rwLocks, semaphores } from './recipes.js'
import { revocations } from './revocations.js'
import { sagas } from './sagas.js'
import { schedules } from './schedules.js'
import { signals } from './signals.js'
import { sleeps } from './sleeps.js'
import { tenants } from './tenants.js'
import { updates } from './updates.js'
import { workflows } from './workflows.js'
import type { WorkloadContext, Workload } from './workload.js'

/** The workloads, by the prefix of their sessions' names. */
export const WORKLOADS = {
  lock: locks,
  counter: counters,
  deploys,
  club,
  jobs,
  tenants,
  semaphore: semaphores,
  rwLock: rwLocks,
  barrier: barriers,
  election: elections,
  rate: rates,
  cooldown: cooldowns,
  update: updates,
  revocation: revocations,
  owned: owners,
  channel: channels,
  group: groups,
  workflow: workflows,
  signal: signals,
  sleep: sleeps,
  saga: sagas,
  batch: fanOuts,
  schedule: schedules,
} satisfies Record<string, (setting: WorkloadContext) => Workload>

export type WorkloadName = keyof typeof WORKLOADS
