import { pipeline } from 'node:stream/promises'
import type { SnapshotReader } from '../../../replica/ports.js'
import { encodeBackup } from '../../../storage/backup.js'
import { PetrelError } from '../../../wire/errors.js'
import { route } from '../route.js'

const READY_WITHIN_MS = 1000
const BACKUP_WITHIN_MS = 5000
/** A reader that is open keeps LevelDB from freeing space. */
const STALLED_BACKUP_MS = 30_000
const METRICS_TYPE = 'text/plain; version=0.0.4; charset=utf-8'

export const NODE_ROUTES = [
  route({
    name: 'getHealth',
    method: 'GET',
    path: '/healthz',
    summary: 'Whether this node runs and its disk answers.',
    access: 'public',
    answer: 'Health',
    handle({ visit }) {
      if (visit.node.replica.raft.diskStalled) throw new PetrelError('UNAVAILABLE', 'the disk does not answer')
      return { healthy: true as const }
    },
  }),
  route({
    name: 'getReadiness',
    method: 'GET',
    path: '/readyz',
    summary: 'Whether this node votes, has a majority and has caught up.',
    access: 'public',
    answer: 'Readiness',
    async handle({ visit }) {
      await visit.catchUp(READY_WITHIN_MS)
      // A rolling restart must not go on to the next voter before this one counts.
      if (visit.node.replica.raft.role === 'learner') throw new PetrelError('UNAVAILABLE', 'this node has no vote')
      return { ready: true as const }
    },
  }),
  route({
    name: 'getMetrics',
    method: 'GET',
    path: '/metrics',
    summary: 'Metrics for Prometheus.',
    access: 'vital',
    answer: { writes: 'text/plain' },
    async handle({ visit, response }) {
      const { renderMetrics } = await import('../metrics.js')
      const text = await renderMetrics(visit.node, visit.lobby)
      response.setHeader('content-type', METRICS_TYPE).end(text)
    },
  }),
  route({
    name: 'getStatus',
    method: 'GET',
    path: '/v1/status',
    summary: "This node's own view of the cluster. It needs no leader.",
    answer: 'Status',
    async handle({ visit }) {
      const status = await visit.ask({ type: 'status' })
      const { cluster, leader } = visit.node.gateway.view.notice()
      return { cluster, leader, ...status }
    },
  }),
  route({
    name: 'getBackup',
    method: 'GET',
    path: '/v1/backup',
    summary: 'A backup that holds every confirmed write.',
    access: 'vital',
    answer: { writes: 'application/octet-stream' },
    async handle({ visit, response }) {
      const { cluster, replica } = visit.node
      visit.requireAdmin()
      await visit.catchUp(BACKUP_WITHIN_MS)
      const reader = await new Promise<SnapshotReader>((resolve) => replica.openSnapshot(resolve))
      response.setTimeout(STALLED_BACKUP_MS, () => response.destroy())
      response.writeHead(200, { 'content-type': 'application/octet-stream' })
      await pipeline(encodeBackup(cluster, reader), response, { signal: visit.signal }).finally(() => reader.close())
    },
  }),
]
