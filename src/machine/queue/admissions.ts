import { present } from '../../base/assert.js'
import { compareText } from '../../base/collections.js'
import { RankedGroups } from '../../base/ranked.js'
import { OK, type Reply } from '../../wire/commands.js'
import { type Failure, PetrelError } from '../../wire/errors.js'
import { describeUnmatched } from '../../wire/groups.js'
import type { Cleanup, Cleanups } from '../cleanups.js'
import { Heap } from '../heap.js'
import type { MemoryBudget } from '../memory/budget.js'
import { HELD_SIZING, placeBytes } from '../memory/mail-sizes.js'
import { sumOf } from '../memory/sizing.js'
import type { Recalls } from '../recalls.js'
import type { Settings } from '../settings.js'
import type { Store, Table } from '../store.js'
import type { WorkLimit } from '../work.js'
import type { Draft, Message, Messages } from './messages.js'

/** A message that is stored, and whose sender waits until there is room for it. */
interface Held {
  id: number
  lease: number
  seq: number
  /** The keys of its destinations. It enters all of them in one step. */
  bound: string[]
  /** Its publisher accepts that it reaches no group. */
  optional?: true
}

/** A channel or a group. */
export interface Destination {
  readonly key: string
  /** How a refusal names it. */
  readonly title: string
  /** At least as many places in queues as the message would get here now. */
  placesFor(message: Draft): number
  /** Whether a receiver of the message has yet to acknowledge an earlier one. */
  hasBacklogFor?(message: Draft): boolean
  /** Why it has no room for the message now, if it has none. */
  obstacle(message: Draft): string | undefined
  /** Why nobody here could ever receive the message, if its sender should be told so. */
  whyUndeliverable?(message: Draft): string | undefined
  accept(message: Message, now: number): void
  /** Before it is asked for room. */
  makeRoom?(message: Draft, now: number): void
  /** Does what is due after a change. */
  advance(now: number): void
}

/** Who would wait for a message, and under which number. Without a lease nobody can. */
export interface Poster {
  lease: number | null
  seq: number
  atOnce: boolean | undefined
  optional?: true
}

/** This many places in queues take about as much memory as a message does while it waits. */
const FEW_PLACES = 2

const BEHIND_OTHERS = 'earlier messages wait for room'

/** Lets messages into their destinations as there is room, in the order in which they came. */
export class Admissions {
  private readonly table: Table<Held>
  private readonly byLease = new RankedGroups<number, Held>()
  /** By destination and id. */
  private readonly lines = new RankedGroups<string, Held>()
  private readonly destinations = new Map<string, Destination>()
  private readonly changed = new Heap<Destination, string>(compareText)
  /** By the key of a destination that has been removed: the last id of the messages that waited for it. */
  private readonly removals: Cleanup<{ through: number }>
  /** The destinations that could admit more than an entry had time for. */
  private readonly backlogs: Cleanup<object>

  constructor(
    store: Store,
    private readonly messages: Messages,
    private readonly settings: Settings,
    private readonly memory: MemoryBudget,
    private readonly recalls: Recalls,
    private readonly announce: (lease: number, seq: number) => void,
    private readonly work: WorkLimit,
    cleanups: Cleanups,
  ) {
    this.removals = cleanups.define('destination', (key, { through }, now) => this.unbind(key, through, now))
    this.backlogs = cleanups.define('admit', (key) => {
      const destination = this.destinations.get(key)
      if (destination) this.touch(destination)
      return [].values()
    })
    this.table = store.table<Held>(
      'held',
      ({ id }) => id,
      (held) => this.track(held),
      HELD_SIZING,
    )
  }

  register(destination: Destination): void {
    this.destinations.set(destination.key, destination)
  }

  *refuseAll({ key }: Destination, error: Failure): Generator<undefined, undefined> {
    for (let held; (held = this.lines.get(key)?.first); yield) {
      this.remove(held)
      this.recalls.add(held, error)
    }
  }

  /** The messages that waited for it go on to their other destinations. One that has no other is refused. */
  unregister(destination: Destination): void {
    const { key } = destination
    const last = this.lines.get(key)?.last
    this.destinations.delete(key)
    this.changed.delete(destination)
    if (last) this.removals.start(key, { through: last.id })
  }

  waitingFor({ key }: Destination): number {
    return this.lines.get(key)?.size ?? 0
  }

  firstWaitingFor({ key }: Destination): Message | undefined {
    const held = this.lines.get(key)?.first
    return held && this.messages.get(held.id)
  }

  /** It waits, or has been refused and its sender has yet to confirm that. */
  isOutside(lease: number, seq: number): boolean {
    return this.byLease.get(lease)?.get(seq) !== undefined || this.recalls.reasonFor(lease, seq) !== undefined
  }

  obstacle(draft: Draft, destinations: Destination[]): string | undefined {
    for (const destination of destinations) {
      const obstacle = destination.obstacle(draft)
      if (obstacle !== undefined) return obstacle
    }
    return destinations.some(({ key }) => this.lines.has(key)) ? BEHIND_OTHERS : undefined
  }

  post({ lease, seq, atOnce, optional }: Poster, draft: Draft, destinations: Destination[], now: number): Reply {
    if (destinations.length > 0) this.findRoom(lease, draft, destinations)
    for (const destination of destinations) destination.makeRoom?.(draft, now)
    // Making room may have evicted the only receiver.
    const error = this.refusalOf(
      draft,
      destinations,
      optional,
      '; create one, or publish with { optional: true } or --optional',
    )
    if (error) return { status: 'failed', error }
    const obstacle = this.obstacle(draft, destinations)
    if (obstacle === undefined) return { status: 'stored', id: this.force(draft, destinations, now) }
    if (atOnce || lease === null) return { status: 'blocked', reason: obstacle }
    const { requestsPerLease } = this.settings.limits
    if ((this.byLease.get(lease)?.size ?? 0) >= requestsPerLease) {
      throw new PetrelError('LIMIT', `a client may have at most ${requestsPerLease} messages waiting`)
    }
    const bound = destinations.map(({ key }) => key)
    const held = { id: this.messages.add(draft).id, lease, seq, bound, ...(optional && { optional }) }
    this.track(held)
    this.table.save(held)
    this.messages.release(held.id)
    this.touchAll(held)
    return { status: 'stored', id: held.id, waiting: true }
  }

  /** Whether or not there is room. Returns the id. */
  force(draft: Draft, destinations: Destination[], now: number): number {
    const message = this.messages.add(draft)
    for (const destination of destinations) {
      destination.accept(message, now)
      this.touch(destination)
    }
    this.messages.release(message.id)
    return message.id
  }

  /** `ok` means that it was too late. */
  withdraw(lease: number, seq: number): Reply {
    const held = this.byLease.get(lease)?.get(seq)
    if (!held) {
      const error = this.recalls.confirm(lease, seq)
      return error ? { status: 'failed', error } : OK
    }
    const reason = this.obstacle(this.messages.get(held.id), this.destinationsOf(held)) ?? BEHIND_OTHERS
    this.remove(held)
    return { status: 'blocked', reason }
  }

  *endLease(lease: number): Generator<undefined, undefined> {
    for (let held; (held = this.byLease.get(lease)?.first); yield) this.remove(held)
  }

  /** Has it looked at in `settle`. */
  touch(destination: Destination): void {
    if (this.destinations.has(destination.key)) this.changed.set(destination, destination.key)
  }

  /** Call after each operation. Destinations take their turns in the same order on every replica. */
  settle(now: number): void {
    for (let destination; (destination = this.changed.first?.owner);) {
      for (let head; (head = this.lines.get(destination.key)?.first);) {
        destination.makeRoom?.(this.messages.get(head.id), now)
        if (!this.mayEnter(head)) break
        if (this.work.isSpent) {
          this.backlogs.postpone(destination.key, {})
          break
        }
        this.work.spend()
        this.admit(head, now)
      }
      this.changed.delete(destination)
      destination.advance(now)
    }
  }

  /** Throws LIMIT, or gives the draft its reservation if it needs one. */
  private findRoom(lease: number | null, draft: Draft, destinations: Destination[]): void {
    const { quotas } = this.messages
    const cost = this.messages.costOf(
      draft,
      sumOf(destinations, (one) => one.placesFor(draft) * placeBytes(one.key)),
    )
    if (quotas.fitsCommonPart('publishers', cost)) return
    draft.reserved = quotas.reserveForPublisher(lease, destinations, cost.bytesWithParts)
  }

  /**
   * A waiting message gets a place in every receiver's inbox only when it enters, so a line of them can multiply many
   * times over. When memory is short they enter one at a time, each once the receivers have acknowledged the last.
   */
  private mustWaitForMemory(message: Message, destination: Destination): boolean {
    const { memory, messages } = this
    const places = memory.isEnforced ? destination.placesFor(message) : 0
    if (places <= FEW_PLACES) return false
    memory.update()
    const cost = { length: 0, bytes: places * placeBytes(destination.key) }
    return !messages.quotas.fitsCommonPart('handlers', cost) && destination.hasBacklogFor?.(message) === true
  }

  private mayEnter(held: Held): boolean {
    const message = this.messages.get(held.id)
    return this.destinationsOf(held).every(
      (destination) =>
        this.lines.get(destination.key)?.first === held &&
        destination.obstacle(message) === undefined &&
        !this.mustWaitForMemory(message, destination),
    )
  }

  private admit(held: Held, now: number): void {
    const [message, destinations] = [this.messages.get(held.id), this.destinationsOf(held)]
    const detail = ' any more: the groups that the message waited for have been deleted'
    const error = this.refusalOf(message, destinations, held.optional, detail)
    if (!error) for (const destination of destinations) destination.accept(message, now)
    this.remove(held)
    if (error) this.recalls.add(held, error)
    else this.announce(held.lease, held.seq)
  }

  /**
   * The error for a message that would reach nobody. Cluster version 1 acknowledges such a message and drops it.
   * `detail` ends the sentence that says that no group matches.
   */
  private refusalOf(
    message: Draft,
    destinations: Destination[],
    optional: true | undefined,
    detail: string,
  ): Failure | undefined {
    if (optional || this.settings.version < 2) return undefined
    // A message goes either to one channel or to groups, and only a channel can be without a receiver.
    const [first] = destinations
    const reason = first ? first.whyUndeliverable?.(message) : describeUnmatched(message.origin) + detail
    return reason === undefined ? undefined : { code: 'NOT_FOUND', message: reason }
  }

  /** Without those that have been removed. Another destination may have their key by now. */
  private destinationsOf({ id, bound }: Held): Destination[] {
    return bound
      .filter((key) => id > (this.removals.pending(key)?.through ?? 0))
      .map((key) => present(this.destinations.get(key), 'the destination'))
  }

  private *unbind(key: string, through: number, now: number): Generator<undefined, undefined> {
    for (let held; (held = this.lines.get(key)?.first) && held.id <= through; yield) {
      this.lines.unfile(key, held.id)
      held.bound = held.bound.filter((other) => other !== key)
      this.table.save(held)
      if (held.bound.length === 0) this.admit(held, now)
      else this.touchAll(held)
    }
    const successor = this.destinations.get(key)
    if (successor) this.touch(successor)
  }

  private touchAll(held: Held): void {
    for (const destination of this.destinationsOf(held)) this.touch(destination)
  }

  private remove(held: Held): void {
    this.byLease.unfile(held.lease, held.seq)
    for (const key of held.bound) this.lines.unfile(key, held.id)
    this.table.delete(held)
    this.messages.release(held.id)
    this.touchAll(held)
  }

  private track(held: Held): void {
    this.messages.hold(held.id)
    this.byLease.file(held.lease, held.seq, held)
    for (const key of held.bound) this.lines.file(key, held.id, held)
  }
}
