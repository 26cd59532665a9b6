import type { Command, Operation } from '../../api/commands.js'
import { assertDefined } from '../../base/assert.js'
import type { AuthTokens } from './auth-tokens.js'
import type { ClientEvents } from './client-events.js'
import type { DeferredBatches } from './deferred-batches.js'
import type { Lease, Leases } from './leases.js'
import type { Operations } from './operations.js'
import type { WorkLimit } from './work-limit.js'

interface Components {
  leases: Leases
  tokens: AuthTokens
  operations: Operations
  deferred: DeferredBatches
  work: WorkLimit
  events: ClientEvents
  /** Sets the reading of the wall clock with which the events in the histories of runs are dated. */
  setWall(wall: number | undefined): void
}

/**
 * Runs the batches of numbered operations that clients send. Each operation of a lease runs exactly once and in order,
 * either in the entry that brings it or, if that entry has overrun its work limit, in a later one.
 */
export class Batches {
  constructor(private readonly components: Components) {}

  get hasDeferred(): boolean {
    return this.components.deferred.next !== undefined
  }

  /** Runs a batch from the log. If the lease already has deferred operations, the new ones are deferred behind them. */
  execute(lease: Lease, batch: Extract<Command, { type: 'batch' }>, now: number): void {
    const { leases, deferred, work } = this.components
    const isBehind = deferred.has(lease.id)
    leases.forgetReplies(lease, batch.ack)
    this.run(lease, batch.seq, batch.operations.length, now, (at) => (isBehind ? undefined : batch.operations[at]))
    if ((isBehind || work.isOverrun) && lease.next < batch.seq + batch.operations.length) deferred.add(lease, batch)
  }

  /** Runs the deferred batches in turn, until none is left or the work limit is overrun. */
  resume(now: number): void {
    const { leases, tokens, deferred, work } = this.components
    for (let batch; !work.isOverrun && (batch = deferred.next); work.spend()) {
      const lease = assertDefined(leases.get(batch.lease), "the deferred batch's lease")
      const { seq, operations, wall } = batch
      this.components.setWall(wall ?? undefined)
      if (lease.token === null || tokens.get(lease.token)) {
        this.run(lease, seq, operations.length, now, (at) => JSON.parse(operations[at] ?? 'null') as Operation | null)
      }
      // A batch that stopped for any reason but the work limit is dropped, as it would have been if it had not been
      // deferred. Its client sends the unanswered operations again.
      if (work.isOverrun) deferred.advance(batch, lease.next)
      else deferred.remove(lease.id)
    }
  }

  /**
   * Runs the operations that are next in the lease's sequence. It then sends the replies to all of the batch's
   * operations that have run, whether now or earlier.
   */
  private run(
    lease: Lease,
    seq: number,
    count: number,
    now: number,
    operationAt: (index: number) => Operation | null | undefined,
  ): void {
    const { leases, tokens, operations, work } = this.components
    const token = lease.token === null ? undefined : tokens.get(lease.token)
    const answered = leases.runOnce(
      lease,
      { seq, count },
      (number) => (work.isOverrun ? undefined : (operationAt(number - seq) ?? undefined)),
      (operation, number) => operations.execute(lease, token, operation, number, now),
    )
    if (answered.replies.length > 0)
      this.components.events.emit(lease.client, { type: 'replies', lease: lease.id, ...answered })
  }
}
