// Loaded at the first scrape. Petrel's own figures are read from the node then, and prom-client adds the process's.
import { statfs } from 'node:fs/promises'
import { collectDefaultMetrics, Registry } from 'prom-client'
import { isVoter } from '../../raft/quorum.js'
import type { NodeComponents } from './node-components.js'

/** What follows the metric's name on its line, and the value. No label holds a user's text. */
type Sample = [suffix: string, value: number]

const processMetrics = new Registry()
collectDefaultMetrics({ register: processMetrics })
// Gauges that are named like counters, which Prometheus's linter refuses. Each is the sum of another.
for (const kind of ['handles', 'requests', 'resources'])
  processMetrics.removeSingleMetric(`nodejs_active_${kind}_total`)

const metric = (type: string) => (name: string, help: string, value: number | boolean | Sample[] | undefined) => {
  if (value === undefined) return ''
  const samples: Sample[] = Array.isArray(value) ? value : [['', Number(value)]]
  const lines = samples.map(([suffix, figure]) => `petrel_${name}${suffix} ${figure < Infinity ? figure : '+Inf'}\n`)
  return `# HELP petrel_${name} ${help}\n# TYPE petrel_${name} ${type}\n${lines.join('')}`
}

const [gauge, counter, histogram] = [metric('gauge'), metric('counter'), metric('histogram')]

export async function renderMetrics(node: NodeComponents): Promise<string> {
  const { config, replica, service, network, certificate, counters } = node
  const disk = await statfs(config.dataFolder).catch(() => undefined)
  const { raft, machine, consistency } = replica
  const { membership } = raft.log
  const voters = membership.members.filter(({ id }) => isVoter(membership, id))
  const linked = voters.filter(({ id }) => id === raft.id || network.isLinkedTo(id))
  const { sessions, leases, waiters } = machine.counts
  const { agreed, differed } = consistency.counts
  const { syncs } = counters
  const [messaging, workflows] = [machine.messaging.views.counts(), machine.workflows.views.counts()]
  const memory = machine.memory.view()
  const limits = Object.entries(machine.settings.limits).map(([name, max]): Sample => [`{name="${name}"}`, max])
  const requests = [...counters.requests].flatMap(([route, byStatus]) =>
    [...byStatus].map(([status, count]): Sample => [`{route="${route}",status="${status}"}`, count]),
  )
  return [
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
    gauge(
      'memory_kind_bytes',
      'The same, by kind of record.',
      Object.entries(memory.usedByKind).map(([kind, bytes]): Sample => [`{kind="${kind}"}`, bytes]),
    ),
    gauge('memory_budget_bytes', 'The estimate past which new work is refused.', memory.budgetBytes ?? Infinity),
    gauge('connections', 'WebSocket clients and open HTTP calls on this node.', service.clientCount),
    gauge('client_memory_bytes', 'Memory held for clients outside the replicated state.', service.memory.bytes),
    counter('client_evictions_total', 'Buffers and connections dropped to free that memory.', service.memory.evictions),
    gauge('limit', "The cluster's limits.", limits),
    gauge('disk_free_bytes', "Space left on the data folder's file system.", disk && disk.bavail * disk.bsize),
    gauge('disk_size_bytes', "The size of the data folder's file system.", disk && disk.blocks * disk.bsize),
    gauge(
      'certificate_expiry_timestamp_seconds',
      'When the certificate that this node serves expires.',
      certificate && certificate.expiresAt.getTime() / 1000,
    ),
    histogram('disk_sync_seconds', 'How long a synced write of the log or a checkpoint takes.', [
      ...syncs.buckets.map(({ bound, count }): Sample => [`_bucket{le="${bound < Infinity ? bound : '+Inf'}"}`, count]),
      ['_sum', syncs.seconds],
      ['_count', syncs.count],
    ]),
    counter('http_requests_total', 'HTTP calls that this node has answered.', requests),
    await processMetrics.metrics(),
  ].join('')
}
