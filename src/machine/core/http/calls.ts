import type { Call, CallAnswer, CallEvent, CallOperation } from '../../../api/calls.js'
import { OK, type Reply, type Sender } from '../../../api/commands.js'
import type { OperationRules } from '../../../api/define.js'
import { LIMITS } from '../../../api/limits.js'
import { rulesOf } from '../../../api/operations.js'
import type { MemoryBudget } from '../../memory/budget.js'
import { replyBytes } from '../../memory/lease-sizes.js'
import { textBytes } from '../../memory/sizing.js'
import type { Store } from '../../store.js'
import type { AuthToken, AuthTokens } from '../auth-tokens.js'
import type { LeaseCommands } from '../lease-commands.js'
import type { Lease, Leases } from '../leases.js'
import type { Module, Steps } from '../module.js'
import { requireLease, type Operations } from '../operations.js'
import { checkOpenLease } from '../permission.js'
import type { Settings } from '../settings.js'
import { Receipts } from './receipts.js'
import type { HttpRequestTracker } from './request-tracker.js'

/** The share of the memory budget that receipts can have, however much other records have taken. */
const RECEIPT_SHARE = 1 / 8

/**
 * A token that has less than `share` of the limit on receipts is served until there are `room` times that limit. That is
 * more than any busier token can fill, so one token's callers cannot shut out the others.
 */
const RESERVE = { share: 1 / 16, room: 3 }

interface Receipt {
  digest: string
  answer: CallAnswer
  /**
   * The latest `before` of any copy that has been applied. A receipt that its caller is done with must still last until
   * this log time, because the node may have sent further copies. Cluster version 1 does not record it.
   */
  copiesUntil?: number
  /**
   * Set when the answer was a refusal that invites a retry. The receipt is then not replayed, and a call with the same id
   * runs afresh if its `before` is greater than this log time. Any other is declined as `late`:
   *
   * 1. A node sends two copies of one command, and the first is refused for want of room.
   * 2. The node tells its caller that nothing changed, and forgets the call.
   * 3. Room becomes free, and the second copy is applied. Without this guard it would take effect unnoticed.
   *
   * The guard does not stop an attempt whose own caller is still waiting. That attempt's node composes the call again
   * after `late`, so the attempt can run after another with the same key was answered 429. The call still takes effect
   * only once, because the attempt that runs leaves an ordinary receipt.
   */
  refusedThrough?: number
}

/** Whether the reply says that there is no room now. A blocked request is a final answer, since its caller only tried. */
function invitesRetry({ type }: CallOperation, reply: Reply): boolean {
  if (reply.status === 'blocked') return type === 'send' || type === 'publish'
  return reply.status === 'failed' && (reply.error.code === 'LIMIT' || reply.error.code === 'UNAVAILABLE')
}

interface Components {
  store: Store
  settings: Settings
  memory: MemoryBudget
  tokens: AuthTokens
  leases: Leases
  operations: Operations
  httpRequests: HttpRequestTracker
  leaseCommands: LeaseCommands
}

/** The module for HTTP callers. It runs each call exactly once, by keeping the call's answer in a receipt. */
export class HttpCalls implements Module {
  /** HTTP callers use the operations of the other modules, so this module has none of its own. */
  readonly handlers = {}
  private readonly receipts: Receipts<Receipt>

  constructor(private readonly components: Components) {
    this.receipts = new Receipts(
      components.store,
      'receipt',
      ({ digest, answer }) => 100 + textBytes(digest) + textBytes(answer.memo) + replyBytes(answer.reply),
    )
  }

  get nextDue(): number {
    return Math.min(this.receipts.nextDue, this.components.httpRequests.nextDue)
  }

  get receiptCount(): number {
    return this.receipts.size + this.components.httpRequests.outcomeCount
  }

  execute(call: Call & Sender, now: number): CallEvent {
    const { settings, memory, tokens, leases } = this.components
    const { id, tag, digest, memo, before } = call
    const earlier = this.receipts.get(id)
    if (earlier && earlier.refusedThrough === undefined) {
      // A repeat has copies of its own, which may come up to its own deadline.
      if (earlier.copiesUntil !== undefined) earlier.copiesUntil = Math.max(earlier.copiesUntil, before)
      this.receipts.keep(id, earlier, before)
      if (earlier.digest !== digest) return { type: 'declined', tag, why: 'key-reused' }
      return { type: 'answered', tag, answer: earlier.answer, replayed: true }
    }
    if (now >= before || before <= (earlier?.refusedThrough ?? 0)) return { type: 'declined', tag, why: 'late' }
    const token = call.token === undefined ? undefined : tokens.get(call.token)
    if (call.token !== undefined && !token) return { type: 'declined', tag, why: 'token-revoked' }
    const lease = call.lease === undefined ? undefined : leases.of(call.client, call.lease)
    if (call.lease !== undefined && !lease) return { type: 'declined', tag, why: 'lease-lost' }
    // This comes before the checks for room, so that a caller can give receipts up while the cluster is full of them.
    if (settings.version >= 2) this.forget(call, now)
    const { resources } = rulesOf(call.operations[0])
    // Dropping an old receipt to make room would let its call run again.
    if (this.receiptCount >= this.roomFor(resources, token)) return { type: 'declined', tag, why: 'full' }
    if (this.lacksMemoryFor(resources)) return { type: 'declined', tag, why: 'no-memory' }
    const crowded = this.receiptCount >= settings.limits.receipts || memory.isFull
    const answer = { ...this.run(call, lease, token, now), memo }
    if (settings.version >= 2 && invitesRetry(call.operations[0], answer.reply)) {
      const refusedThrough = Math.max(before, now + LIMITS.callLifeMs)
      this.receipts.replace(id, { digest, answer, refusedThrough }, refusedThrough, call.token)
      return { type: 'answered', tag, answer, replayed: false, retryable: true }
    }
    // Refusals cost their callers nothing, and must not use up the room that is kept for giving things back.
    const lasting = call.keyed && !(crowded && answer.reply.status === 'failed')
    const expires = Math.max(before, lasting ? now + LIMITS.receiptMs : 0)
    if (settings.version < 2) this.receipts.replace(id, { digest, answer }, expires)
    else this.receipts.replace(id, { digest, answer, copiesUntil: before }, expires, call.token)
    return { type: 'answered', tag, answer, replayed: false }
  }

  expire(now: number): void {
    this.receipts.expire(now)
    this.components.httpRequests.expire(now)
  }

  endLease(lease: number): Steps {
    return this.components.httpRequests.endLease(lease)
  }

  /**
   * Idempotency keys and HTTP leases are bound to their cluster, so nobody could ask a new cluster for these records.
   */
  resetForNewCluster(): void {
    const { httpRequests, leases } = this.components
    this.receipts.expire(Infinity)
    httpRequests.forgetOutcomes()
    for (const { id } of leases.all()) Array.from(httpRequests.endLease(id))
  }

  /** Lets go of the receipts and outcomes that the call says its caller is done with. */
  private forget({ client, done }: Call & Sender, now: number): void {
    if (!done) return
    for (const id of done.calls) this.receipts.shorten(id, this.receipts.get(id)?.copiesUntil ?? Infinity, now)
    for (const seq of done.requests) this.components.httpRequests.forgetOutcome(client, seq, now)
  }

  /** Returns the number of receipts in the cluster at which such a call is declined. */
  private roomFor(resources: OperationRules<unknown>['resources'], token: AuthToken | undefined): number {
    const { settings, httpRequests } = this.components
    const limit = settings.limits.receipts
    if (token?.scope.kind === 'admin') return Infinity
    if (token && settings.version >= 2) {
      const own = this.receipts.countOf(token.id) + httpRequests.outcomeCountOf(token.id)
      if (own < limit * RESERVE.share) return limit * RESERVE.room
    }
    return limit * (resources === 'allocates' ? 1 : 2)
  }

  /** Even a refusal leaves a receipt, so when receipts are what fills the memory, calls are declined without one. */
  private lacksMemoryFor(resources: OperationRules<unknown>['resources']): boolean {
    const { memory } = this.components
    if (resources === 'releases' || memory.usedBy('receipts') < RECEIPT_SHARE * memory.budget) return false
    return resources === 'allocates' ? memory.isFull : memory.isAtCeiling
  }

  private run(
    call: Call & Sender,
    lease: Lease | undefined,
    token: AuthToken | undefined,
    now: number,
  ): Omit<CallAnswer, 'memo'> {
    const { leases, operations, httpRequests } = this.components
    const [operation] = call.operations
    const number = lease ? leases.takeNumber(lease) : 0
    switch (operation.type) {
      case 'open': {
        const error = checkOpenLease(this.components, call.token, operation.ttl)
        if (error) return { reply: { status: 'failed', error }, number }
        return { reply: OK, number: leases.open({ ...call, ttl: operation.ttl, name: operation.name }, now).id }
      }
      case 'close':
        this.components.leaseCommands.close(requireLease(lease), now)
        return { reply: OK, number }
      case 'request':
        return { reply: httpRequests.acquire(requireLease(lease), token, number, operation, now), number }
      case 'refresh':
        return { reply: httpRequests.refresh(requireLease(lease), operation, now), number }
      case 'end':
        return { reply: httpRequests.end(requireLease(lease), operation, now), number }
      case 'cancel':
        return { reply: httpRequests.cancel(requireLease(lease), operation, now), number }
      case 'leave':
        return { reply: httpRequests.leave(requireLease(lease), operation, now), number }
      default:
        return { reply: operations.execute(lease, token, operation, number, now), number }
    }
  }
}
