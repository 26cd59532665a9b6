import { channel } from './channel.js'
import { counters } from './counters.js'
import { election } from './election.js'
import { group } from './group.js'
import { httpCounters, httpLocks } from './http.js'
import { locks } from './locks.js'
import { pairs } from './pairs.js'
import { pool } from './pool.js'
import { rate } from './rate.js'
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
    httpLocks,
    httpCounters,
  }),
)
