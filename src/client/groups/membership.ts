import { fromJson } from '../../api/bodies.js'
import { PetrelError } from '../../api/errors.js'
import type { InstanceRole } from '../../api/groups.js'
import type { RoleAssignment, Delivery } from '../../api/messaging.js'
import { Fifo } from '../../base/fifo.js'
import { Lifetime } from '../lease/lifetime.js'
import { Inbox, type InboxReader } from '../messaging/inbox.js'
import { HandlerAttempt, type HandlerAttemptHost, unlessAborted, type Work } from './attempt.js'
import type { JoinOptions } from './options.js'

/** A hot standby that is promoted goes on handling its backlog of copies for this long, and then skips the rest. */
const CATCH_UP_MS = 50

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
    'text' in delivery ? delivery.text.length + (delivery.work?.state.length ?? 0) : 0,
  )
  /** Resolves once the instance's role is known, or the membership has ended. */
  readonly roleAssigned: Promise<void>
  private readonly inbox: Inbox
  private roleAssignment: RoleAssignment | undefined
  /** This controller aborts when the instance stops being the primary. */
  private primaryTerm: AbortController | undefined
  private current: { attempt: HandlerAttempt; done: Promise<void> } | undefined
  private skippedThrough = 0
  private working = false
  private leaving = false
  private onRoleAssigned: () => void = () => undefined

  constructor(private readonly host: GroupMembershipHost) {
    const { context, lease, join } = host
    this.roleAssigned = new Promise((resolve) => (this.onRoleAssigned = resolve))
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

  /** Finishes the claimed message, if there is one, and then quits. */
  async leave(reason: PetrelError): Promise<void> {
    this.leaving = true
    if (this.current?.attempt.delivery.work.claimed) await this.current.done
    await this.quit(reason)
  }

  /** Ends the membership at once. If the cluster does not get the `quit`, the end of the lease has the same effect. */
  async quit(reason: PetrelError): Promise<void> {
    const { lease, join } = this.host
    this.end(reason)
    await lease.call({ type: 'quit', join }).catch(() => undefined)
  }

  private async work(): Promise<void> {
    for (
      let next;
      !this.leaving && this.host.lease.isAlive() && !this.lifetime.reason && (next = this.backlog.shift());
    ) {
      this.inbox.fetch()
      if ('post' in next) await this.assumeRole(next)
      else await this.handle(next as Work)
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

  private async handle(delivery: Work): Promise<void> {
    const { claimed } = delivery.work
    if (delivery.position < (claimed ? (this.roleAssignment?.position ?? 0) : this.skippedThrough)) return
    const attempt = new HandlerAttempt(this.host, delivery)
    let finish: () => void = () => undefined
    // `current` is set before the handler runs, since the handler may call `leave`.
    this.current = { attempt, done: new Promise((resolve) => (finish = resolve)) }
    await attempt.run(claimed ? 'primary' : this.host.standbyRole)
    this.current = undefined
    finish()
    if (!claimed) this.inbox.acknowledge(delivery.position)
  }

  private skipCopiesBefore({ position }: RoleAssignment): void {
    this.skippedThrough = position
    const attempt = this.current?.attempt
    if (attempt && attempt.delivery.position < position)
      attempt.abort(new PetrelError('REVOKED', 'the standby has become the primary'))
  }

  private stepDown(reason: PetrelError): void {
    this.primaryTerm?.abort(reason)
    if (this.current?.attempt.delivery.work.claimed) this.current.attempt.abort(reason)
  }

  private end(reason: PetrelError): void {
    if (this.lifetime.reason) return
    this.stepDown(reason)
    this.current?.attempt.abort(reason)
    this.inbox.close()
    this.onRoleAssigned()
    this.lifetime.end(reason)
  }
}
