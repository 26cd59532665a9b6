import { checkEndpoints } from '../client/arguments.js'
import { systemPlatform } from '../client/platform.js'
import { type ClusterStatus, clusterStatus } from '../client/status.js'
import type { ClientFlags } from './options.js'
import { report, table } from './output.js'

export function statusOf(endpoints: string[]): Promise<ClusterStatus> {
  return clusterStatus(endpoints, { ...systemPlatform, clientKey: systemPlatform.newKey() })
}

export async function status({ endpoints, json }: ClientFlags): Promise<void> {
  report(await statusOf(checkEndpoints(endpoints)), json, ({ leader, nodes }) => [
    leader === null ? 'no leader' : `leader: ${leader}`,
    ...table(
      ['NODE', 'ENDPOINT', 'REACHABLE', 'VOTER', 'ROLE', 'TERM', 'APPLIED', 'STATE HASH'],
      nodes.map((n) => [n.id, n.endpoint, n.reachable, n.voter, n.role, n.term, n.applied, n.stateHash]),
    ),
  ])
}
