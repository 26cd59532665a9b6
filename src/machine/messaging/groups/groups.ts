import type { OperationOf, ReplyOf, ReplyOrFailure } from '../../../api/commands.js'
import { PetrelError, quote } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import { assertDefined } from '../../../base/assert.js'
import { compareText } from '../../../base/collections.js'
import { SortedList } from '../../../base/sorted-list.js'
import { SortedMultiMap } from '../../../base/sorted-map.js'
import { clientNameOf, type Lease } from '../../core/leases.js'
import type { Recalls } from '../../core/recalls.js'
import { Timers } from '../../core/timers.js'
import { GROUP_SIZING, INSTANCE_SIZING, newGroupBytes, SLOT_SIZING } from '../../memory/messaging-sizes.js'
import { shortened, textBytes, ERROR_TEXT_BYTES } from '../../memory/sizing.js'
import type { Store } from '../../store.js'
import type { MessageBroker } from '../broker.js'
import type { Cause } from '../rows.js'
import type { GroupComponents, Instance, Slot } from './components.js'
import { type Emission, reserveRoomFor } from './emissions.js'
import { Group } from './group.js'
import { planResend } from './resending.js'
import type { GroupRow, InstanceRow, SlotRow } from './rows.js'
import { TopicTree } from './topics.js'

const byName = (a: Group, b: Group): number => compareText(a.settings.name, b.settings.name)

/** Holds all resiliency groups, and applies the operations on them. */
export class Groups {
  /** All groups in order of name, for paged reads. */
  readonly sorted = new SortedList<Group>(byName)
  private readonly components: GroupComponents
  private readonly byName = new Map<string, Group>()
  private readonly topics = new TopicTree<Group>()
  private readonly byLease = new SortedMultiMap<number, Instance>()

  constructor(
    store: Store,
    private readonly broker: MessageBroker,
    private readonly recalls: Recalls,
  ) {
    this.components = {
      broker,
      groups: store.table<GroupRow>(
        'group',
        ({ settings }) => settings.name,
        (row) => this.track(row),
        GROUP_SIZING,
      ),
      slots: store.table<SlotRow>(
        'slot',
        ({ group, index }) => `${index}/${group}`,
        (row) => this.find(row.group).addSlot(row),
        SLOT_SIZING,
      ),
      instances: store.table<InstanceRow>(
        'instance',
        ({ lease, seq }) => `${lease}/${seq}`,
        (row) => this.trackInstance(row),
        INSTANCE_SIZING,
      ),
      // A slot has a timer only after it has had a claim, so `used` is a distinct fence that breaks every tie.
      timers: new Timers((a, b) => a.row.used - b.row.used),
    }
  }

  get nextDue(): number {
    return this.components.timers.nextDue
  }

  /** Rebuilds the indexes of all groups. Call it after every table has restored its rows. */
  *restore(): Generator<undefined, undefined> {
    for (const group of this.byName.values()) {
      group.restore()
      yield
    }
  }

  all(): Group[] {
    return [...this.sorted]
  }

  find(name: string): Group {
    const group = this.byName.get(name)
    if (!group) throw new PetrelError('NOT_FOUND', `there is no group named ${quote(name)}`)
    return group
  }

  instanceOf(lease: number, seq: number): Instance | undefined {
    return this.byLease.get(lease)?.get(seq)
  }

  findInstance(lease: number, seq: number): Instance {
    const instance = this.instanceOf(lease, seq)
    if (!instance) throw new PetrelError('CLOSED', 'the instance is not in a group')
    return instance
  }

  hasInstance(lease: number): boolean {
    return this.byLease.has(lease)
  }

  matching(topic: string, cost?: { steps: number }): Group[] {
    return this.topics.match(topic, cost).sort(byName)
  }

  create({ settings, update }: OperationOf<'create-group'>): void {
    const { name, primaries } = settings
    let group = this.byName.get(name)
    if (group) {
      if (JSON.stringify(group.settings) === JSON.stringify(settings)) return
      if (!update)
        throw new PetrelError(
          'INVALID',
          `the group ${quote(name)} already exists with other settings; update it with { update: true }, --update or ?update=true`,
        )
      if (primaries < group.slots.length)
        throw new PetrelError('INVALID', `primaries cannot go below ${group.slots.length}, since each slot has a state`)
      this.broker.memory.checkChange(newGroupBytes(settings) - newGroupBytes(group.settings))
      for (const filter of group.settings.topics) this.topics.remove(filter, group)
      group.row.settings = settings
      for (const filter of settings.topics) this.topics.add(filter, group)
    } else {
      if (this.byName.size >= LIMITS.groups)
        throw new PetrelError('LIMIT', `a cluster has at most ${LIMITS.groups} groups`)
      this.broker.memory.checkNewWork(newGroupBytes(settings))
      group = this.track({ settings, initial: null, started: false, turn: 0 })
    }
    for (let index = group.slots.length; index < primaries; index++) {
      const row = { group: name, index, state: null, used: 0, due: null }
      group.addSlot(row)
      this.components.slots.save(row)
    }
    this.components.groups.save(group.row)
    group.markChanged()
  }

  delete({ group: name, force }: OperationOf<'delete-group'>): void {
    const group = this.find(name)
    const { pending, parkedById, assignment } = group
    if (!force && pending + parkedById.size + assignment.size > 0) {
      const contents = `${pending} pending and ${parkedById.size} parked messages, and ${assignment.size} instances`
      throw new PetrelError(
        'INVALID',
        `the group ${quote(name)} has ${contents}; delete it anyway with { force: true }, --force or ?force=true`,
      )
    }
    for (const instance of assignment.all()) {
      this.remove(instance)
      this.recalls.add(instance.row, { code: 'REVOKED', message: `the group ${quote(name)} was deleted` })
    }
    for (const filter of group.settings.topics) this.topics.remove(filter, group)
    this.byName.delete(name)
    this.sorted.delete(group)
    group.close()
  }

  publish(
    lease: number | null,
    seq: number,
    operation: OperationOf<'publish'>,
    now: number,
  ): ReplyOrFailure<'publish'> {
    const { topic, body, atOnce, optional, traceparent } = operation
    const draft = this.broker.messages.draft(lease, topic, body, { traceparent })
    return this.broker.flowControl.submit({ lease, seq, atOnce, optional }, draft, this.matching(topic), now)
  }

  join(joiner: Lease, seq: number, { group: groupName, name, site, initial, pipelined }: OperationOf<'join'>): void {
    const group = this.find(groupName)
    if (group.assignment.size >= LIMITS.instances)
      throw new PetrelError('LIMIT', `a group has at most ${LIMITS.instances} instances`)
    const { settings, calendar } = this.broker
    const identity = settings.version < 2 ? {} : { client: clientNameOf(joiner), joinedAt: calendar.now }
    this.broker.memory.checkConsumer(
      'instances',
      INSTANCE_SIZING.bytesOf({ group: groupName, name, pipelined, ...identity }),
    )
    if (group.row.initial === null && initial !== undefined) {
      this.broker.memory.checkValues([initial])
      group.row.initial = initial
      this.components.groups.save(group.row)
    }
    const since = this.broker.counters.next('fence')
    const row = {
      group: groupName,
      lease: joiner.id,
      seq,
      name,
      site,
      slot: null,
      since,
      ready: false,
      silent: false,
      ...identity,
      ...(pipelined && { pipelined }),
    }
    const { inbox } = this.trackInstance(row)
    this.broker.queues.feed.inboxChanged(inbox.key)
    this.components.instances.save(row)
    group.markChanged()
  }

  quit(lease: number, seq: number): void {
    this.recalls.confirm(lease, seq)
    const instance = this.instanceOf(lease, seq)
    if (instance) this.remove(instance)
  }

  /** Acknowledges an instance's copies and its role, up to a position. A claim is ended only by `commit` or `fail`. */
  acknowledge(lease: number, seq: number, through: number): void {
    const instance = this.findInstance(lease, seq)
    const group = this.find(instance.row.group)
    const firstClaim = group.assignment.slotOf(instance)?.claim?.position ?? Infinity
    this.broker.queues.acknowledge(instance.inbox, Math.min(through, firstClaim - 1))
    if (instance.row.ready || through < instance.row.since) return
    group.assignment.confirm(instance)
    group.markChanged()
  }

  /**
   * Ends a claim successfully, and stores the handler's state and emitted messages in the same step. Emitted messages
   * do not wait at `maxPending`, because two full groups that feed each other would then wait for ever.
   */
  commit(lease: number, { join, fence, state, emit = [] }: OperationOf<'commit'>, now: number): void {
    const { messages, flowControl, memory, settings } = this.broker
    const { group, slot } = this.claimOf(lease, join, fence)
    const uploads = emit.flatMap(({ body }) => body.upload ?? [])
    if (new Set(uploads).size < uploads.length) throw new PetrelError('INVALID', 'two messages name one upload')
    const claim = assertDefined(slot.claim, 'the claim')
    // An emitted message stays in the trace of the handled one, even if the handler's program records no spans.
    const inherited = messages.get(claim.id).traceparent
    const emissions = emit.map(({ topic, body, optional, traceparent = inherited }): Emission => {
      const groups = this.matching(topic)
      // Cluster version 1 drops every message that no group matches.
      const isUnmatched = groups.length === 0 && !optional && settings.version >= 2
      const draft = messages.draft(lease, topic, body, { traceparent })
      return { draft, groups: isUnmatched ? [group] : groups, isUnmatched }
    })
    if (state !== undefined) memory.checkValues([state], [slot.row.state])
    reserveRoomFor(emissions, claim, this.broker)
    group.commit(slot, state, now)
    for (const { draft, groups, isUnmatched } of emissions) {
      if (isUnmatched) group.parkUnmatched(draft, now)
      else flowControl.admitNow(draft, groups, now)
    }
  }

  fail(lease: number, { join, fence, cause, stepDown, excused }: OperationOf<'fail'>, now: number): void {
    const { group, slot, instance } = this.claimOf(lease, join, fence)
    if (excused) return group.postpone(slot, now)
    group.fail(slot, this.causeToStore(cause), stepDown ? undefined : now)
    if (stepDown) group.assignment.stepDown(instance, false)
  }

  unpark(
    { group: name, as, ids, most = LIMITS.parkedPerOperation, after = 0 }: OperationOf<'unpark'>,
    now: number,
  ): ReplyOf<'unpark'> {
    const group = this.find(name)
    const { parkedById } = group
    const unknown = ids?.find((id) => !parkedById.get(id))
    if (unknown !== undefined)
      throw new PetrelError('NOT_FOUND', `the group ${quote(name)} has no parked message ${unknown}`)
    const items = ids
      ? [...new Set(ids)].map((id) => assertDefined(parkedById.get(id), 'the parked message'))
      : parkedById.take(after, most)
    if (as === 'discard') {
      for (const item of items) group.releaseParked(item, [], now)
      return { status: 'counted', count: items.length }
    }
    const routing = { areNamed: ids !== undefined, matching: this.matching.bind(this) }
    const { moves, unmatched } = planResend(group, items, routing, this.broker)
    for (const { item, to } of moves) group.releaseParked(item, to, now)
    const last = unmatched.at(-1)
    const skipped = last && { skipped: { count: unmatched.length, lastId: last.id } }
    return { status: 'counted', count: moves.length, ...skipped }
  }

  expire(now: number): void {
    const { timers } = this.components
    const { work } = this.broker
    for (const slot of timers.takeDue(now, work.allowance)) {
      // Each slot may give back many claims, so the rest stay due until the next entry.
      if (work.isOverrun) timers.set(slot, assertDefined(slot.row.due, "the slot's deadline"))
      else this.find(slot.row.group).onDue(slot)
    }
  }

  /**
   * Removes the instances of a lease that has ended. A claim counts as a failed attempt only if the lease expired,
   * because a client that closes its lease has not crashed.
   */
  *endLease(lease: number, expired: boolean): Generator<undefined, undefined> {
    for (let instance; (instance = this.byLease.get(lease)?.first); yield) {
      this.remove(instance, expired ? `${quote(instance.row.name)} lost its lease while it had the message` : undefined)
    }
  }

  /**
   * Returns a handler's cause in the form in which it is stored. A long cause is shortened once the store is half full,
   * so that a group whose messages all fail cannot fill the memory with their causes.
   */
  private causeToStore(cause: string): Cause {
    const { memory, messages } = this.broker
    if (!memory.isEnforced) return { cause }
    const causeBytes = textBytes(cause)
    if (causeBytes <= ERROR_TEXT_BYTES) return { cause, given: true }
    return messages.quotas.hasRoomToSpare
      ? { cause, causeBytes, given: true }
      : { cause: shortened(cause), given: true }
  }

  /**
   * Finds the claim that a `commit` or `fail` names. The fence keeps a late report from ending a later claim:
   * 1. A primary does not answer in time, so its message is retried and the primary becomes a standby.
   * 2. The same instance is promoted again, and gets a new claim.
   * 3. Its late commit of the first claim arrives, and is refused because the fence differs.
   * With `prefetch` only the slot's first claim may be named, so no result commits unless its predecessor's has.
   */
  private claimOf(lease: number, seq: number, fence: number): { group: Group; slot: Slot; instance: Instance } {
    const instance = this.findInstance(lease, seq)
    const group = this.find(instance.row.group)
    const slot = group.assignment.slotOf(instance)
    if (slot?.claim?.position !== fence) {
      const first = slot?.claim && fence > slot.claim.position && instance.inbox.get(fence) && slot.claim
      throw new PetrelError(
        'REVOKED',
        first
          ? `the message under the fence ${first.position} must be committed before that under ${fence}`
          : `the instance has no message under the fence ${fence}`,
      )
    }
    return { group, slot, instance }
  }

  private remove(instance: Instance, cause?: string): void {
    const { group, lease, seq } = instance.row
    this.find(group).remove(instance, cause)
    this.byLease.deleteFrom(lease, seq)
  }

  private track(row: GroupRow): Group {
    const group = new Group(this.components, row)
    this.byName.set(row.settings.name, group)
    this.sorted.add(group)
    for (const filter of row.settings.topics) this.topics.add(filter, group)
    return group
  }

  private trackInstance(row: InstanceRow): Instance {
    const instance = this.find(row.group).assignment.add(row)
    this.byLease.addTo(row.lease, row.seq, instance)
    return instance
  }
}
