// Renders /metrics. Petrel's own figures are read from the node at each scrape, and prom-client adds those of the process.
// This file is loaded at the first scrape, because prom-client adds about 8 MB and 50 ms to the start of a node.
import { statfs } from 'node:fs/promises'
import { AggregatorRegistry, collectDefaultMetrics, type PrometheusContentType, Registry } from 'prom-client'
import type { Scope } from '../../api/admin.js'
import { isVoter } from '../../raft/quorum.js'
import { counter, gauge, histogram, type Sample } from './metric-forms.js'
import type { NodeComponents } from './node-components.js'
import { describeWork } from './work-metrics.js'

const processMetrics = new Registry()
collectDefaultMetrics({ register: processMetrics })
// These gauges are named like counters, which Prometheus's linter refuses. Each is only the sum of another metric.
for (const kind of ['handles', 'requests', 'resources'])
  processMetrics.removeSingleMetric(`nodejs_active_${kind}_total`)

const labelledBy = (label: string, values: Record<string, number>): Sample[] =>
  Object.entries(values).map(([key, value]) => ({ value, labels: { [label]: key } }))

export async function renderMetrics(node: NodeComponents, scope: Scope): Promise<string> {
  const { config, replica, service, network, certificate, counters } = node
  const disk = await statfs(config.dataFolder).catch(() => undefined)
  const { raft, machine, consistency } = replica
  const { membership } = raft.log
  const voters = membership.members.filter(({ id }) => isVoter(membership, id))
  const linked = voters.filter(({ id }) => id === raft.id || network.isLinkedTo(id))
  const { sessions, leases, waiters } = machine.counts
  const { agreed, differed } = consistency.counts
  const [messaging, workflows] = [machine.messaging.views.counts(), machine.workflows.views.counts()]
  const memory = machine.memory.view()
  const requests = [...counters.requests].flatMap(([route, byStatus]) =>
    [...byStatus].map(([status, count]): Sample => ({ value: count, labels: { route, status } })),
  )
  const metrics = [
    gauge('has_leader', 'Whether this node knows of a leader.', raft.leader !== null),
    gauge('is_leader', 'Whether this node leads.', raft.role === 'leader'),
    gauge('term', 'The Raft term.', raft.term),
    counter('leader_changes_total', 'Elections that this node has seen won since its first.', counters.leaderChanges),
    gauge('applied_index', 'The last entry that this node has applied.', replica.applied),
    gauge('commit_index', 'The last entry that this node knows to be committed.', raft.log.commit),
    gauge('members', 'Members, with those that do not vote.', membership.members.length),
    gauge('voters', 'Members that vote.', voters.length),
    gauge('voters_linked', 'Voters that are this node or have a link to it.', linked.length),
    counter('state_comparisons_total', "Comparisons of this node's state hash with another's.", agreed + differed),
    counter('state_mismatches_total', 'Comparisons in which the state hashes differed.', differed),
    gauge('sessions', 'Sessions in the cluster.', sessions),
    gauge('leases', 'Leases in the cluster.', leases),
    gauge('waiters', 'Waiting requests in the cluster.', waiters),
    gauge('messages', 'Stored messages of channels and groups.', messaging.messages),
    gauge('message_bytes', 'What they take up of the limit messageBytes.', messaging.bytes),
    gauge(
      'groups_without_primary',
      'Groups that have pending messages and no primary.',
      messaging.groupsWithoutPrimary,
    ),
    gauge('group_messages_pending', 'Messages that groups have yet to handle.', messaging.pending),
    gauge('group_messages_parked', 'Messages that have used up their attempts.', messaging.parked),
    gauge('runs', 'Runs of workflows, with those that have ended and are still kept.', workflows.runs),
    gauge('workflow_bytes', 'What they take up of the limit workflowBytes.', workflows.bytes),
    gauge('incidents', 'Tasks that have failed for good, and wait for a person.', workflows.incidents),
    gauge('tasks_queued', 'Attempts and decisions that wait for a worker.', machine.workflows.views.countQueuedJobs()),
    gauge('receipts', 'Answers that the cluster remembers for HTTP callers.', machine.receiptCount),
    gauge('memory_used_bytes', 'The estimated heap that the replicated state takes on each node.', memory.usedBytes),
    gauge('memory_kind_bytes', 'The same, by kind of record.', labelledBy('kind', memory.usedByKind)),
    gauge('memory_budget_bytes', 'The estimate past which new work is refused.', memory.budgetBytes ?? Infinity),
    gauge('connections', 'WebSocket clients and open HTTP calls on this node.', service.clientCount),
    gauge('client_memory_bytes', 'Memory held for clients outside the replicated state.', service.memory.bytes),
    counter('client_evictions_total', 'Buffers and connections dropped to free that memory.', service.memory.evictions),
    gauge('limit', "The cluster's limits.", labelledBy('name', machine.settings.limits)),
    gauge('disk_free_bytes', "Space left on the data folder's file system.", disk && disk.bavail * disk.bsize),
    gauge('disk_size_bytes', "The size of the data folder's file system.", disk && disk.blocks * disk.bsize),
    gauge(
      'certificate_expiry_timestamp_seconds',
      'When the certificate that this node serves expires.',
      certificate && certificate.expiresAt.getTime() / 1000,
    ),
    histogram('disk_sync_seconds', 'How long a synced write of the log or a checkpoint takes.', [[{}, counters.syncs]]),
    counter('http_requests_total', 'HTTP calls that this node has answered.', requests),
    ...describeWork(node.workCounters, node.workSurveyor.survey, scope),
  ]
  const nodeMetrics = AggregatorRegistry.aggregate<PrometheusContentType>([metrics.filter((one) => one !== undefined)])
  return Registry.merge([nodeMetrics, processMetrics]).metrics()
}
