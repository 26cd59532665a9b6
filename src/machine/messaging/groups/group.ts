import { quote } from '../../../api/errors.js'
import { type GroupSettings, standbyRoleAt } from '../../../api/groups.js'
import { LIMITS } from '../../../api/limits.js'
import { SortedMap } from '../../../base/sorted-map.js'
import { queueItemBytes } from '../../memory/messaging-sizes.js'
import type { Destination } from '../flow-control.js'
import { backlogKeyOf, groupKeyOf, parkedKeyOf, slotQueueKeyOf } from '../keys.js'
import type { MessageQueue } from '../queues.js'
import type { Cause, Message, MessageDraft, QueueItem } from '../rows.js'
import { Claims } from './claims.js'
import type { GroupComponents, Instance, Slot } from './components.js'
import { loadOf, Prefetcher } from './prefetch.js'
import type { GroupRow, SlotRow } from './rows.js'
import { SlotAssignment } from './slot-assignment.js'

/**
 * The most messages that round-robin routes to one slot in advance. This is enough to keep the shares even, and few
 * enough that a slow primary delays few messages.
 */
const SLOT_QUEUE_DEPTH = 32
/** A standby that lags too far skips this many copies for each new one, so that its backlog shrinks. */
const SKIPPED_PER_COPY = 2
const POSTPONED_MS = 1000
const MAX_BACKOFF_MS = 60_000

/**
 * Moves one group's messages along. A message goes from the backlog to the queue of a slot, and from there to the inbox
 * of the slot's primary as a claim. The claim ends with a commit, a retry, or the parking of the message.
 */
export class Group implements Destination {
  readonly key: string
  readonly slots: Slot[] = []
  readonly assignment: SlotAssignment
  readonly parkedById = new SortedMap<QueueItem>()
  private readonly backlog: MessageQueue
  private readonly parked: MessageQueue
  private readonly prefetcher: Prefetcher
  private readonly claims: Claims

  constructor(
    private readonly components: GroupComponents,
    readonly row: GroupRow,
  ) {
    const { queues, flowControl } = components.broker
    this.key = groupKeyOf(row.settings.name)
    this.backlog = queues.open(backlogKeyOf(this.key))
    this.parked = queues.open(parkedKeyOf(this.key))
    this.assignment = new SlotAssignment(components, this.slots)
    this.prefetcher = new Prefetcher(components, this, this.backlog)
    this.claims = new Claims(components, this, this.prefetcher)
    flowControl.register(this)
  }

  get settings(): GroupSettings {
    return this.row.settings
  }

  get title(): string {
    return `the group ${quote(this.settings.name)}`
  }

  /** The number of messages that the group has yet to handle, including those that are claimed. */
  get pending(): number {
    return this.slots.reduce((sum, slot) => sum + loadOf(slot), this.backlog.size)
  }

  stateOf({ row }: Slot): string {
    return row.state ?? this.row.initial ?? 'null'
  }

  addSlot(row: SlotRow): void {
    const slot = {
      row,
      slotQueue: this.components.broker.queues.open(slotQueueKeyOf(this.key, row.index)),
      primary: undefined,
      claim: undefined,
      aheadCount: 0,
      aheadLength: 0,
    }
    this.slots[row.index] = slot
    if (row.due !== null) this.components.timers.set(slot, row.due)
    this.assignment.markRolesOutdated()
  }

  /** Rebuilds the indexes that depend on the queues. Call it after every table has restored its rows. */
  restore(): void {
    for (const item of this.parked) this.parkedById.add(item.id, item)
    for (const slot of this.slots) this.prefetcher.restore(slot)
    this.assignment.listStandbys()
  }

  blockedReason(): string | undefined {
    const { maxPending, name } = this.settings
    return this.pending < maxPending
      ? undefined
      : `the group ${quote(name)} has its maxPending of ${maxPending} messages`
  }

  itemCountFor(): number {
    return 1
  }

  accept({ id }: Message, now: number): void {
    this.components.broker.queues.offer(this.backlog, id, now)
  }

  /**
   * Fills vacant slots, takes back the messages of slots that stay vacant, routes the backlog, and makes new claims.
   */
  advance(now: number): void {
    const { queues } = this.components.broker
    this.assignment.fillSlots()
    for (const slot of this.slots) {
      if (slot.primary) continue
      for (let item; (item = slot.slotQueue.first);) queues.move(slot.slotQueue, item, this.backlog)
    }
    if (!this.row.started && this.slots.some(({ primary }) => primary)) {
      this.row.started = true
      this.components.groups.save(this.row)
    }
    for (let item, slot; (item = this.backlog.first) && (slot = this.route());)
      queues.move(this.backlog, item, slot.slotQueue)
    for (const slot of this.slots) this.claims.claimNext(slot, now)
    this.prefetcher.claimAhead()
  }

  /**
   * Removes the slot's claimed message and stores the slot's new state, in one step. Hot standbys get their copies only
   * now, so that a message that crashes its handler cannot crash the standbys too.
   */
  commit(slot: Slot, state: string | undefined, now: number): void {
    const { queues } = this.components.broker
    this.prefetcher.widenWindow(slot)
    const { primary, claim } = this.claims.end(slot)
    const copy = { slot: slot.row.index, state: this.stateOf(slot) }
    for (const { row, inbox } of this.assignment.standbys) {
      if (this.settings.standby[standbyRoleAt(row.site)] !== 'hot') continue
      queues.offer(inbox, claim.id, now, { copy })
      // A standby that is far behind loses its oldest copies, because it must not delay the primary.
      queues.trim(inbox, this.mayKeepAllCopies(inbox) ? LIMITS.standbyLag : inbox.size - SKIPPED_PER_COPY)
    }
    queues.remove(primary.inbox, claim)
    slot.row.state = state ?? slot.row.state
    const next = this.prefetcher.takeNext(slot, primary, claim)
    if (next) this.claims.begin(slot, next, now)
  }

  /**
   * Ends the slot's claim as a failed attempt, and parks the message if that was its last attempt. If `now` is given,
   * the slot pauses for the backoff before it tries again.
   */
  fail(slot: Slot, cause: Cause, now?: number): void {
    const { queues } = this.components.broker
    const { attempts, backoffMs } = this.settings
    this.prefetcher.narrowWindow(slot)
    const { primary, claim } = this.claims.cancel(slot)
    const earlier = claim.attempts ?? 0
    if (earlier + 1 >= attempts)
      return this.parkedById.add(claim.id, queues.park(primary.inbox, claim, this.parked, cause))
    queues.retry(primary.inbox, claim, slot.slotQueue, true)
    if (now === undefined || backoffMs === 0) return
    this.claims.setDue(slot, now + Math.min(backoffMs * 2 ** earlier, Math.max(backoffMs, MAX_BACKOFF_MS)))
  }

  /**
   * Ends the slot's claim without counting an attempt, because the message was not at fault. The slot pauses briefly.
   */
  postpone(slot: Slot, now: number): void {
    this.prefetcher.narrowWindow(slot)
    this.claims.giveBack(slot)
    this.claims.setDue(slot, now + POSTPONED_MS)
  }

  /** Removes an instance. If it has a claim and there is a `cause`, the instance is taken to have crashed. */
  remove(instance: Instance, cause?: string): void {
    const slot = this.assignment.slotOf(instance)
    if (slot?.claim && cause !== undefined) this.onPrimaryLost(slot, cause)
    else if (slot?.claim) this.claims.giveBack(slot)
    this.assignment.remove(instance)
    this.markChanged()
  }

  /**
   * Ends a slot's pause or, if the slot has a claim, fails the claim and replaces the primary that has not answered.
   */
  onDue(slot: Slot): void {
    const { primary, claim } = slot
    this.claims.setDue(slot, null)
    this.markChanged()
    if (!primary || !claim) return
    const cause = `${quote(primary.row.name)} did not answer within the timeout of ${this.settings.timeoutMs} ms`
    this.onPrimaryLost(slot, cause)
    this.assignment.stepDown(primary, true)
  }

  /** Parks a message that this group's handler has emitted, and whose topic no group matches. */
  parkUnmatched(draft: MessageDraft, now: number): void {
    const { queues, messages } = this.components.broker
    const { id } = messages.add(draft)
    this.parkedById.add(id, queues.offer(this.parked, id, now, { unmatched: true }))
    messages.removeReference(id)
  }

  /** Moves a parked message to the backlogs of these groups. With no group, it discards the message. */
  releaseParked(item: QueueItem, to: Group[], now: number): void {
    const { queues, messages } = this.components.broker
    for (const group of to) {
      group.accept(messages.get(item.id), now)
      group.markChanged()
    }
    queues.remove(this.parked, item)
    this.parkedById.delete(item.id)
    this.markChanged()
  }

  /** Deletes the group with its slots and its messages. The caller must have removed all instances. */
  close(): void {
    const { broker, timers, slots, groups } = this.components
    broker.flowControl.unregister(this)
    for (const queue of [this.backlog, this.parked, ...this.slots.map(({ slotQueue }) => slotQueue)])
      broker.queues.close(queue)
    for (const slot of this.slots) {
      timers.delete(slot)
      slots.delete(slot.row)
    }
    groups.delete(this.row)
  }

  /** Has the group looked at again after this operation, in case it can now deliver a message or admit a waiting one. */
  markChanged(): void {
    this.components.broker.flowControl.markChanged(this)
  }

  /**
   * Whether a standby may keep all its copies. Once the store is half full, a group's standbys together may lag by no
   * more than a group may have in the reserve.
   */
  private mayKeepAllCopies(inbox: MessageQueue): boolean {
    const { memory, messages } = this.components.broker
    if (!memory.isEnforced || messages.quotas.hasRoomToSpare) return true
    const bytes = inbox.length + inbox.size * queueItemBytes(inbox.key)
    return !memory.isAtCeiling && bytes * this.assignment.standbys.length <= messages.quotas.destinationBytes
  }

  /**
   * Chooses the slot for the next message: the next in turn with round-robin, or else the idle slot that was used
   * longest ago.
   */
  private route(): Slot | undefined {
    const { slots, row } = this
    const isRoundRobin = row.settings.routing === 'round-robin' && slots.length > 1
    const open = slots.filter((slot) => slot.primary?.row.ready && loadOf(slot) < (isRoundRobin ? SLOT_QUEUE_DEPTH : 1))
    if (!isRoundRobin) return open.sort((a, b) => a.row.used - b.row.used)[0]
    const slot = open.find(({ row: { index } }) => index >= row.turn) ?? open[0]
    if (!slot) return undefined
    row.turn = slot.row.index + 1
    this.components.groups.save(row)
    return slot
  }

  /**
   * Ends the claims of a primary that has crashed or fallen silent. A pipelined primary may have been handling any of
   * them, with the commits of the earlier ones still unsent. So they all become suspects, and only a suspect, which is
   * claimed alone, loses an attempt in this way.
   */
  private onPrimaryLost(slot: Slot, cause: string): void {
    if (this.prefetcher.isPipelined(slot) && !slot.claim?.suspect) this.claims.giveBack(slot, true)
    else this.fail(slot, { cause })
  }
}
