import { present } from '../../base/assert.js'
import { Ranked } from '../../base/ranked.js'
import { quote } from '../../wire/errors.js'
import { type GroupSettings, standbyRoleAt } from '../../wire/groups.js'
import { LIMITS } from '../../wire/limits.js'
import { placeBytes } from '../memory/mail-sizes.js'
import type { Destination } from '../queue/admissions.js'
import type { Draft, Message } from '../queue/messages.js'
import type { Cause, Item, Queue } from '../queue/queues.js'
import { Roster } from './roster.js'
import type { GroupHost, GroupRow, Instance, Slot, SlotRow } from './rows.js'

/** Round-robin deals this far ahead, so the shares are even, and a slow primary still holds up few messages. */
const LANE_DEPTH = 32
/** An instance reports a timeout itself. The cluster's own waits this much longer, for the way there and back. */
const GRACE = { ms: 1000, charactersPerMs: 2000 }
/** With each new copy, a standby that lags too far skips this many, so that its backlog shrinks. */
const SKIPPED_AT_ONCE = 2
const POSTPONED_MS = 1000
const LONGEST_BACKOFF_MS = 60_000

/** The flow of one group's messages: from its backlog to a slot's lane, to a claim, and then gone or parked. */
export class Group implements Destination {
  readonly key: string
  readonly slots: Slot[] = []
  readonly roster: Roster
  readonly parkedById = new Ranked<Item>()
  private readonly backlog: Queue
  private readonly parked: Queue

  constructor(
    private readonly host: GroupHost,
    readonly row: GroupRow,
  ) {
    const { queues, admissions } = host.engine
    this.key = JSON.stringify(row.settings.name)
    this.backlog = queues.open(`backlog${this.key}`)
    this.parked = queues.open(`parked${this.key}`)
    this.roster = new Roster(host, this.slots)
    admissions.register(this)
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
      lane: this.host.engine.queues.open(`lane${row.index}${this.key}`),
      holder: undefined,
      claim: undefined,
    }
    this.slots[row.index] = slot
    if (row.due !== null) this.host.timers.set(slot, row.due)
    this.roster.reconsider()
  }

  /** Once every table has its rows. */
  restore(): void {
    for (const item of this.parked) this.parkedById.add(item.id, item)
    for (const slot of this.slots) {
      // A primary gets no copies, so its claim is the last in its inbox.
      const last = slot.holder?.inbox.last
      if (last?.claimedFrom !== undefined) slot.claim = last
    }
    this.roster.listStandbys()
  }

  obstacle(): string | undefined {
    const { maxPending, name } = this.settings
    return this.pending < maxPending
      ? undefined
      : `the group ${quote(name)} has its maxPending of ${maxPending} messages`
  }

  placesFor(): number {
    return 1
  }

  accept({ id }: Message, now: number): void {
    this.host.engine.queues.offer(this.backlog, id, now)
  }

  advance(now: number): void {
    const { queues } = this.host.engine
    this.roster.staff()
    for (const slot of this.slots) {
      if (slot.holder) continue
      for (let item; (item = slot.lane.first);) queues.move(slot.lane, item, this.backlog)
    }
    if (!this.row.started && this.slots.some(({ holder }) => holder)) {
      this.row.started = true
      this.host.groups.save(this.row)
    }
    for (let item, slot; (item = this.backlog.first) && (slot = this.route());)
      queues.move(this.backlog, item, slot.lane)
    for (const slot of this.slots) this.claimNext(slot, now)
  }

  /** The acknowledgement and the state are one step. Hot standbys get the message now, so none dies of one that fails. */
  commit(slot: Slot, state: string | undefined, now: number): void {
    const { queues } = this.host.engine
    const { holder, claim } = this.endClaim(slot)
    const copy = { slot: slot.row.index, state: this.stateOf(slot) }
    for (const { row, inbox } of this.roster.standbys) {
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
    const { queues } = this.host.engine
    const { attempts, backoffMs } = this.settings
    const { holder, claim } = this.endClaim(slot)
    const earlier = claim.attempts ?? 0
    if (earlier + 1 >= attempts)
      return this.parkedById.add(claim.id, queues.park(holder.inbox, claim, this.parked, cause))
    queues.retry(holder.inbox, claim, slot.lane, true)
    if (now === undefined || backoffMs === 0) return
    this.setDue(slot, now + Math.min(backoffMs * 2 ** earlier, Math.max(backoffMs, LONGEST_BACKOFF_MS)))
  }

  /** The message is not to blame, so it is charged no attempt. */
  postpone(slot: Slot, now: number): void {
    const { holder, claim } = this.endClaim(slot)
    this.host.engine.queues.retry(holder.inbox, claim, slot.lane, false)
    this.setDue(slot, now + POSTPONED_MS)
  }

  /** With a cause, the message that it was handling has had an attempt. */
  remove(instance: Instance, cause?: string): void {
    const slot = this.roster.slotOf(instance)
    if (slot?.claim && cause !== undefined) this.fail(slot, { cause })
    else if (slot?.claim) this.host.engine.queues.retry(instance.inbox, this.endClaim(slot).claim, slot.lane, false)
    this.roster.remove(instance)
    this.touch()
  }

  onDue(slot: Slot): void {
    const { holder, claim } = slot
    this.setDue(slot, null)
    this.touch()
    if (!holder || !claim) return
    const cause = `${quote(holder.row.name)} did not answer within the timeout of ${this.settings.timeoutMs} ms`
    this.fail(slot, { cause })
    this.roster.stepDown(holder, true)
  }

  /** Keeps a message that this group's handler has emitted, and whose topic no group matches. */
  parkUnmatched(draft: Draft, now: number): void {
    const { queues, messages } = this.host.engine
    const { id } = messages.add(draft)
    this.parkedById.add(id, queues.offer(this.parked, id, now, { unmatched: true }))
    messages.release(id)
  }

  /** Moves a parked message to the backlogs of these groups. With no group, it discards the message. */
  unpark(item: Item, to: Group[], now: number): void {
    const { queues, messages } = this.host.engine
    for (const group of to) {
      group.accept(messages.get(item.id), now)
      group.touch()
    }
    queues.remove(this.parked, item)
    this.parkedById.delete(item.id)
    this.touch()
  }

  /** Its instances have gone. */
  close(): void {
    const { engine, timers, slots, groups } = this.host
    engine.admissions.unregister(this)
    for (const queue of [this.backlog, this.parked, ...this.slots.map(({ lane }) => lane)]) engine.queues.close(queue)
    for (const slot of this.slots) {
      timers.delete(slot)
      slots.delete(slot.row)
    }
    groups.delete(this.row)
  }

  touch(): void {
    this.host.engine.admissions.touch(this)
  }

  /** Once the store is half full, a group's standbys together may lag by no more than a group may have in the reserve. */
  private mayLag(inbox: Queue): boolean {
    const { memory, messages } = this.host.engine
    if (!memory.isEnforced || messages.quotas.hasRoomToSpare) return true
    const bytes = inbox.length + inbox.size * placeBytes(inbox.key)
    return !memory.isAtCeiling && bytes * this.roster.standbys.length <= messages.quotas.destinationBytes
  }

  private route(): Slot | undefined {
    const { slots, row } = this
    const dealing = row.settings.routing === 'round-robin' && slots.length > 1
    const open = slots.filter((slot) => slot.holder?.row.ready && loadOf(slot) < (dealing ? LANE_DEPTH : 1))
    if (!dealing) return open.sort((a, b) => a.row.used - b.row.used)[0]
    const slot = open.find(({ row: { index } }) => index >= row.turn) ?? open[0]
    if (!slot) return undefined
    row.turn = slot.row.index + 1
    this.host.groups.save(row)
    return slot
  }

  private claimNext(slot: Slot, now: number): void {
    const { holder, lane, row } = slot
    const item = row.due === null && lane.first
    if (!item || !holder?.row.ready) return
    const { queues, messages } = this.host.engine
    slot.claim = queues.claim(lane, item, holder.inbox)
    row.used = slot.claim.position
    this.setDue(
      slot,
      now + this.settings.timeoutMs + GRACE.ms + Math.floor(messages.get(item.id).length / GRACE.charactersPerMs),
    )
  }

  private endClaim(slot: Slot): { holder: Instance; claim: Item } {
    const [holder, claim] = [present(slot.holder, 'the primary'), present(slot.claim, 'the claim')]
    slot.claim = undefined
    this.setDue(slot, null)
    if (holder.row.site === 'dr') this.roster.reconsider()
    this.touch()
    return { holder, claim }
  }

  private setDue(slot: Slot, due: number | null): void {
    slot.row.due = due
    this.host.slots.save(slot.row)
    if (due === null) this.host.timers.delete(slot)
    else this.host.timers.set(slot, due)
  }
}

const loadOf = ({ lane, claim }: Slot): number => lane.size + (claim ? 1 : 0)
