import { present } from '../../base/assert.js'
import { Ranked, RankedGroups } from '../../base/ranked.js'
import { SmallMap } from '../../base/small-map.js'
import { SortedList } from '../../base/sorted-list.js'
import { fire, type Marking } from '../../petri/net.js'
import type { CompiledProtocol } from '../../spec/compile.js'
import type { Action } from '../../spec/move.js'
import type { EnrolmentId } from '../../wire/commands.js'
import type { Gathering } from './gather.js'
import type { Ending, Part, Participant, Request, SessionRow } from './rows.js'
import type { SessionQueues } from './session-queues.js'
import { WaitingHolders } from './waiting-holders.js'

/** A participant's name, or the lease of a client, which also stands for all of that client's participants. */
export type Actor = string | number

/** By fence, the grants of one action that are in one state. */
class Holders extends Ranked<Request> {
  /** How many times over they run it. */
  count = 0
}

type HoldersByAction = SmallMap<string, Holders>

export const byArrival = (a: { arrival: number }, b: { arrival: number }): number => a.arrival - b.arrival

/** One session's row, and the indexes that keep the cost of a command apart from the length of its queues. */
export class Session {
  readonly participants = new SmallMap<string, Participant>()
  /** The participants and the waiting requests in order of arrival, for paged reads. Each is made at its first use. */
  participantList: SortedList<Participant> | undefined
  waitList: SortedList<Request> | undefined
  /** How many parts of grants and of waiting requests name this session. */
  holderCount = 0
  waiterCount = 0
  /** By arrival. Every waiting request is here, and also in `gathering` or in a queue. */
  readonly waitsBy = new RankedGroups<Actor, Request>()
  /** The requests whose `together` group is not complete, while there are any. */
  gathering: Gathering | undefined
  /** The queues of the other waiting requests, while there are any. */
  queues: SessionQueues | undefined
  /** The session has had a queue since the scheduler last looked, so the scheduler may have conclusions to discard. */
  hadQueues = false
  /** It is on the directory's list of those that have changed. */
  touched = false
  /** By fence. */
  readonly grantsBy = new RankedGroups<Actor, Request>()
  /** Those that are neither revoked nor parked. */
  readonly held: HoldersByAction = new SmallMap()
  /** Made when the first one is seen. */
  waitingHolders: WaitingHolders | undefined
  private readonly others = new SmallMap<Ending | 'parked', HoldersByAction>()

  constructor(
    readonly row: SessionRow,
    public protocol: CompiledProtocol,
  ) {}

  get name(): string {
    return this.row.name
  }

  get inUse(): boolean {
    return this.waitsBy.size + this.held.size + this.others.size > 0
  }

  action(name: string): Action {
    return present(this.protocol.actions.get(name), 'the action')
  }

  enrolled(lease: number, { name, enroll }: EnrolmentId): Participant | undefined {
    const participant = this.participants.get(name)
    return participant?.lease === lease && participant.seq === enroll ? participant : undefined
  }

  partsOf({ parts }: Request): Part[] {
    return parts.length === 1 && parts[0]?.session === this.name ? parts : parts.filter((p) => p.session === this.name)
  }

  /** In order of arrival. */
  waits(): Request[] {
    return [...(this.waitList ?? [])]
  }

  /** All grants, in lists by action and state. A grant of several actions is in the list of each. */
  holders(): [action: string, grants: Ranked<Request>][] {
    return [this.held, ...this.others.values()].flatMap((byAction) => [...byAction])
  }

  /** Held and parked, in order of fence. */
  grants(): Request[] {
    return [...new Set(this.holders().flatMap(([, grants]) => [...grants]))].sort((a, b) => a.fence - b.fence)
  }

  /** The held or parked grant with the lowest fence above this one. */
  grantAbove(fence: number): Request | undefined {
    return this.holders()
      .flatMap(([, grants]) => grants.above(fence) ?? [])
      .reduce<Request | undefined>((a, b) => (a && a.fence < b.fence ? a : b), undefined)
  }

  /** Infinity if it holds nothing. */
  oldestFenceOf(actor: Actor): number {
    return this.grantsBy.get(actor)?.first?.fence ?? Infinity
  }

  /** The marking once the revoked grants have ended as they were told to. */
  markingAfterRevoked(): Marking {
    const marking = [...this.row.marking]
    for (const [state, byAction] of this.others) {
      if (state !== 'parked')
        for (const [action, { count }] of byAction) this.forecastEnd(action, state, marking, count)
    }
    return marking
  }

  /** The marking once the rest have finished too. Parked ones may never do so. */
  settledMarking(): Marking {
    const marking = this.markingAfterRevoked()
    for (const [action, { count }] of this.held) this.forecastEnd(action, 'finish', marking, count)
    return marking
  }

  forecastEnd(name: string, as: Ending, marking: Marking, times: number): void {
    const action = this.action(name)
    const ending = as === 'abort' ? action.onAbort : as
    if (ending !== 'park') fire(action[ending], marking, times)
  }

  /** Files a request under its current state, or with a `change` of -1 takes it out again. */
  index(request: Request, change: 1 | -1): void {
    const { state, fence } = request
    if (state === 'waiting') this.indexWait(request, change)
    else this.indexGrant(request, change)
    if (state === 'parked' || request.hold?.orphaned) return
    const [groups, key] = state === 'held' ? [this.grantsBy, fence] : [this.waitsBy, request.arrival]
    for (const actor of this.actorsOf(request)) {
      if (change > 0) groups.file(actor, key, request)
      else groups.unfile(actor, key)
      const oldestFence = this.waitsBy.has(actor) ? this.oldestFenceOf(actor) : Infinity
      if (oldestFence < Infinity) this.waitingHolders ??= new WaitingHolders()
      this.waitingHolders?.set(actor, oldestFence)
    }
  }

  actorsOf(request: Request): Actor[] {
    const actors: Actor[] = [request.lease]
    for (const { participant } of this.partsOf(request)) {
      if (participant !== null && !actors.includes(participant)) actors.push(participant)
    }
    return actors
  }

  private indexWait(request: Request, change: 1 | -1): void {
    this.waitList ??= new SortedList<Request>(byArrival)
    this.waitList.update(request, change)
    this.waiterCount += change * this.partsOf(request).length
  }

  private indexGrant(grant: Request, change: 1 | -1): void {
    const state = grant.state === 'parked' ? 'parked' : grant.hold?.revokedAs
    const byAction = state ? (this.others.get(state) ?? new SmallMap<string, Holders>()) : this.held
    for (const { action, count } of this.partsOf(grant)) {
      const holders = byAction.get(action) ?? new Holders()
      // A request may name an action twice.
      holders.delete(grant.fence)
      if (change > 0) holders.add(grant.fence, grant)
      holders.count += change * count
      this.holderCount += change
      if (holders.count > 0) byAction.set(action, holders)
      else byAction.delete(action)
    }
    if (!state) return
    if (byAction.size > 0) this.others.set(state, byAction)
    else this.others.delete(state)
  }
}
