import type { Moment, SimOptions } from './cluster.js'
import { type FaultName, FAULTS } from './faults.js'
import { Dice } from './random.js'
import { WORKLOADS, type WorkloadName } from './workloads/index.js'

/** A client gives its lease up a tenth early, which covers one clock this slow against another this fast. */
const MOST_DRIFT = 0.05

/** What one seed tries. Each leaves out many faults and workloads, since some bugs show only when those are absent. */
export interface Plan {
  cluster: SimOptions
  latencyMs: number
  syncMs: number
  stormMs: number
  faults: FaultName[]
  ambushes: Moment[]
  faultEveryMs: number
  longestFaultMs: number
  workloads: WorkloadName[]
  users: number
  ttlsMs: number[]
  /** The mean rest between two steps of a task. */
  restMs: number
}

export function planOf(seed: number): Plan {
  // The run itself draws from the seed, so the plan takes another sequence.
  const dice = new Dice(~seed)
  const faultEveryMs = Math.round(dice.scale(150, 2000))
  return {
    cluster: {
      seed,
      size: dice.pick([1, 2, 3, 3, 3, 3, 3, 4, 5, 5, 6, 7]),
      drift: dice.pick([0, MOST_DRIFT]),
      electionTimeoutMs: dice.pick([150, 300, 300, 600]),
      checkpointEntries: dice.pick([1, 4, 16, 64, 4096]),
      snapshotChunkBytes: dice.pick([100, 1000, 256 * 1024]),
      maxAppendBytes: dice.pick([1, 500, 256 * 1024]),
      maxAppendsInFlight: dice.pick([1, 4, 256]),
      maxBacklogBytes: dice.pick([4096, 16 * 1024 * 1024, 16 * 1024 * 1024]),
      restores: dice.pick([0.005, 0.02, 0.05]),
      hashes: dice.pick([0, 0.1, 1]),
    },
    latencyMs: dice.pick([0.2, 1, 10]),
    syncMs: dice.pick([0.3, 2, 15]),
    stormMs: 20_000,
    faults: dice.some(Object.keys(FAULTS) as FaultName[]),
    ambushes: dice.some<Moment>(['syncing', 'voted', 'elected', 'snapshot']),
    faultEveryMs,
    longestFaultMs: Math.min(12_000, Math.round(faultEveryMs * dice.scale(1, 8))),
    workloads: dice.some(Object.keys(WORKLOADS) as WorkloadName[]),
    users: dice.pick([2, 3, 4, 5]),
    ttlsMs: dice.some([1000, 2000, 5000]),
    restMs: Math.round(dice.scale(100, 800)),
  }
}
