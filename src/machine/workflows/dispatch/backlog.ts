import type { Backlog } from '../../../api/views/workflows.js'
import { sumOf } from '../../memory/sizing.js'
import type { TaskQueue, VersionQueue } from '../jobs.js'
import type { Worker } from './workers.js'

/** Counts the jobs of a task queue, and those of the task's workers that accept any of the jobs. */
export function backlogOf({ workflow, task, versions }: TaskQueue, workers: Worker[]): Backlog {
  const countsOf = (queues: VersionQueue[]) => ({
    waiting: sumOf(queues, ({ size, running }) => size - running),
    running: sumOf(queues, ({ running }) => running),
    workers: workers.filter((worker) => queues.some((queue) => worker.acceptsJobsOf(workflow, queue))).length,
  })
  const queues = [...versions]
  const backlog = { workflow, task, ...countsOf(queues) }
  if (workers.every(({ row }) => !row.versions)) return backlog
  return { ...backlog, versions: queues.map((queue) => ({ version: queue.version, ...countsOf([queue]) })) }
}
