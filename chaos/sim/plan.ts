import { Prng } from '../random.js'
import type { ClientPlan } from './client-plan.js'
import type { Moment, SimOptions } from './cluster.js'
import { DAMAGE_FAULTS } from './damage-faults.js'
import { type FaultName, TRANSIENT_FAULTS } from './faults.js'
import { MEMBER_FAULTS } from './member-faults.js'
import { WORKLOADS, type WorkloadName } from './workloads/index.js'

/**
 * A client gives up its lease a tenth of the TTL early. That margin covers one clock that is this much slow against
 * another that is this much fast.
 */
const MAX_DRIFT = 0.05

const GENTLE_FAULTS: FaultName[] = [
  'kill',
  'power-cut',
  'pause',
  'closed-links',
  'hand-over',
  'client-reset',
  'lost-reply',
  'lost-grant',
]

/** The cluster may grow by this many members beyond its initial size. */
const SPARE_NAMES = 2

/**
 * The configuration of one run, derived from its seed. Each plan leaves out many faults and workloads, because some
 * bugs show only when others are absent. `--trace` prints the plan as JSON.
 */
export interface Plan extends ClientPlan {
  cluster: SimOptions
  latencyMs: number
  syncMs: number
  faults: FaultName[]
  /** The membership changes and damage faults, which are injected in addition to `faults`. */
  upheavals: FaultName[]
  /** The critical points in a node's work that may trigger an extra fault on that node. */
  ambushes: Moment[]
  faultEveryMs: number
  longestFaultMs: number
  /** The time at which an operator first tries to upgrade. It is set only for a cluster that starts at version 1. */
  upgradeAtMs?: number
  /**
   * A work limit so low that the machine spreads even small steps over several entries. The run sets it as early as it
   * can.
   */
  workPerEntry?: number
}

export function planOf(seed: number): Plan {
  // The run draws its random numbers from the same seed, so the plan inverts the seed to get a different sequence.
  const prng = new Prng(~seed)
  const plan = withMembershipFaults(fixedPlanOf(seed, prng), prng)
  if (prng.chance(0.2)) {
    plan.cluster.version = 1
    plan.upgradeAtMs = Math.round(prng.next() * plan.stormMs)
  }
  if (prng.chance(1 / 3)) plan.workPerEntry = prng.pick([1, 2, 4])
  return plan
}

function withMembershipFaults(plan: FixedPlan, prng: Prng): Plan {
  const namesUpTo = (count: number): string[] => Array.from({ length: count }, (_, at) => `n${at + 1}`)
  const { size = 0 } = plan.cluster
  if (prng.chance(0.5)) return { ...plan, upheavals: [], names: namesUpTo(size) }
  const changes = Object.keys(MEMBER_FAULTS) as FaultName[]
  const damage = Object.keys(DAMAGE_FAULTS) as FaultName[]
  return {
    ...plan,
    cluster: { ...plan.cluster, hashIntervalMs: prng.pick([100, 500, 2000]) },
    upheavals: prng.pick([changes, prng.some(damage), [...changes, ...prng.some(damage)]]),
    names: namesUpTo(size + SPARE_NAMES),
    ambushes: plan.gentle ? [] : [...plan.ambushes, 'changing'],
  }
}

type FixedPlan = Omit<Plan, 'upheavals' | 'names'>

function fixedPlanOf(seed: number, prng: Prng): FixedPlan {
  // All runs cost about the same. A busy run is short, and a quiet run is long enough for every timer to matter.
  const restMs = Math.round(prng.scale(30, 8000))
  const stormMs = 2500 + 15 * restMs
  const faultEveryMs = Math.round(stormMs / prng.scale(8, 50))
  const plan: FixedPlan = {
    cluster: {
      seed,
      size: prng.pick([1, 2, 3, 3, 3, 3, 3, 4, 5, 5, 6, 7]),
      drift: prng.pick([0, MAX_DRIFT]),
      electionTimeoutMs: prng.pick([150, 300, 300, 600]),
      checkpointEntries: prng.pick([1, 4, 16, 64, 4096]),
      snapshotChunkBytes: prng.pick([100, 1000, 256 * 1024]),
      maxAppendBytes: prng.pick([1, 500, 256 * 1024]),
      maxAppendsInFlight: prng.pick([1, 4, 256]),
      maxBacklogBytes: prng.pick([4096, 16 * 1024 * 1024, 16 * 1024 * 1024]),
      quickSyncs: prng.pick([0, 0, 0.5, 0.95]),
      admissionWindowBytes: prng.pick([1000, 256 * 1024]),
      restores: prng.pick([0.005, 0.02, 0.05]),
      hashes: prng.pick([0, 0.1, 1]),
    },
    latencyMs: prng.pick([0.2, 1, 10]),
    syncMs: prng.pick([0.3, 2, 15]),
    stormMs,
    gentle: false,
    faults: prng.some(Object.keys(TRANSIENT_FAULTS) as FaultName[]),
    ambushes: prng.some<Moment>(['syncing', 'voted', 'elected', 'snapshot']),
    faultEveryMs,
    longestFaultMs: Math.round(faultEveryMs * prng.scale(1, 8)),
    workloads: prng.shuffled(Object.keys(WORKLOADS) as WorkloadName[]).slice(0, prng.pick([1, 2, 3, 4, 6])),
    users: prng.pick([2, 3, 4, 5]),
    ttlsMs: prng.some([2, 4, 8].map((times) => times * Math.max(500, restMs))),
    restMs,
  }
  if (!prng.chance(0.1)) return plan
  const { drift, restores, hashes } = plan.cluster
  return {
    ...plan,
    // A gentle run keeps the default limits, because a cluster with tiny windows and chunks may take seconds to
    // recover.
    cluster: { seed, size: prng.pick([3, 3, 5]), checkpointEntries: 16, drift, restores, hashes },
    gentle: true,
    faults: prng.some(GENTLE_FAULTS),
    ambushes: [],
    ttlsMs: [10_000],
  }
}
