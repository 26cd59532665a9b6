import { type ClusterStatus, PetrelError } from 'petrel'
import { useEffect, useRef } from 'preact/hooks'
import { type Live, READ_EVERY_MS, useCluster, useLive } from './live.js'
import { type NodeCheck, useNodeChecks } from './node-checks.js'

export const PLOTTED_MS = 120_000
/** In a browser, `status` waits 6.5 seconds for a node that does not answer, and then reports the others. */
const STATUS_OVERDUE_MS = 8000

/** The leader's traffic between two reads. A field is null if nothing was measured. */
export interface Sample {
  at: number
  perSecond: number | null
  commitMs: number | null
}

export type NodeReport = ClusterStatus['nodes'][number]

export interface LiveStatus extends Live<ClusterStatus & { askedAt: number; samples: Sample[] }> {
  /** The checks of the reachable nodes, by endpoint. */
  checks: Map<string, NodeCheck>
}

/** Follows the nodes' status and the leader's traffic, and notices when the cluster stops accepting the token. */
export function useClusterStatus(): LiveStatus {
  const { onTokenRefused } = useCluster()
  const last = useRef<{ at: number; leader?: NodeReport; samples: Sample[] }>({ at: 0, samples: [] })
  const live = useLive(
    async (client) => {
      const at = performance.now()
      const status = await client.status({ hash: false })
      const leader = status.nodes.find(({ id }) => id === status.leader)
      const { current: before } = last
      const [now, then] = [leader?.vitals?.traffic, before.leader?.vitals?.traffic]
      const sample: Sample = { at, perSecond: null, commitMs: null }
      // The counters can be compared only within one term, since a new term may mean another leader or a restart.
      if (now && then && leader?.term === before.leader?.term) {
        sample.perSecond = (1000 * (now.operations - then.operations)) / (at - before.at)
        if (now.commits > then.commits) sample.commitMs = (now.commitMs - then.commitMs) / (now.commits - then.commits)
      }
      const samples = [...before.samples.filter((one) => at - one.at < PLOTTED_MS), sample]
      last.current = { at, leader, samples }
      return { ...status, askedAt: at, samples }
    },
    [],
    { overdueMs: STATUS_OVERDUE_MS, maxPauseMs: READ_EVERY_MS / 2 },
  )
  const { value, error } = live
  // Every valid token may read the status, so this refusal is of the token itself and not of its scope.
  useEffect(() => {
    if (error instanceof PetrelError && error.code === 'FORBIDDEN') onTokenRefused(error)
  }, [error])
  const reachable = error === undefined ? (value?.nodes.filter((node) => node.reachable) ?? []) : []
  return { ...live, checks: useNodeChecks(reachable.map(({ endpoint }) => endpoint)) }
}
