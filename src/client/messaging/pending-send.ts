import type { Operation, Reply } from '../../api/commands.js'
import { outcomeUnknown, PetrelError } from '../../api/errors.js'
import type { Lease } from '../lease/lease.js'
import type { Wait } from '../lease/lifetime.js'
import { type Call, type CallHandler } from '../lease/pipeline.js'

export interface Outcome {
  resolve(id: number): void
  reject(reason: unknown): void
}

/** Builds the error for a message that was withdrawn, given the reason why it had to wait. */
export type Withdrawal = (blockedReason: string) => unknown

/**
 * One `send` or `publish`, until the cluster has admitted its message. Withdrawing is an operation too, so the log
 * decides any race: if the message was admitted first, the call succeeds.
 */
export class PendingSend implements Wait, CallHandler {
  private readonly call: Call
  /** The message's id, once the cluster has replied that the message is waiting for room. */
  private waitingAs: number | undefined
  /**
   * Whether the cluster has announced the admission. The announcement can arrive before the reply, if that was lost and
   * is sent again.
   */
  private admitted = false
  private withdrawal: Withdrawal | undefined
  private withdrawing = false
  private settled = false

  constructor(
    private readonly lease: Lease,
    operation: Operation,
    beganAt: number,
    private readonly outcome: Outcome,
  ) {
    this.call = lease.submit(operation, this, beganAt)
    lease.waits.set(this.call.seq, this)
  }

  replied(reply: Reply): void {
    if (reply.status === 'failed') return this.fail(PetrelError.from(reply.error))
    if (reply.status !== 'stored') return
    if (!reply.waiting || this.admitted) return this.succeed(reply.id)
    this.waitingAs = reply.id
    if (this.withdrawal) this.sendWithdrawal()
  }

  failed(error: PetrelError): void {
    if (this.call.sent && !this.lease.lifetime.reason) this.lease.post({ type: 'withdraw', request: this.call.seq })
    this.fail(error)
  }

  onAdmitted(): void {
    // The announcement only says that the message waits no more, which is also true once it is withdrawn. The reply to
    // the withdrawal tells the two apart.
    if (this.withdrawing) return
    this.admitted = true
    if (this.waitingAs !== undefined) this.succeed(this.waitingAs)
  }

  /** The cluster has ended the wait. The reply to a withdrawal carries the reason. */
  onRecalled(): void {
    this.sendWithdrawal()
  }

  onOwnerEnded(reason: PetrelError): void {
    if (this.waitingAs !== undefined) this.fail(outcomeUnknown(reason.message))
  }

  /** Withdraws the message if it has to wait for room. A message that needs no waiting is admitted anyway. */
  withdraw(withdrawal: Withdrawal): void {
    this.withdrawal ??= withdrawal
    if (this.waitingAs !== undefined) this.sendWithdrawal()
  }

  withdrawNow(reason: PetrelError): void {
    this.withdrawal ??= () => reason
    this.sendWithdrawal()
  }

  private sendWithdrawal(): void {
    if (this.withdrawing || this.settled) return
    this.withdrawing = true
    const replied = (reply: Reply): void => {
      if (reply.status === 'blocked') this.fail(this.withdrawal?.(reply.reason))
      else if (reply.status === 'failed') this.fail(PetrelError.from(reply.error))
      else if (this.waitingAs !== undefined) this.succeed(this.waitingAs)
    }
    const failed = (): void => this.fail(outcomeUnknown(this.lease.problem))
    this.lease.submit({ type: 'withdraw', request: this.call.seq }, { replied, failed })
  }

  private succeed(id: number): void {
    if (this.settle()) this.outcome.resolve(id)
  }

  private fail(reason: unknown): void {
    if (this.settle()) this.outcome.reject(reason)
  }

  private settle(): boolean {
    if (this.settled) return false
    this.lease.waits.delete(this.call.seq)
    return (this.settled = true)
  }
}
