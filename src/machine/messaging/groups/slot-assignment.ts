import { inboxKeyOf } from '../../../api/messaging.js'
import { assertDefined } from '../../../base/assert.js'
import type { GroupComponents, Instance, Slot } from './components.js'
import type { InstanceRow } from './rows.js'

/** A hot standby that lags must not hold up its takeover. It gets the state with its appointment anyway. */
const COPIES_AT_PROMOTION = 8

/** Who is a primary in one group, and who stands by. */
export class SlotAssignment {
  /** In the order of their promotion. */
  standbys: Instance[] = []
  private readonly instances = new Set<Instance>()
  private stale = false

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
    if (slot) slot.holder = instance
    this.stale = true
    return instance
  }

  /** It must have no claim. */
  remove(instance: Instance): void {
    const slot = this.slotOf(instance)
    if (slot) slot.holder = undefined
    this.instances.delete(instance)
    this.components.broker.queues.close(instance.inbox)
    this.components.instances.delete(instance.row)
    this.stale = true
  }

  /** To the back of the standbys. It must have no claim. */
  stepDown(instance: Instance, silent: boolean): void {
    const slot = this.slotOf(instance)
    if (slot) slot.holder = undefined
    instance.row.silent = silent
    this.assignRole(instance, null)
  }

  confirm({ row }: Instance): void {
    this.stale ||= row.silent
    row.ready = true
    row.silent = false
    this.components.instances.save(row)
  }

  markStale(): void {
    this.stale = true
  }

  /** Fills the vacant slots. DR instances act only while the main site has nobody, and yield between two messages. */
  fillSlots(): void {
    if (!this.stale) return
    const alive = this.all().filter(({ row }) => !row.silent)
    const site = alive.some(({ row }) => row.site === 'main') ? 'main' : 'dr'
    const candidates = alive.filter(({ row }) => row.site === site && row.slot === null)
    for (const slot of this.slots) {
      if (slot.holder && slot.holder.row.site !== site && !slot.claim) this.stepDown(slot.holder, false)
      if (slot.holder) continue
      slot.holder = candidates.shift()
      if (!slot.holder) continue
      this.components.broker.queues.skipAllBut(slot.holder.inbox, COPIES_AT_PROMOTION)
      this.assignRole(slot.holder, slot.row.index)
    }
    this.listStandbys()
  }

  listStandbys(): void {
    this.standbys = this.all().filter(({ row }) => row.slot === null)
    this.stale = false
  }

  private assignRole({ row, inbox }: Instance, slot: number | null): void {
    const { counters, queues } = this.components.broker
    row.slot = slot
    row.since = counters.next('fence')
    row.ready = false
    this.components.instances.save(row)
    queues.observer?.(inbox.key)
    this.stale = true
  }
}
