import type { OperationOf, Reply } from '../../api/commands.js'
import { outcomeUnknown, PetrelError } from '../../api/errors.js'
import type { Spending } from '../../api/grant-age.js'
import type { Cancel } from '../../base/clock.js'
import { onAbort } from '../abort-listeners.js'
import type { Lease } from '../lease/lease.js'
import type { Lifetime, Wait } from '../lease/lifetime.js'
import { type Call, type CallHandler } from '../lease/pipeline.js'
import { HeldGrant } from './grant.js'

/** After a timeout or an abort, a request waits this long to learn its outcome from the cluster. */
export const GRACE_MS = 2000

export interface RequestPlan {
  operation: OperationOf<'request'>
  lease: Lease
  /** The enrolments that the request depends on, if it names actions of participants. */
  enrolments: Lifetime[]
  beganAt: number
  timeoutMs: number | undefined
  signal: AbortSignal | undefined
}

type Withdrawal = { timedOut: true } | { timedOut: false; reason: unknown }

/** Sends a request and waits for its grant. Resolves to undefined only if a request in the mode `try` was blocked. */
export function request(plan: RequestPlan): Promise<HeldGrant | undefined> {
  return new Promise((resolve, reject) => new PendingRequest(plan, resolve, reject))
}

/**
 * Spends the rates of a request that has finished, and resolves to false if a `try` was blocked. The new request is held
 * and then released, so that it can be refreshed if it is late too.
 */
async function spendAgain({ operation, lease, beganAt, timeoutMs, signal }: RequestPlan): Promise<boolean> {
  const { mode, label, fair, priority } = operation
  const targets = operation.targets.filter((target) => 'recipe' in target && target.recipe === 'rate')
  if (targets.length === 0) return true
  const hadEffect = operation.targets.some((target) => 'session' in target)
  try {
    signal?.throwIfAborted()
    if (lease.closing) throw lease.closing
    const now = lease.clock.now()
    const grant = await request({
      operation: { type: 'request', targets, mode, label, fair, priority },
      timeoutMs: timeoutMs === undefined ? undefined : Math.max(0, Math.round(beganAt + timeoutMs - now)),
      ...{ lease, signal, enrolments: [], beganAt: now },
    })
    grant?.release().catch(() => undefined)
    if (grant || !hadEffect) return grant !== undefined
  } catch (error) {
    if (!hadEffect) throw error
  }
  // Any other answer would tell the caller that the session's action had not run.
  throw outcomeUnknown('the action has run, but its rates were granted too late and could not be spent again')
}

/**
 * A request, from its submission to its outcome. Giving up is an operation too, so the log decides any race with a
 * grant:
 * 1. The timeout passes, and the client submits a `cancel`.
 * 2. The cluster grants the request before it applies the `cancel`.
 * 3. The `cancel` rolls the grant back, and the caller gets `TIMEOUT`. But an action that finished as it started cannot
 *    be undone, so the reply is then `granted`, and the caller's request succeeds.
 */
class PendingRequest implements Wait, CallHandler {
  private readonly call: Call
  private readonly cleanUps: Cancel[] = []
  /**
   * This is set once the cluster has queued the request. `instant` means that the action can finish without the client.
   */
  private accepted: { instant: boolean } | undefined
  private withdrawal: Withdrawal | undefined
  private hasQueued = false
  private cancelling = false
  private settled = false
  /** When the request was submitted, by a clock that goes on during a stall. */
  private readonly submittedAt: number
  /** The fence of the latest grant that spent from a rate. A repeated announcement of such a grant is ignored. */
  private checkedFence = 0

  constructor(
    private readonly plan: RequestPlan,
    private readonly resolve: (grant: HeldGrant | undefined) => void,
    private readonly reject: (reason: unknown) => void,
  ) {
    const { operation, lease, enrolments, beganAt, timeoutMs, signal } = plan
    this.submittedAt = lease.grantAges.clock.now()
    this.call = lease.submit(operation, this, beganAt)
    lease.waits.set(this.call.seq, this)
    for (const owner of enrolments) {
      owner.waits.add(this)
      this.cleanUps.push(owner.watch((reason) => this.onOwnerEnded(reason)))
    }
    if (timeoutMs !== undefined) {
      this.cleanUps.push(
        lease.clock.afterRealTime(beganAt + timeoutMs - lease.clock.now(), () => this.withdraw({ timedOut: true })),
      )
    }
    if (signal) this.cleanUps.push(onAbort(signal, () => this.withdraw({ timedOut: false, reason: signal.reason })))
  }

  onAnnounced(fence: number, done: boolean, spending?: Spending): void {
    this.hasQueued = true
    // The cluster keeps a record of a finished action until the client confirms that the announcement has arrived.
    if (done && !this.cancelling) this.plan.lease.post({ type: 'end', request: this.call.seq, as: 'finish' })
    this.onGranted(fence, done, spending)
  }

  withdrawNow(reason: PetrelError): void {
    this.withdraw({ timedOut: false, reason })
    this.cancel()
  }

  replied(reply: Reply, submittedAt = this.submittedAt): void {
    if ('spending' in reply && reply.spending) this.plan.lease.grantAges.onReply(submittedAt, reply.spending.at)
    if (this.settled) return
    if (reply.status === 'failed') return this.fail(PetrelError.from(reply.error))
    if (reply.status === 'granted') return this.onGranted(reply.fence, reply.done, reply.spending)
    if (reply.status !== 'queued') return this.succeed(undefined)
    this.accepted = reply
    this.hasQueued = true
    if (this.withdrawal) this.cancel()
  }

  private onGranted(fence: number, done: boolean, spending: Spending | undefined): void {
    if (fence <= this.checkedFence) return
    if (spending) return this.checkAgeSoon(fence, done, spending)
    // A timeout limits only the wait in the queue, so a grant that needed no waiting is kept. A take-over is kept even
    // after an abort, since cancelling could not give the grant back to its previous holder.
    const { owner, adopt } = this.plan.operation
    const takesOver = (owner ?? adopt) !== undefined && !this.accepted
    const unwanted = this.cancelling || (this.withdrawal?.timedOut === false && !takesOver)
    if (done || !unwanted) return this.deliver(fence, done)
    this.accepted = { instant: false }
    this.cancel()
  }

  /**
   * Checks the age of a grant that spends from a rate, and delivers it, in a turn of the event loop of its own. Otherwise:
   * 1. One frame brings two grants, and both pass the check.
   * 2. The work under the first grant blocks the event loop.
   * 3. The work under the second grant begins late.
   */
  private checkAgeSoon(fence: number, done: boolean, spending: Spending): void {
    const { lease } = this.plan
    const hadWaited = this.accepted !== undefined
    this.checkedFence = fence
    this.accepted = { instant: done }
    lease.clock.soon(() => {
      // A lease that has run out meanwhile ends here, which settles the request.
      lease.isAlive()
      if (this.settled || fence < this.checkedFence) return
      const isLate = lease.grantAges.isLate(spending)
      if (done) return isLate ? this.replaceFinished(fence) : this.deliver(fence, true)
      const timedOut = this.withdrawal !== undefined && (hadWaited || isLate)
      if (this.cancelling || timedOut || this.withdrawal?.timedOut === false) return this.cancel()
      if (isLate) return this.refresh()
      this.deliver(fence, false, lease.grantAges.clock.now() - lease.grantAges.ageOf(spending))
    })
  }

  /** Asks the cluster to replace a late grant. The reply is like that of a new request. */
  private refresh(): void {
    const { lease, operation } = this.plan
    const submittedAt = lease.grantAges.clock.now()
    const failed = (error: PetrelError): void => void (this.settled || this.onRecalled(error))
    const replied = (reply: Reply): void =>
      reply.status === 'failed' ? failed(PetrelError.from(reply.error)) : this.replied(reply, submittedAt)
    lease.submit({ type: 'refresh', request: this.call.seq, mode: operation.mode }, { replied, failed })
  }

  /** An action that has finished cannot be rolled back, so the request's rates are spent a second time instead. */
  private replaceFinished(fence: number): void {
    const finished = this.grantOf(fence, true)
    this.settle()
    spendAgain(this.plan).then((spent) => this.resolve(spent ? finished : undefined), this.reject)
  }

  /** The request went unanswered. If it was sent, it may still take effect, so a `cancel` follows it. */
  failed(error: Error): void {
    if (this.settled) return
    if (this.call.sent) this.plan.lease.post({ type: 'cancel', request: this.call.seq })
    const { withdrawal, plan } = this
    if (!withdrawal || this.call.sent) return this.fail(error)
    if (!withdrawal.timedOut) return this.fail(withdrawal.reason)
    this.fail(plan.lease.backlogged ? this.timeout(`: ${error.message}`) : error)
  }

  /** The cluster has ended the wait, or has revoked its grant before the client heard of the grant. */
  onRecalled(reason: PetrelError): void {
    this.cancel()
    this.fail(reason)
  }

  onOwnerEnded(reason: PetrelError): void {
    if (!this.plan.lease.lifetime.reason) return this.withdrawNow(reason)
    // A request that the cluster has not yet accepted is failed by the pipeline, which knows whether it was sent.
    if (this.accepted) this.fail(this.accepted.instant ? outcomeUnknown(reason.message) : reason)
  }

  private withdraw(withdrawal: Withdrawal): void {
    const first = this.withdrawal === undefined
    if (first || !withdrawal.timedOut) this.withdrawal = withdrawal
    if (!first) return
    if (this.accepted) this.cancel()
    const { lease } = this.plan
    const giveUp = (): void => (this.accepted ? this.onCancelUnanswered() : lease.abandon(this.call))
    this.cleanUps.push(lease.clock.after(GRACE_MS, giveUp))
  }

  private cancel(): void {
    if (this.cancelling) return
    this.cancelling = true
    const handler = { replied: (reply: Reply) => this.onCancelled(reply), failed: () => this.onCancelUnanswered() }
    const { lease } = this.plan
    // History and metrics count timeouts apart from other withdrawals, but cluster version 1 refuses the field.
    const timedOut = this.withdrawal?.timedOut && lease.clusterVersion >= 2
    lease.submit({ type: 'cancel', request: this.call.seq, ...(timedOut && { timedOut }) }, handler)
  }

  private onCancelled(reply: Reply): void {
    if (this.settled) return
    if (reply.status === 'granted') return this.onGranted(reply.fence, true, reply.spending)
    if (this.withdrawal?.timedOut === false) return this.fail(this.withdrawal.reason)
    this.fail(this.timeout(reply.status === 'blocked' ? `: ${reply.reason}` : ''))
  }

  private timeout(cause: string): PetrelError {
    return new PetrelError('TIMEOUT', `not granted within ${this.plan.timeoutMs} ms${cause}`)
  }

  private onCancelUnanswered(): void {
    const { withdrawal, accepted, plan } = this
    this.fail(
      withdrawal?.timedOut === false && accepted?.instant === false
        ? withdrawal.reason
        : outcomeUnknown(plan.lease.problem),
    )
  }

  private deliver(fence: number, done: boolean, spentAfter?: number): void {
    const grant = this.grantOf(fence, done)
    grant.spentAfter = spentAfter
    this.succeed(grant)
  }

  private grantOf(fence: number, done: boolean): HeldGrant {
    const { lease, enrolments, operation } = this.plan
    const owners = enrolments.length > 0 ? enrolments : [lease.lifetime]
    const grant = new HeldGrant(fence, done, this.call.seq, lease, owners, operation.targets)
    if (this.hasQueued) grant.waited = Math.round(lease.grantAges.clock.now() - this.submittedAt)
    return grant
  }

  private succeed(grant: HeldGrant | undefined): void {
    this.settle()
    this.resolve(grant)
  }

  private fail(reason: unknown): void {
    this.settle()
    this.reject(reason)
  }

  private settle(): void {
    this.settled = true
    this.plan.lease.waits.delete(this.call.seq)
    for (const owner of this.plan.enrolments) owner.waits.delete(this)
    for (let cleanUp; (cleanUp = this.cleanUps.pop());) cleanUp()
  }
}
