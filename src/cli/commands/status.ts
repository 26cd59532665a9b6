// `petrel status` asks each node about itself, so it works even while the cluster has no leader.
import type { Command } from 'commander'
import { budgetForHeap, formatBytes, MEMORY_KINDS } from '../../api/memory.js'
import { describeWaitingUpgrade } from '../../api/versions.js'
import type { MemoryView } from '../../api/views/cluster.js'
import { checkEndpoints } from '../../client/connection/endpoints.js'
import type { Access } from '../../client/connection/access.js'
import { type ClusterStatus, clusterStatus } from '../../client/status.js'
import { systemPlatform } from '../../client/system-platform.js'
import { accessFrom } from '../cluster-access.js'
import { type ClientFlags, withClientOptions } from '../options.js'
import { report, table } from '../output.js'

/** Work is refused when it would exceed the budget, so a full cluster usually stays just below 100%. */
const FULL_SHARE = 0.98

export function defineStatus(command: Command): void {
  withClientOptions(command).action(status)
}

/** Asks the nodes for their status, without creating a client. */
export function statusOf(endpoints: string[], access: Access = {}): Promise<ClusterStatus> {
  return clusterStatus(endpoints, { ...systemPlatform, access, clientKey: systemPlatform.newKey() })
}

async function status(flags: ClientFlags): Promise<void> {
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

/** Returns the memory use that the most up-to-date node reports. A node of release 0.1.0 reports none. */
export function memoryOf(nodes: ClusterStatus['nodes']): MemoryView | undefined {
  const [latest] = nodes.toSorted((a, b) => (b.applied ?? -1) - (a.applied ?? -1))
  return latest?.vitals?.memory
}

function describeMemory(memory: MemoryView | undefined): string[] {
  if (memory === undefined) return []
  const { usedBytes, budgetBytes, smallestHeapBytes, usedByKind } = memory
  if (budgetBytes === null) return []
  const source = budgetBytes < budgetForHeap(smallestHeapBytes ?? Infinity) ? ', set by the limit memoryBytes' : ''
  const heap = smallestHeapBytes === null ? '' : `; the smallest voter's heap is ${formatBytes(smallestHeapBytes)}`
  const largest = MEMORY_KINDS.reduce((most, kind) => (usedByKind[kind] > usedByKind[most] ? kind : most))
  const lines = [
    `memory: ${formatBytes(usedBytes)} of a budget of ${formatBytes(budgetBytes)}${source}${heap}`,
    `the kind of record that takes the most memory: ${largest}, with ${formatBytes(usedByKind[largest])}`,
  ]
  if (usedBytes >= FULL_SHARE * budgetBytes)
    lines.push('the memory budget is full: new work that does not fit is refused with LIMIT')
  return lines
}
