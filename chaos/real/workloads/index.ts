import { counters } from './counters.js'
import { locks } from './locks.js'
import { pool } from './pool.js'
import type { Workload } from './workload.js'

export const WORKLOADS = new Map<string, Workload>(Object.entries({ locks, pool, counters }))
