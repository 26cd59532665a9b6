import { describeWaitingUpgrade } from '../../api/versions.js'
import { checkEndpoints } from '../../client/arguments.js'
import type { Access } from '../../client/connection/access.js'
import { systemPlatform } from '../../client/system-platform.js'
import { type ClusterStatus, clusterStatus } from '../../client/status.js'
import { accessFrom } from '../cluster-access.js'
import { describeMemory, memoryOf } from '../memory-report.js'
import type { ClientFlags } from '../options.js'
import { report, table } from '../output.js'

export function statusOf(endpoints: string[], access: Access = {}): Promise<ClusterStatus> {
  return clusterStatus(endpoints, { ...systemPlatform, access, clientKey: systemPlatform.newKey() })
}

export async function status(flags: ClientFlags): Promise<void> {
  report(await statusOf(checkEndpoints(flags.endpoints), await accessFrom(flags)), flags.json, ({ leader, nodes }) => [
    leader === null ? 'no leader' : `leader: ${leader}`,
    ...table(
      ['NODE', 'ENDPOINT', 'REACHABLE', 'VOTER', 'ROLE', 'TERM', 'APPLIED', 'STATE HASH'],
      nodes.map((n) => [n.id, n.endpoint, n.reachable, n.voter, n.role, n.term, n.applied, n.stateHash]),
    ),
    ...nodes.flatMap(({ id, differsFrom }) =>
      differsFrom?.length ? `alarm: the state of ${id} differs from that of ${differsFrom.join(', ')}` : [],
    ),
    ...nodes.flatMap(({ id, vitals }) =>
      vitals?.conflicts ? `alarm: ${id} found committed entries that conflict, so acknowledged writes were lost` : [],
    ),
    ...describeMemory(memoryOf(nodes)),
    ...waitingUpgradeOf(nodes),
  ])
}

function waitingUpgradeOf(nodes: ClusterStatus['nodes']): string[] {
  const running = Math.max(...nodes.map(({ clusterVersion }) => clusterVersion ?? 0))
  const available = Math.max(...nodes.map(({ version }) => version ?? 0))
  if (available <= running) return []
  const behind = nodes.filter(({ version }) => version !== null && version < available).map(({ id }) => id)
  const stillOld = behind.length > 0 ? [`still on the older release: ${behind.join(', ')}`] : []
  return [describeWaitingUpgrade(running, available), ...stillOld]
}
