import { toJson } from '../../api/bodies.js'
import { type OperationOf, validateOperation } from '../../api/operations.js'
import { PetrelError, quote } from '../../api/errors.js'
import { type InstanceRole, PREFETCH_VERSION, type Site, standbyRoleAt } from '../../api/groups.js'
import { LIMITS } from '../../api/limits.js'
import { checkOptions } from '../arguments.js'
import type { ClientContext } from '../context.js'
import type { Platform } from '../platform.js'
import { GroupMembership } from './membership.js'
import { JOIN_OPTIONS, type JoinOptions } from './options.js'

/** The instance waits this long before it joins again, after a join or an `onPromote` has failed. */
const REJOIN_MS = 500
/** After one of these errors, joining again would not help. */
const FATAL_CODES = new Set(['NOT_FOUND', 'FORBIDDEN', 'REVOKED', 'CLOSED'])

/**
 * One member of a group, which `client.joinGroup` returns. After a lost lease the instance joins again by itself, as a
 * standby.
 */
export class GroupInstance implements AsyncDisposable {
  /** The name of the group. */
  readonly group: string
  /** The name under which the instance is shown. */
  readonly name: string
  /** The site at which the instance runs. */
  readonly site: Site
  readonly #context: ClientContext
  readonly #options: JoinOptions
  readonly #operation: OperationOf<'join'>
  readonly #controller = new AbortController()
  #membership: GroupMembership | undefined
  #leaving: Promise<void> | undefined

  /** @internal */
  constructor(context: ClientContext, platform: Platform, group: string, options: JoinOptions) {
    checkOptions(options, JOIN_OPTIONS, 'joinGroup')
    for (const key of ['handle', 'onPromote', 'onError'] as const) {
      if (typeof options[key] === 'function' || (key !== 'handle' && options[key] === undefined)) continue
      throw new PetrelError('INVALID', `joinGroup: ${key} must be a function`)
    }
    const defaults = platform.instanceDefaults?.()
    const { name = defaults?.name ?? 'instance', site = defaults?.site ?? 'main' } = options
    const initial = options.initial === undefined ? undefined : toJson(options.initial, 'initial', LIMITS.stateBytes)
    this.#operation = validateOperation({ type: 'join', group, name, site, initial }, 'joinGroup')
    this.#context = context
    this.#options = options
    this.group = group
    this.name = name
    this.site = this.#operation.site
  }

  /** The instance's role, as the client last heard. */
  get role(): InstanceRole {
    return this.slot === undefined ? standbyRoleAt(this.site) : 'primary'
  }

  /** The slot of which the instance is the primary, or undefined for a standby. */
  get slot(): number | undefined {
    return this.#membership?.slot
  }

  /** Aborts when the instance has ended for good: it has left, its client is closed, or its group was deleted. */
  get signal(): AbortSignal {
    return this.#controller.signal
  }

  /** @internal */
  get isLeaving(): boolean {
    return this.#leaving !== undefined
  }

  /**
   * Finishes the current message, and leaves the group so that a standby can take over at once. A handler must not
   * await this, since it would be waiting for itself.
   */
  leave(): Promise<void> {
    return (this.#leaving ??= this.#depart())
  }

  /** Leaves the group at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.leave()
  }

  /** @internal */
  async join(): Promise<void> {
    const { handle, onPromote } = this.#options
    const context = this.#context
    const membership = await context.withLease(async (lease, beganAt) => {
      const join = lease.nextSeq
      const quit = (): void => lease.post({ type: 'quit', join })
      let recalled: PetrelError | undefined
      let joined: GroupMembership | undefined = undefined
      const unwatch = lease.watchRecall(join, (reason) => void (joined ? joined.quit(reason) : (recalled = reason)))
      const pipelined = context.announcedVersion >= PREFETCH_VERSION || undefined
      await lease.call({ ...this.#operation, pipelined }, { beganAt, inDoubt: quit }).catch((error: unknown) => {
        unwatch()
        throw error
      })
      const report = (error: unknown): void => this.#report(error)
      joined = new GroupMembership({
        context,
        lease,
        group: this.group,
        join,
        handle,
        onPromote,
        report,
        standbyRole: standbyRoleAt(this.site),
      })
      joined.lifetime.watch(unwatch)
      if (recalled || this.#leaving) void joined.quit(recalled ?? this.#departure())
      return joined
    })
    this.#membership = membership
    membership.lifetime.watch((reason) => this.#onInterrupted(reason))
    await membership.roleAssigned
  }

  #onInterrupted(reason: PetrelError): void {
    if (this.#leaving) return
    if (FATAL_CODES.has(reason.code) || this.#context.closed) {
      if (!this.#context.closed) this.#report(reason)
      return this.#controller.abort(reason)
    }
    const rejoin = (): void =>
      void (this.#leaving ?? this.join().catch((error: PetrelError) => this.#onInterrupted(error)))
    const cancel = this.#context.clock.after(reason.code === 'LEASE_LOST' ? 0 : REJOIN_MS, () => {
      this.signal.removeEventListener('abort', cancel)
      rejoin()
    })
    this.signal.addEventListener('abort', cancel)
  }

  async #depart(): Promise<void> {
    const reason = this.#departure()
    // This lets `leave` set `#leaving` before the membership ends. Otherwise the instance would take that end for a
    // failure.
    await Promise.resolve()
    await this.#membership?.leave(reason)
    this.#controller.abort(reason)
  }

  #departure(): PetrelError {
    return new PetrelError('CLOSED', `${quote(this.name)} has left ${quote(this.group)}`)
  }

  /** `onError` runs in a microtask, so that it cannot interrupt the instance's own work by throwing. */
  #report(error: unknown): void {
    const { onError = (thrown) => console.error(`petrel: in the group ${quote(this.group)}:`, thrown) } = this.#options
    queueMicrotask(() => onError(error))
  }
}
