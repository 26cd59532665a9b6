// The routes that concern one node: probes, metrics, status and backups.
import { pipeline } from 'node:stream/promises'
import { PetrelError } from '../../../api/errors.js'
import type { SnapshotReader } from '../../../replica/interfaces.js'
import { encodeBackup } from '../../../storage/backup.js'
import { route } from '../route.js'

const READY_WITHIN_MS = 1000
const BACKUP_WITHIN_MS = 5000
/**
 * A backup whose caller stops reading for this long is ended, because an open snapshot keeps LevelDB from freeing
 * space.
 */
const STALLED_BACKUP_MS = 30_000
/** A scrape that has waited this long for a new survey of the work gets the previous one, so that it does not time out. */
const SURVEY_WITHIN_MS = 2000
const METRICS_TYPE = 'text/plain; version=0.0.4; charset=utf-8'

export const NODE_ROUTES = [
  route({
    name: 'getHealth',
    method: 'GET',
    path: '/healthz',
    summary: 'Whether this node runs and its disk answers.',
    access: 'public',
    answer: 'Health',
    handle({ context }) {
      if (context.node.replica.raft.diskStalled) throw new PetrelError('UNAVAILABLE', 'the disk does not answer')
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
    async handle({ context }) {
      await context.readBarrier(READY_WITHIN_MS)
      // A learner is not ready, or a rolling restart would stop the next voter before this node has its vote.
      if (context.node.replica.raft.role === 'learner') throw new PetrelError('UNAVAILABLE', 'this node has no vote')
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
    async handle({ context, response }) {
      const { renderMetrics } = await import('../metrics.js')
      const { workSurveyor, logger } = context.node
      const surveyed = workSurveyor.refresh().catch((err: unknown) => logger.warn({ err }, 'could not survey the work'))
      await context.wait(SURVEY_WITHIN_MS, (done) => void surveyed.then(done))
      const text = await renderMetrics(context.node, context.caller.scope)
      response.setHeader('content-type', METRICS_TYPE).end(text)
    },
  }),
  route({
    name: 'getStatus',
    method: 'GET',
    path: '/v1/status',
    summary: "This node's own view of the cluster. It needs no leader.",
    answer: 'Status',
    async handle({ context }) {
      const status = await context.query({ type: 'status' })
      const { cluster, leader } = context.node.service.view.notice()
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
    async handle({ context, response }) {
      const { cluster, replica } = context.node
      context.requireAdmin()
      await context.readBarrier(BACKUP_WITHIN_MS)
      const reader = await new Promise<SnapshotReader>((resolve) => replica.openSnapshot(resolve))
      response.setTimeout(STALLED_BACKUP_MS, () => response.destroy())
      response.writeHead(200, { 'content-type': 'application/octet-stream' })
      await pipeline(encodeBackup(cluster, reader), response, { signal: context.signal }).finally(() => reader.close())
    },
  }),
]
