import type { PetrelError } from '../../api/errors.js'
import type { Delivery } from '../../api/messaging.js'
import type { Assignment } from '../../api/views/workflows.js'
import type { ClientContext } from '../context.js'
import type { Lease } from '../lease/lease.js'
import { Inbox, type InboxReader } from '../messaging/inbox.js'
import { isRetryable, type RetryingSubmitter } from './retrying-submitter.js'
import type { TaskManager } from './task-manager.js'

const ASK_AGAIN_MS = { afterOutage: 100, beforeUpgrade: 10_000 }

export interface WorkerRegistrationHost {
  context: ClientContext
  /** The worker's attempts, by the position of their jobs. Some may have begun under an earlier lease. */
  managers: Map<number, TaskManager>
  begin(assignment: Assignment, position: number): void
}

/** A worker's registration under one lease. It takes the jobs from the worker's inbox, and handles their recalls. */
export class WorkerRegistration implements InboxReader {
  /** The backlog is always empty, because the cluster sends no more jobs than the worker has room for. */
  readonly backlog = { size: 0, weight: 0 }
  /** Functions that remove the listeners which the worker has put on the lease. */
  readonly watches: (() => void)[] = []
  private inbox: Inbox | undefined
  private seen = 0
  private stopped: Promise<unknown> | undefined
  /**
   * The jobs that were recalled before they arrived. They must not be started:
   * 1. The cluster assigns a job, and recalls it.
   * 2. The recall arrives first, and the worker gives the job up.
   * 3. A node that lags still delivers the job.
   */
  private readonly recalledEarly = new Set<number>()

  /** `seq` is the sequence number of the worker's `work` operation. */
  constructor(
    private readonly host: WorkerRegistrationHost,
    readonly lease: Lease,
    readonly seq: number,
  ) {
    lease.jobWatchers.set(seq, (position, reason) => this.onRecall(position, reason))
  }

  open(): void {
    if (this.stopped) return
    this.inbox = new Inbox(this.host.context, this.lease, { seq: this.seq }, this)
    this.inbox.fetch()
  }

  /** Tells the cluster that this worker can run items. A cluster at version 1 is told once it has been upgraded. */
  async acceptItems(submitter: RetryingSubmitter): Promise<void> {
    const { context } = this.host
    const operation = { type: 'accept-items', worker: this.seq } as const
    while (!this.stopped && !submitter.stopping && !context.closed) {
      try {
        await context.confirmVersionFor(operation)
        return this.lease.isAlive() ? this.lease.post(operation) : undefined
      } catch (error) {
        await submitter.pause(isRetryable(error) ? ASK_AGAIN_MS.afterOutage : ASK_AGAIN_MS.beforeUpgrade)
      }
    }
  }

  take(delivery: Delivery): void {
    const { position = 0 } = delivery
    if (!('text' in delivery) || this.stopped) return
    const isRecalled = this.recalledEarly.has(position)
    this.seen = position
    for (const earlier of this.recalledEarly) if (earlier <= position) this.recalledEarly.delete(earlier)
    if (!isRecalled) this.host.begin(JSON.parse(delivery.text) as Assignment, position)
  }

  /**
   * Takes no more jobs, and gives back any that are on their way. Resolves once the cluster has answered or the call
   * has failed.
   */
  stop(): Promise<unknown> {
    this.inbox?.close()
    return (this.stopped ??= new Promise((resolve) => {
      if (!this.lease.isAlive()) return resolve(undefined)
      this.lease.submit({ type: 'stop-work', worker: this.seq, seen: this.seen }, { replied: resolve, failed: resolve })
    }))
  }

  /** Removes the listeners of a worker that has no job left, since the lease may last much longer than the worker. */
  forget(): void {
    this.lease.jobWatchers.delete(this.seq)
    for (const unwatch of this.watches) unwatch()
  }

  private onRecall(position: number, reason: PetrelError): void {
    const manager = this.host.managers.get(position)
    if (position > this.seen) this.recalledEarly.add(position)
    manager?.abort(reason)
    if (manager?.leavesNothing ?? true) this.lease.post({ type: 'relinquish', position })
  }
}
