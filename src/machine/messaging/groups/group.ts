import { quote } from '../../../api/errors.js'
import { type GroupSettings, standbyRoleAt } from '../../../api/groups.js'
import { LIMITS } from '../../../api/limits.js'
import { assertDefined } from '../../../base/assert.js'
import { SortedMap } from '../../../base/sorted-map.js'
import { queueItemBytes } from '../../memory/messaging-sizes.js'
import type { Destination } from '../flow-control.js'
import { backlogKeyOf, groupKeyOf, parkedKeyOf, slotQueueKeyOf } from '../keys.js'
import type { MessageQueue } from '../queues.js'
import type { Cause, Message, MessageDraft, QueueItem } from '../rows.js'
import type { GroupComponents, Instance, Slot } from './components.js'
import type { GroupRow, SlotRow } from './rows.js'
import { SlotAssignment } from './slot-assignment.js'

/** Round-robin deals this far ahead, so the shares are even, and a slow primary still holds up few messages. */
const SLOT_QUEUE_DEPTH = 32
/** An instance reports a timeout itself. The cluster's own waits this much longer, for the way there and back. */
const GRACE = { ms: 1000, charactersPerMs: 2000 }
/** With each new copy, a standby that lags too far skips this many, so that its backlog shrinks. */
const SKIPPED_AT_ONCE = 2
const POSTPONED_MS = 1000
const MAX_BACKOFF_MS = 60_000

/** The flow of one group's messages: from its backlog to a slot's lane, to a claim, and then gone or parked. */
export class Group implements Destination {
  readonly key: string
  readonly slots: Slot[] = []
  readonly assignment: SlotAssignment
  readonly parkedById = new SortedMap<QueueItem>()
  private readonly backlog: MessageQueue
  private readonly parked: MessageQueue

  constructor(
    private readonly components: GroupComponents,
    readonly row: GroupRow,
  ) {
    const { queues, flowControl } = components.broker
    this.key = groupKeyOf(row.settings.name)
    this.backlog = queues.open(backlogKeyOf(this.key))
    this.parked = queues.open(parkedKeyOf(this.key))
    this.assignment = new SlotAssignment(components, this.slots)
    flowControl.register(this)
  }

  get settings(): GroupSettings {
    return this.row.settings
  }

  get title(): string {
    return `the group ${quote(this.settings.name)}`
  }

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
      holder: undefined,
      claim: undefined,
    }
    this.slots[row.index] = slot
    if (row.due !== null) this.components.timers.set(slot, row.due)
    this.assignment.markStale()
  }

  /** Once every table has its rows. */
  restore(): void {
    for (const item of this.parked) this.parkedById.add(item.id, item)
    for (const slot of this.slots) {
      // A primary gets no copies, so its claim is the last in its inbox.
      const last = slot.holder?.inbox.last
      if (last?.claimedFrom !== undefined) slot.claim = last
    }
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

  advance(now: number): void {
    const { queues } = this.components.broker
    this.assignment.fillSlots()
    for (const slot of this.slots) {
      if (slot.holder) continue
      for (let item; (item = slot.slotQueue.first);) queues.move(slot.slotQueue, item, this.backlog)
    }
    if (!this.row.started && this.slots.some(({ holder }) => holder)) {
      this.row.started = true
      this.components.groups.save(this.row)
    }
    for (let item, slot; (item = this.backlog.first) && (slot = this.route());)
      queues.move(this.backlog, item, slot.slotQueue)
    for (const slot of this.slots) this.claimNext(slot, now)
  }

  /** The acknowledgement and the state are one step. Hot standbys get the message now, so none dies of one that fails. */
  commit(slot: Slot, state: string | undefined, now: number): void {
    const { queues } = this.components.broker
    const { holder, claim } = this.endClaim(slot)
    const copy = { slot: slot.row.index, state: this.stateOf(slot) }
    for (const { row, inbox } of this.assignment.standbys) {
      if (this.settings.standby[standbyRoleAt(row.site)] !== 'hot') continue
      queues.offer(inbox, claim.id, now, { copy })
      // A standby that is far behind must not hold up the primary.
      queues.trim(inbox, this.mayLag(inbox) ? LIMITS.standbyLag : inbox.size - SKIPPED_AT_ONCE)
    }
    queues.remove(holder.inbox, claim)
    slot.row.state = state ?? slot.row.state
  }

  /** Counts an attempt. Given the time, the slot pauses before the next one. */
  fail(slot: Slot, cause: Cause, now?: number): void {
    const { queues } = this.components.broker
    const { attempts, backoffMs } = this.settings
    const { holder, claim } = this.endClaim(slot)
    const earlier = claim.attempts ?? 0
    if (earlier + 1 >= attempts)
      return this.parkedById.add(claim.id, queues.park(holder.inbox, claim, this.parked, cause))
    queues.retry(holder.inbox, claim, slot.slotQueue, true)
    if (now === undefined || backoffMs === 0) return
    this.setDue(slot, now + Math.min(backoffMs * 2 ** earlier, Math.max(backoffMs, MAX_BACKOFF_MS)))
  }

  /** The message is not to blame, so it is charged no attempt. */
  postpone(slot: Slot, now: number): void {
    const { holder, claim } = this.endClaim(slot)
    this.components.broker.queues.retry(holder.inbox, claim, slot.slotQueue, false)
    this.setDue(slot, now + POSTPONED_MS)
  }

  /** With a cause, the message that it was handling has had an attempt. */
  remove(instance: Instance, cause?: string): void {
    const slot = this.assignment.slotOf(instance)
    if (slot?.claim && cause !== undefined) this.fail(slot, { cause })
    else if (slot?.claim)
      this.components.broker.queues.retry(instance.inbox, this.endClaim(slot).claim, slot.slotQueue, false)
    this.assignment.remove(instance)
    this.markChanged()
  }

  onDue(slot: Slot): void {
    const { holder, claim } = slot
    this.setDue(slot, null)
    this.markChanged()
    if (!holder || !claim) return
    const cause = `${quote(holder.row.name)} did not answer within the timeout of ${this.settings.timeoutMs} ms`
    this.fail(slot, { cause })
    this.assignment.stepDown(holder, true)
  }

  /** Keeps a message that this group's handler has emitted, and whose topic no group matches. */
  parkUnmatched(draft: MessageDraft, now: number): void {
    const { queues, messages } = this.components.broker
    const { id } = messages.add(draft)
    this.parkedById.add(id, queues.offer(this.parked, id, now, { unmatched: true }))
    messages.release(id)
  }

  /** Moves a parked message to the backlogs of these groups. With no group, it discards the message. */
  unpark(item: QueueItem, to: Group[], now: number): void {
    const { queues, messages } = this.components.broker
    for (const group of to) {
      group.accept(messages.get(item.id), now)
      group.markChanged()
    }
    queues.remove(this.parked, item)
    this.parkedById.delete(item.id)
    this.markChanged()
  }

  /** Its instances have gone. */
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

  markChanged(): void {
    this.components.broker.flowControl.markChanged(this)
  }

  /** Once the store is half full, a group's standbys together may lag by no more than a group may have in the reserve. */
  private mayLag(inbox: MessageQueue): boolean {
    const { memory, messages } = this.components.broker
    if (!memory.isEnforced || messages.quotas.hasRoomToSpare) return true
    const bytes = inbox.length + inbox.size * queueItemBytes(inbox.key)
    return !memory.isAtCeiling && bytes * this.assignment.standbys.length <= messages.quotas.destinationBytes
  }

  private route(): Slot | undefined {
    const { slots, row } = this
    const isRoundRobin = row.settings.routing === 'round-robin' && slots.length > 1
    const open = slots.filter((slot) => slot.holder?.row.ready && loadOf(slot) < (isRoundRobin ? SLOT_QUEUE_DEPTH : 1))
    if (!isRoundRobin) return open.sort((a, b) => a.row.used - b.row.used)[0]
    const slot = open.find(({ row: { index } }) => index >= row.turn) ?? open[0]
    if (!slot) return undefined
    row.turn = slot.row.index + 1
    this.components.groups.save(row)
    return slot
  }

  private claimNext(slot: Slot, now: number): void {
    const { holder, slotQueue, row } = slot
    const item = row.due === null && slotQueue.first
    if (!item || !holder?.row.ready) return
    const { queues, messages } = this.components.broker
    slot.claim = queues.claim(slotQueue, item, holder.inbox)
    row.used = slot.claim.position
    this.setDue(
      slot,
      now + this.settings.timeoutMs + GRACE.ms + Math.floor(messages.get(item.id).length / GRACE.charactersPerMs),
    )
  }

  private endClaim(slot: Slot): { holder: Instance; claim: QueueItem } {
    const [holder, claim] = [assertDefined(slot.holder, 'the primary'), assertDefined(slot.claim, 'the claim')]
    slot.claim = undefined
    this.setDue(slot, null)
    if (holder.row.site === 'dr') this.assignment.markStale()
    this.markChanged()
    return { holder, claim }
  }

  private setDue(slot: Slot, due: number | null): void {
    slot.row.due = due
    this.components.slots.save(slot.row)
    if (due === null) this.components.timers.delete(slot)
    else this.components.timers.set(slot, due)
  }
}

const loadOf = ({ slotQueue, claim }: Slot): number => slotQueue.size + (claim ? 1 : 0)
