import { fromJson } from '../../api/bodies.js'
import { PetrelError } from '../../api/errors.js'
import type { InstanceRole } from '../../api/groups.js'
import type { RoleAssignment, Delivery } from '../../api/messaging.js'
import { assertDefined } from '../../base/assert.js'
import { Fifo } from '../../base/fifo.js'
import { unlessAborted } from '../abort-listeners.js'
import { Lifetime } from '../lease/lifetime.js'
import { Inbox, type InboxReader } from '../messaging/inbox.js'
import { HandlerAttempt, type HandlerAttemptHost, type Work } from './attempt.js'
import { ClaimPipeline } from './claim-pipeline.js'
import type { JoinOptions } from './options.js'

/** A hot standby that is promoted goes on handling its backlog of copies for this long, and then skips the rest. */
const CATCH_UP_MS = 50
/**
 * A primary handles prefetched claims for this long before it lets the event loop run. Only then are its commits sent,
 * so the cluster can work on them while the primary handles the next claims.
 */
const TIME_SLICE_MS = 2

export interface GroupMembershipHost extends HandlerAttemptHost {
  onPromote: JoinOptions['onPromote']
  standbyRole: InstanceRole
}

/**
 * An instance's membership of its group under one lease. It handles the deliveries of its inbox one at a time: role
 * assignments, the messages that it has claimed as a primary, and the copies that it gets as a hot standby.
 */
export class GroupMembership implements InboxReader {
  readonly lifetime = new Lifetime()
  readonly backlog = new Fifo<Delivery>((delivery) =>
    'text' in delivery ? delivery.text.length + (delivery.work?.state?.length ?? 0) : 0,
  )
  /** Resolves once the instance's role is known, or the membership has ended. */
  readonly roleAssigned: Promise<void>
  private readonly inbox: Inbox
  private roleAssignment: RoleAssignment | undefined
  /** This controller aborts when the instance stops being the primary. */
  private primaryTerm: AbortController | undefined
  private readonly claims: ClaimPipeline
  /** The attempt at the copy that a hot standby is handling. */
  private currentCopy: HandlerAttempt | undefined
  private skippedThrough = 0
  private working = false
  private leaving = false
  private onRoleAssigned: () => void = () => undefined

  constructor(private readonly host: GroupMembershipHost) {
    const { context, lease, join } = host
    this.roleAssigned = new Promise((resolve) => (this.onRoleAssigned = resolve))
    this.claims = new ClaimPipeline(host)
    this.inbox = new Inbox(context, lease, { seq: join }, this)
    this.lifetime.watch(lease.lifetime.watch((reason) => this.end(reason)))
    this.inbox.fetch()
  }

  /** The slot of which the instance is the primary, or undefined for a standby. */
  get slot(): number | undefined {
    return this.host.lease.isAlive() && !this.lifetime.reason ? this.roleAssignment?.post?.slot : undefined
  }

  take(delivery: Delivery): void {
    if ('post' in delivery) {
      this.stepDown(new PetrelError('REVOKED', 'the instance is no longer the primary'))
      this.roleAssignment = delivery
      if (delivery.post && this.working)
        this.host.context.clock.after(CATCH_UP_MS, () => this.skipCopiesBefore(delivery))
      this.onRoleAssigned()
    }
    this.backlog.push(delivery)
    if (this.working) return
    this.working = true
    // The work starts after the whole frame has been read, since a later message in the frame may end this claim.
    queueMicrotask(() => void this.work())
  }

  /** Finishes the claims whose handlers have begun, and then quits, which gives back any others. */
  async leave(reason: PetrelError): Promise<void> {
    this.leaving = true
    await this.claims.drain()
    await this.quit(reason)
  }

  /** Ends the membership at once. If the cluster does not get the `quit`, the end of the lease has the same effect. */
  async quit(reason: PetrelError): Promise<void> {
    const { lease, join } = this.host
    this.end(reason)
    await lease.call({ type: 'quit', join }).catch(() => undefined)
  }

  private async work(): Promise<void> {
    const { clock } = this.host.context.options
    let sliceEndsAt = clock.now() + TIME_SLICE_MS
    for (
      let next;
      !this.leaving && this.host.lease.isAlive() && !this.lifetime.reason && (next = this.backlog.shift());
    ) {
      this.inbox.fetch()
      if ('post' in next) await this.assumeRole(next)
      else if (next.work?.claimed) await this.handleClaim(next as Work)
      else await this.handleCopy(next as Work)
      if (this.backlog.size === 0 || clock.now() < sliceEndsAt) continue
      await new Promise<void>((resume) => clock.soon(resume))
      sliceEndsAt = clock.now() + TIME_SLICE_MS
    }
    this.working = false
  }

  /**
   * Runs `onPromote` for a new primary, and then acknowledges the assignment, which tells the cluster that the instance
   * is ready.
   */
  private async assumeRole(roleAssignment: RoleAssignment): Promise<void> {
    const { position: fence, post } = roleAssignment
    if (roleAssignment !== this.roleAssignment) return
    if (post) {
      const { signal } = (this.primaryTerm = new AbortController())
      try {
        const promote = (): unknown =>
          this.host.onPromote?.({ state: fromJson(post.state, 'the state'), slot: post.slot, fence, signal })
        await unlessAborted(signal, () => this.host.context.runHandler(promote))
      } catch (error) {
        if (signal.aborted) return
        this.host.report(error)
        return this.quit(new PetrelError('UNAVAILABLE', 'onPromote has failed'))
      }
    }
    this.inbox.acknowledge(fence)
    this.inbox.flush()
  }

  private handleClaim(delivery: Work): Promise<void> | undefined {
    return delivery.position < (this.roleAssignment?.position ?? 0) ? undefined : this.claims.handle(delivery)
  }

  private async handleCopy(delivery: Work): Promise<void> {
    if (delivery.position < this.skippedThrough) return
    const state = assertDefined(delivery.work.state, "the copy's state")
    this.currentCopy = new HandlerAttempt(this.host, delivery, state)
    await this.currentCopy.run(this.host.standbyRole)
    this.currentCopy = undefined
    this.inbox.acknowledge(delivery.position)
  }

  private skipCopiesBefore({ position }: RoleAssignment): void {
    this.skippedThrough = position
    const attempt = this.currentCopy
    if (attempt && attempt.delivery.position < position)
      attempt.abort(new PetrelError('REVOKED', 'the standby has become the primary'))
  }

  private stepDown(reason: PetrelError): void {
    this.primaryTerm?.abort(reason)
    this.claims.abort(reason)
  }

  private end(reason: PetrelError): void {
    if (this.lifetime.reason) return
    this.stepDown(reason)
    this.currentCopy?.abort(reason)
    this.inbox.close()
    this.onRoleAssigned()
    this.lifetime.end(reason)
  }
}
