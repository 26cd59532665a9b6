import { covers } from '../../../api/admin.js'
import { inboxKeyOf } from '../../../api/messaging.js'
import { MultiMap } from '../../../base/multi-map.js'
import { SortedMap, SortedMultiMap } from '../../../base/sorted-map.js'
import { WORKER_SIZING } from '../../memory/workflow-sizes.js'
import type { Store, Table } from '../../store.js'
import type { WorkerRow } from '../rows.js'
import type { Job } from '../run.js'

/** What decides, besides their workflow and their task, whether a worker accepts some jobs. */
interface JobTraits {
  version: number
  isOfItems: boolean
}

/** A registered worker, and the jobs that it has been given. */
export class Worker {
  /** The worker's key, which is also the key of its inbox. */
  readonly key: string
  /** The worker's running and revoked jobs, by their position in its inbox. */
  readonly jobs = new SortedMap<Job>()

  constructor(readonly row: WorkerRow) {
    this.key = inboxKeyOf(row.lease, { seq: row.seq })
  }

  get hasRoom(): boolean {
    return this.jobs.size < this.row.concurrency
  }

  /** Without `jobs`, this tells whether the worker accepts any jobs of the workflow. */
  acceptsJobsOf(name: string, jobs?: JobTraits): boolean {
    const { stopping, workflow, versions, items, scope } = this.row
    if (jobs && (versions?.includes(jobs.version) === false || (jobs.isOfItems && !items))) return false
    return !stopping && (workflow ?? name) === name && (scope === null || covers(scope, name))
  }
}

/** Stores the registered workers, and finds the worker that is to get a job. */
export class Workers {
  private readonly table: Table<WorkerRow>
  private readonly byKey = new Map<string, Worker>()
  private readonly byTask = new MultiMap<string, Worker>()
  private readonly byLease = new SortedMultiMap<number, Worker>()
  /** The workers that are not stopping. Each identity has at most one such worker. */
  private readonly byIdentity = new Map<string, Worker>()

  constructor(store: Store) {
    this.table = store.table<WorkerRow>(
      'worker',
      ({ lease, seq }) => `${lease}/${seq}`,
      (row) => void this.track(row),
      WORKER_SIZING,
    )
  }

  get size(): number {
    return this.byKey.size
  }

  all(): Worker[] {
    return [...this.byKey.values()].sort((a, b) => a.row.since - b.row.since)
  }

  get(key: string | null): Worker | undefined {
    return key === null ? undefined : this.byKey.get(key)
  }

  of(lease: number): Worker[] {
    return [...(this.byLease.get(lease) ?? [])]
  }

  firstOf(lease: number): Worker | undefined {
    return this.byLease.get(lease)?.first
  }

  getByIdentity(identity: string): Worker | undefined {
    return this.byIdentity.get(identity)
  }

  /** Returns the workers that accept this task of this workflow, in an order that may differ between replicas. */
  serving(workflow: string, task: string): Worker[] {
    return [...this.byTask.get(task)].filter((worker) => worker.acceptsJobsOf(workflow))
  }

  isServed(workflow: string, jobs: JobTraits, task: string): boolean {
    for (const worker of this.byTask.get(task)) if (worker.acceptsJobsOf(workflow, jobs)) return true
    return false
  }

  /** Returns the worker that has gone longest without a job, among those that accept the task and have room. */
  nextFor(workflow: string, jobs: JobTraits, task: string): Worker | undefined {
    let next: Worker | undefined
    for (const worker of this.byTask.get(task)) {
      if (worker.hasRoom && worker.row.turn < (next?.row.turn ?? Infinity) && worker.acceptsJobsOf(workflow, jobs))
        next = worker
    }
    return next
  }

  add(row: WorkerRow): Worker {
    this.table.save(row)
    return this.track(row)
  }

  recordAssignment({ row }: Worker, position: number): void {
    row.turn = position
    this.table.save(row)
  }

  acceptItems({ row }: Worker): void {
    row.items = true
    this.table.save(row)
  }

  stop({ row }: Worker): void {
    if (!row.stopping) this.byIdentity.delete(row.identity)
    row.stopping = true
    this.table.save(row)
  }

  /** Deletes a worker if it is stopping and has no job left. */
  removeIfDone(worker: Worker): void {
    const { row, key, jobs } = worker
    if (!row.stopping || jobs.size > 0 || !this.byKey.delete(key)) return
    for (const task of row.tasks) this.byTask.delete(task, worker)
    this.byLease.deleteFrom(row.lease, row.seq)
    this.table.delete(row)
  }

  private track(row: WorkerRow): Worker {
    const worker = new Worker(row)
    this.byKey.set(worker.key, worker)
    for (const task of row.tasks) this.byTask.add(task, worker)
    this.byLease.addTo(row.lease, row.seq, worker)
    if (!row.stopping) this.byIdentity.set(row.identity, worker)
    return worker
  }
}
