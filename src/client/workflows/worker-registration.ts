import type { PetrelError } from '../../api/errors.js'
import type { Delivery } from '../../api/messaging.js'
import type { Assignment } from '../../api/runs.js'
import type { ClientContext } from '../context.js'
import type { Lease } from '../lease/lease.js'
import { Inbox, type InboxReader } from '../messaging/inbox.js'
import type { TaskManager } from './task-manager.js'

export interface WorkerRegistrationHost {
  context: ClientContext
  /** By position. They may have begun under an earlier lease. */
  managers: Map<number, TaskManager>
  begin(assignment: Assignment, position: number): void
}

/** A worker under one lease. It takes the jobs in its inbox, and hears of those that are recalled. */
export class WorkerRegistration implements InboxReader {
  /** The cluster sends no more than the worker has room for. */
  readonly backlog = { size: 0, weight: 0 }
  /** Each ends a watch that its worker keeps on the lease. */
  readonly watches: (() => void)[] = []
  private inbox: Inbox | undefined
  private seen = 0
  private stopped: Promise<unknown> | undefined
  /** Jobs that were recalled before they came. A node that lags may still send them. */
  private readonly recalledEarly = new Set<number>()

  /** `seq` is the number of its `work`. */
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

  take(delivery: Delivery): void {
    const { position = 0 } = delivery
    if (!('text' in delivery) || this.stopped) return
    const isRecalled = this.recalledEarly.has(position)
    this.seen = position
    for (const earlier of this.recalledEarly) if (earlier <= position) this.recalledEarly.delete(earlier)
    if (!isRecalled) this.host.begin(JSON.parse(delivery.text) as Assignment, position)
  }

  /** It takes no more jobs, and gives back those that are on their way. Resolves once that is answered, or given up. */
  stop(): Promise<unknown> {
    this.inbox?.close()
    return (this.stopped ??= new Promise((resolve) => {
      if (!this.lease.isAlive()) return resolve(undefined)
      this.lease.submit({ type: 'stop-work', worker: this.seq, seen: this.seen }, { replied: resolve, failed: resolve })
    }))
  }

  /** For a worker that has no job left. Its lease may go on for long. */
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
