import type { Site } from '../../../api/groups.js'
import { inboxKeyOf } from '../../../api/messaging.js'
import { assertDefined } from '../../../base/assert.js'
import type { GroupComponents, Instance, Slot } from './components.js'
import type { InstanceRow } from './rows.js'

/**
 * The most copies that a hot standby keeps when it is promoted, so that its lag does not delay the takeover. The
 * skipped copies do no harm, because the standby is sent the slot's state with its new role.
 */
const COPIES_AT_PROMOTION = 8

/** Decides which instances of one group are primaries, and which are standbys. */
export class SlotAssignment {
  /** The standbys, in the order in which they became standbys. */
  standbys: Instance[] = []
  /** The site whose instances may be primaries. Those of the other site step down when they have no claim. */
  activeSite: Site = 'main'
  private readonly instances = new Set<Instance>()
  /** Whether something has changed that `fillSlots` must look at. */
  private areRolesOutdated = false

  constructor(
    private readonly components: GroupComponents,
    private readonly slots: Slot[],
  ) {}

  get size(): number {
    return this.instances.size
  }

  all(): Instance[] {
    return [...this.instances].sort((a, b) => a.row.since - b.row.since)
  }

  slotOf({ row }: Instance): Slot | undefined {
    return row.slot === null ? undefined : assertDefined(this.slots[row.slot], 'the slot')
  }

  add(row: InstanceRow): Instance {
    const instance = { row, inbox: this.components.broker.queues.open(inboxKeyOf(row.lease, { seq: row.seq })) }
    this.instances.add(instance)
    const slot = this.slotOf(instance)
    if (slot) slot.primary = instance
    this.areRolesOutdated = true
    return instance
  }

  /** Removes an instance and closes its inbox. The caller must have ended the instance's claim. */
  remove(instance: Instance): void {
    const slot = this.slotOf(instance)
    if (slot) slot.primary = undefined
    this.instances.delete(instance)
    this.components.broker.queues.close(instance.inbox)
    this.components.instances.delete(instance.row)
    this.areRolesOutdated = true
  }

  /** Makes a primary the last of the standbys. The caller must have ended the instance's claim. */
  stepDown(instance: Instance, silent: boolean): void {
    const slot = this.slotOf(instance)
    if (slot) slot.primary = undefined
    instance.row.silent = silent
    this.assignRole(instance, null)
  }

  /** Records that an instance has acknowledged its role, which also shows that it is alive. */
  confirm({ row }: Instance): void {
    this.areRolesOutdated ||= row.silent
    row.ready = true
    row.silent = false
    this.components.instances.save(row)
  }

  markRolesOutdated(): void {
    this.areRolesOutdated = true
  }

  /**
   * Promotes standbys to the vacant slots. Instances at the DR site are primaries only while the main site has no live
   * instance, and they step down between two messages.
   */
  fillSlots(): void {
    if (!this.areRolesOutdated) return
    const alive = this.all().filter(({ row }) => !row.silent)
    const site = this.findActiveSite()
    const candidates = alive.filter(({ row }) => row.site === site && row.slot === null)
    for (const slot of this.slots) {
      if (slot.primary && slot.primary.row.site !== site && !slot.claim) this.stepDown(slot.primary, false)
      if (slot.primary) continue
      slot.primary = candidates.shift()
      if (!slot.primary) continue
      this.components.broker.queues.skipAllBut(slot.primary.inbox, COPIES_AT_PROMOTION)
      this.assignRole(slot.primary, slot.row.index)
    }
    this.listStandbys()
  }

  /** Brings `standbys` and `activeSite` up to date. */
  listStandbys(): void {
    this.activeSite = this.findActiveSite()
    this.standbys = this.all().filter(({ row }) => row.slot === null)
    this.areRolesOutdated = false
  }

  private findActiveSite(): Site {
    return [...this.instances].some(({ row }) => row.site === 'main' && !row.silent) ? 'main' : 'dr'
  }

  private assignRole({ row, inbox }: Instance, slot: number | null): void {
    const { counters, queues } = this.components.broker
    row.slot = slot
    row.since = counters.next('fence')
    row.ready = false
    this.components.instances.save(row)
    queues.feed.inboxChanged(inbox.key)
    this.areRolesOutdated = true
  }
}
