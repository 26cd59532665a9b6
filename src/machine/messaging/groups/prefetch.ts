// The claims that a slot makes behind its first one, in a group with `prefetch`. The first claim is `slot.claim`, and
// only that one has a timer or can be committed. The others follow it in the primary's inbox.
import { prefetchOf } from '../../../api/groups.js'
import { LIMITS } from '../../../api/limits.js'
import type { MessageQueue } from '../queues.js'
import type { QueueItem } from '../rows.js'
import type { GroupComponents, Instance, Slot } from './components.js'
import type { GroupRow } from './rows.js'
import type { SlotAssignment } from './slot-assignment.js'

export const claimCountOf = ({ claim, aheadCount }: Slot): number => (claim ? 1 + aheadCount : 0)

export const loadOf = (slot: Slot): number => slot.slotQueue.size + claimCountOf(slot)

interface PrefetchingGroup {
  readonly row: GroupRow
  readonly slots: Slot[]
  readonly assignment: SlotAssignment
  readonly pending: number
}

/** Decides which messages of one group are claimed ahead, and keeps each slot's count and length of such claims. */
export class Prefetcher {
  constructor(
    private readonly components: GroupComponents,
    private readonly group: PrefetchingGroup,
    private readonly backlog: MessageQueue,
  ) {}

  /** Whether the slot's primary has been given, or may be given, a message before it has committed the last. */
  isPipelined(slot: Slot): boolean {
    return slot.aheadCount > 0 || this.maxClaimsOf(slot) > 1
  }

  /** Finds the slot's claims after a restore. A primary gets no copies, so its claims are all that follows its role. */
  restore(slot: Slot): void {
    const { primary } = slot
    for (const item of primary?.inbox.take(primary.row.since, Infinity) ?? []) {
      if (slot.claim) this.count(slot, item, 1)
      else slot.claim = item
    }
  }

  /**
   * Claims messages ahead, one at a time for the slots that have room. It may stop at the work limit without leaving a
   * record, because each of these slots has a claim already, and the end of that claim calls this method again.
   */
  claimAhead(): void {
    const { row, slots, pending } = this.group
    if (prefetchOf(row.settings) === 1) return
    const { queues, work } = this.components.broker
    // The first primary to be ready must not take a whole backlog that the others could have worked on.
    const share = Math.ceil(pending / slots.length)
    const sourceOf = (slot: Slot): MessageQueue | undefined =>
      slot.slotQueue.size > 0 ? slot.slotQueue : loadOf(slot) < share ? this.backlog : undefined
    let open = slots
    while (!work.isSpent) {
      open = open.filter((slot) => this.hasRoomFor(slot, sourceOf(slot)?.first))
      const slot = this.choose(open)
      const source = slot && sourceOf(slot)
      const item = source?.first
      if (!slot?.primary || !source || !item) return
      this.count(slot, queues.claim(source, item, slot.primary.inbox), 1)
      if (source === this.backlog && slots.length > 1) this.passTurn(slot)
    }
  }

  /**
   * Limits the slot to one claim after a failure. A failure gives back every claim behind it, so with a full window each
   * failing message would move and deliver up to `prefetch` others. The window regains one claim with each commit, so a
   * further failure gives back no more claims than have committed since this one.
   */
  narrowWindow(slot: Slot): void {
    if (this.isPipelined(slot)) this.setWindow(slot, 1)
  }

  widenWindow(slot: Slot): void {
    if (slot.row.window !== undefined) this.setWindow(slot, slot.row.window + 1)
  }

  /** Returns the claim that follows an ended one, if there is any. It no longer counts as a claim ahead. */
  takeNext(slot: Slot, { inbox }: Instance, ended: QueueItem): QueueItem | undefined {
    const next = slot.aheadCount > 0 ? inbox.above(ended.position) : undefined
    if (next) this.count(slot, next, -1)
    return next
  }

  /**
   * Returns the claims behind one that has ended without a result to the slot's queue, since their results would rest
   * on a state that never committed. None of them loses an attempt.
   */
  cancelBehind(slot: Slot, primary: Instance, ended: QueueItem, suspect?: true): void {
    for (let claim; (claim = this.takeNext(slot, primary, ended));)
      this.components.broker.queues.retry(primary.inbox, claim, slot.slotQueue, false, suspect)
  }

  /**
   * Whether an item is a suspect that must wait, because the same client has another suspect in another slot. If that
   * client crashed, both would lose an attempt.
   */
  mustWait(item: QueueItem, { row }: Instance): boolean {
    return (
      item.suspect === true &&
      this.group.slots.some(({ claim, primary }) => claim?.suspect && primary?.row.lease === row.lease)
    )
  }

  private setWindow({ row }: Slot, window: number): void {
    row.window = window < prefetchOf(this.group.row.settings) ? window : undefined
    this.components.slots.save(row)
  }

  private maxClaimsOf({ primary }: Slot): number {
    const { row, slots } = this.group
    if (!primary?.row.pipelined) return 1
    return Math.min(prefetchOf(row.settings), Math.floor(LIMITS.groupClaims / slots.length))
  }

  private hasRoomFor(slot: Slot, item: QueueItem | undefined): boolean {
    if (!item || item.suspect || !slot.claim || slot.claim.suspect) return false
    return (
      claimCountOf(slot) < Math.min(this.maxClaimsOf(slot), slot.row.window ?? Infinity) &&
      slot.aheadLength + this.lengthOf(item) <= LIMITS.prefetchLength &&
      // A primary at the DR site hands its slot back only once it has no claim.
      !(slot.primary?.row.site === 'dr' && this.group.assignment.activeSite === 'main')
    )
  }

  /** Chooses the next slot in turn with round-robin, or else the slot with the fewest claims that was used longest ago. */
  private choose(open: Slot[]): Slot | undefined {
    const { settings, turn } = this.group.row
    if (settings.routing === 'round-robin') return open.find(({ row }) => row.index >= turn) ?? open[0]
    return open.toSorted((a, b) => a.aheadCount - b.aheadCount || a.row.used - b.row.used)[0]
  }

  private passTurn({ row: { index } }: Slot): void {
    this.group.row.turn = index + 1
    this.components.groups.save(this.group.row)
  }

  private count(slot: Slot, claim: QueueItem, sign: 1 | -1): void {
    slot.aheadCount += sign
    slot.aheadLength += sign * this.lengthOf(claim)
  }

  private lengthOf({ id }: QueueItem): number {
    return this.components.broker.messages.get(id).length
  }
}
