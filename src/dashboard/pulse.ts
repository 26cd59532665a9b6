import type { ClusterStatus } from 'petrel'
import { useRef } from 'preact/hooks'
import { type Live, useLive } from './live.js'

export const PLOTTED_MS = 120_000

/** Null where nothing was measured. */
export interface Sample {
  at: number
  perSecond: number | null
  commitMs: number | null
}

export type Pulse = Live<ClusterStatus & { samples: Sample[] }>

/** The nodes' status, and the leader's traffic between each two readings. */
export function usePulse(): Pulse {
  const last = useRef<{ at: number; leader?: ClusterStatus['nodes'][number]; samples: Sample[] }>({
    at: 0,
    samples: [],
  })
  return useLive(async (client) => {
    const at = performance.now()
    const status = await client.status({ hash: false })
    const leader = status.nodes.find(({ id }) => id === status.leader)
    const { current: before } = last
    const [now, then] = [leader?.vitals?.traffic, before.leader?.vitals?.traffic]
    const sample: Sample = { at, perSecond: null, commitMs: null }
    // One term has one leader, and that has not restarted.
    if (now && then && leader?.term === before.leader?.term) {
      sample.perSecond = (1000 * (now.operations - then.operations)) / (at - before.at)
      if (now.commits > then.commits) sample.commitMs = (now.commitMs - then.commitMs) / (now.commits - then.commits)
    }
    const samples = [...before.samples.filter((one) => at - one.at < PLOTTED_MS), sample]
    last.current = { at, leader, samples }
    return { ...status, samples }
  }, [])
}
