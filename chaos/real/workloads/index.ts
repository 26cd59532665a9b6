import { channel } from './channel.js'
import { counters } from './counters.js'
import { election } from './election.js'
import { group } from './group.js'
import { httpCounters, httpLocks } from './http.js'
import { locks } from './locks.js'
import { pairs } from './pairs.js'
import { pool } from './pool.js'
import { rate } from './rate.js'
import { children, forEach } from './runs/fan-out.js'
import { runLock } from './runs/run-lock.js'
import { schedules } from './runs/schedules.js'
import { signals } from './runs/signals.js'
import { sleeps } from './runs/sleeps.js'
import { undo } from './runs/undo.js'
import { until } from './runs/until.js'
import { rwLock } from './rw-lock.js'
import { semaphore } from './semaphore.js'
import { workflow } from './workflow.js'
import type { Workload } from './workload.js'

export const WORKLOADS = new Map<string, Workload>(
  Object.entries({
    locks,
    pool,
    counters,
    semaphore,
    pairs,
    rwLock,
    election,
    rate,
    channel,
    group,
    workflow,
    sleeps,
    signals,
    forEach,
    until,
    children,
    undo,
    runLock,
    schedules,
    httpLocks,
    httpCounters,
  }),
)
