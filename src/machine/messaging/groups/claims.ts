import type { GroupSettings } from '../../../api/groups.js'
import { assertDefined } from '../../../base/assert.js'
import type { QueueItem } from '../rows.js'
import type { GroupComponents, Instance, Slot } from './components.js'
import type { Prefetcher } from './prefetch.js'
import type { SlotAssignment } from './slot-assignment.js'

/**
 * An instance reports its handler's timeout itself. The cluster waits this much longer before it assumes a timeout, to
 * allow for sending the message and the report.
 */
const GRACE = { ms: 1000, charactersPerMs: 2000 }

interface EndedClaim {
  primary: Instance
  claim: QueueItem
}

interface ClaimingGroup {
  readonly settings: GroupSettings
  readonly assignment: SlotAssignment
  markChanged(): void
}

/** Begins and ends the first claim of each of a group's slots, and keeps the slots' timers in step. */
export class Claims {
  constructor(
    private readonly components: GroupComponents,
    private readonly group: ClaimingGroup,
    private readonly prefetcher: Prefetcher,
  ) {}

  /** Claims the first message of the slot's queue, unless the slot has a claim or is pausing. */
  claimNext(slot: Slot, now: number): void {
    const { primary, slotQueue, row } = slot
    const item = row.due === null && slotQueue.first
    if (!item || !primary?.row.ready || this.prefetcher.mustWait(item, primary)) return
    this.begin(slot, this.components.broker.queues.claim(slotQueue, item, primary.inbox), now)
  }

  /** Makes a claim the slot's first. Its timeout starts only now, however long it has waited behind other claims. */
  begin(slot: Slot, claim: QueueItem, now: number): void {
    const { length } = this.components.broker.messages.get(claim.id)
    slot.claim = claim
    slot.row.used = claim.position
    this.setDue(slot, now + this.group.settings.timeoutMs + GRACE.ms + Math.floor(length / GRACE.charactersPerMs))
  }

  /** Returns all of the slot's claims to its queue, without counting an attempt. `suspect` marks them all. */
  giveBack(slot: Slot, suspect?: true): void {
    const { primary, claim } = this.cancel(slot, suspect)
    this.components.broker.queues.retry(primary.inbox, claim, slot.slotQueue, false, suspect)
  }

  /** Ends the slot's first claim without a result, and gives back those behind it. The caller must move the first. */
  cancel(slot: Slot, suspect?: true): EndedClaim {
    const { primary, claim } = this.end(slot)
    this.prefetcher.cancelBehind(slot, primary, claim, suspect)
    return { primary, claim }
  }

  /** Ends the slot's first claim. The caller must move or remove its item. */
  end(slot: Slot): EndedClaim {
    const [primary, claim] = [assertDefined(slot.primary, 'the primary'), assertDefined(slot.claim, 'the claim')]
    slot.claim = undefined
    this.setDue(slot, null)
    // A primary at the DR site can give way to the main site only between two messages, which is now.
    if (primary.row.site === 'dr') this.group.assignment.markRolesOutdated()
    this.group.markChanged()
    return { primary, claim }
  }

  setDue(slot: Slot, due: number | null): void {
    slot.row.due = due
    this.components.slots.save(slot.row)
    if (due === null) this.components.timers.delete(slot)
    else this.components.timers.set(slot, due)
  }
}
