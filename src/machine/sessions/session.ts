import type { EnrolmentId } from '../../api/commands.js'
import { assertDefined } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { SmallMap } from '../../base/small-map.js'
import { SortedList } from '../../base/sorted-list.js'
import { SortedMultiMap } from '../../base/sorted-map.js'
import { fire, isEnabled, type Marking, tokensIn } from '../../petri/net.js'
import type { Action } from '../../spec/action.js'
import { compileEndRules, type EndRules } from '../../spec/carry-over.js'
import type { CompiledProtocol } from '../../spec/compile.js'
import { FairKeyCounts } from './fair-key-counts.js'
import { Holders } from './holders.js'
import {
  type Actor,
  type EarlierRules,
  type Ending,
  type Participant,
  type Request,
  type RequestPart,
  revokedEndingIn,
  type SessionRow,
} from './rows.js'
import type { IncompleteGroups } from './scheduler/incomplete-groups.js'
import { WaitingHolders } from './scheduler/waiting-holders.js'

type HoldersByAction = SmallMap<string, Holders>

/**
 * The facts about a session's queues that can be used without knowing the scheduler's indexes. `SessionQueues`
 * implements this interface and explains each member. The scheduler reaches the indexes themselves with `queuesOf`.
 */
export interface QueueSummary {
  readonly lookAhead: number
  readonly isCrowded: boolean
  readonly isStalled: boolean
  readonly reservesByPlace: boolean
  newHolders: number[] | undefined
  forecast(): Marking
}

export const byArrival = (a: { arrival: number }, b: { arrival: number }): number => a.arrival - b.arrival

/**
 * A running instance of a protocol: its stored row, and indexes over its participants, grants and waits. The indexes
 * keep the cost of a command independent of the number of holders and waiters.
 */
export class Session {
  readonly participants = new SmallMap<string, Participant>()
  /**
   * The participants and the waiting requests in order of arrival, for paged reads. Each list is created at its first
   * use.
   */
  participantList: SortedList<Participant> | undefined
  waitList: SortedList<Request> | undefined
  /** The numbers of granted parts and of waiting parts that name this session. */
  holderCount = 0
  waiterCount = 0
  /** The field is undefined while no holder or waiter has a fair key. */
  fairKeys: FairKeyCounts | undefined
  /** The waiting requests of each actor, in order of arrival. Each is also in `incompleteGroups` or in a queue. */
  readonly waitsBy = new SortedMultiMap<Actor, Request>()
  /** The requests whose `together` group is not complete. The field is undefined while there are none. */
  incompleteGroups: IncompleteGroups | undefined
  /** The queues of all the other waiting requests. The field is undefined while there are none. */
  queues: QueueSummary | undefined
  /**
   * Whether the session has had a queue since the scheduler last ran, so that the scheduler may have conclusions to
   * discard.
   */
  hadQueues = false
  /** Whether the session is already on the session table's list of changed sessions. */
  isMarkedChanged = false
  /** The grants of each actor, ordered by fence. Parked and orphaned grants have no actor, and are not here. */
  readonly grantsBy = new SortedMultiMap<Actor, Request>()
  /** The grants that are neither revoked nor parked, by action. */
  readonly held: HoldersByAction = new SmallMap()
  /** The actors that both hold and wait here. The index is created when there is a first such actor. */
  waitingHolders: WaitingHolders | undefined
  /** The compiled forms of `row.earlierProtocols`, by edition. The field is undefined while there are none. */
  earlierProtocols: Map<number, CompiledProtocol> | undefined
  /** Whether a record in `row.earlierRules` may have lost its last grant. */
  mayHaveUnusedRules = false
  /** The records of `row.earlierRules` by action, compiled for the present protocol. `compileEarlierRules` sets it. */
  private earlierRules: Map<string, (EndRules & { lastFence: number })[]> | undefined
  /** The parked grants, and the revoked grants by the way in which they are to end. */
  private readonly others = new SmallMap<Ending | 'parked', HoldersByAction>()

  constructor(
    readonly row: SessionRow,
    public protocol: CompiledProtocol,
  ) {
    this.compileEarlierRules()
  }

  get name(): string {
    return this.row.name
  }

  get inUse(): boolean {
    return this.waitsBy.size + this.held.size + this.others.size > 0
  }

  get edition(): number {
    return this.row.edition ?? 0
  }

  /** Whether the session has this action, and the marking does not allow even one start of it. */
  lacksTokensFor(actionName: string): boolean {
    const action = this.protocol.actions.get(actionName)
    return action !== undefined && !isEnabled(action.start, this.row.marking)
  }

  /** Whether actions may start. They may not before the roles have had their minimums, nor while waiters are moved. */
  get isGranting(): boolean {
    return this.row.started && this.earlierProtocols === undefined
  }

  /** Whether the present protocol has `spend` or `cooldown`. */
  get delaysTokens(): boolean {
    return this.protocol.returns.size > (this.row.extraReturns?.length ?? 0)
  }

  action(name: string): Action {
    return assertDefined(this.protocol.actions.get(name), 'the action')
  }

  /** Returns the edition of the protocol under which a waiting request is queued. */
  editionOf({ arrival }: Request): number {
    const earlier = this.row.earlierProtocols?.find((one) => arrival > one.movedThrough && arrival <= one.lastArrival)
    return earlier?.edition ?? this.edition
  }

  protocolAt(edition: number): CompiledProtocol {
    return this.earlierProtocols?.get(edition) ?? this.protocol
  }

  /** Returns an action as it is in the protocol under which a waiting request is queued. */
  actionOf(wait: Request, name: string): Action {
    if (!this.earlierProtocols) return this.action(name)
    return assertDefined(this.protocolAt(this.editionOf(wait)).actions.get(name), 'the action')
  }

  /** Returns the rules by which a part of a grant ends, which are those under which it started. */
  endRulesOf(grant: Request, part: RequestPart): EndRules {
    return this.earlierRulesOf(grant, part) ?? this.action(part.action)
  }

  /** Returns the rules of a part of a grant if an update has replaced them, and otherwise undefined. */
  earlierRulesOf({ fence }: Request, part: RequestPart): (EndRules & { lastFence: number }) | undefined {
    return this.earlierRules?.get(part.action)?.find(({ lastFence }) => (part.rulesFence ?? fence) <= lastFence)
  }

  /** Returns each of the rules by which some of these grants end, with the total count of those grants. */
  endRulesAmong(action: string, holders: Holders): [EndRules, number][] {
    const all: [EndRules, number][] = [[this.action(action), holders.currentCount]]
    for (const rules of this.earlierRules?.get(action) ?? [])
      all.push([rules, holders.earlier?.get(rules.lastFence) ?? 0])
    return all.filter(([, count]) => count > 0)
  }

  /** Call this whenever the protocol or `row.earlierRules` has been replaced. */
  compileEarlierRules(): void {
    this.earlierRules = undefined
    for (const rules of this.row.earlierRules ?? []) {
      const compiled = { ...compileEndRules(rules, this.protocol), lastFence: rules.lastFence }
      getOrAdd((this.earlierRules ??= new Map<string, (typeof compiled)[]>()), rules.action, () => []).push(compiled)
    }
  }

  /** Whether some grant ends by these rules. */
  uses({ action, lastFence }: EarlierRules): boolean {
    return this.holdersOf(action).some(({ earlier }) => earlier?.has(lastFence))
  }

  /** Returns the grants of an action, in one list for each state. */
  holdersOf(action: string): Holders[] {
    return [this.held, ...this.others.values()].flatMap((byAction) => byAction.get(action) ?? [])
  }

  /** Returns the participant only if it is this very enrolment, and not a later one under the same name. */
  enrolled(lease: number, { name, enroll }: EnrolmentId): Participant | undefined {
    const participant = this.participants.get(name)
    return participant?.lease === lease && participant.seq === enroll ? participant : undefined
  }

  partsOf({ parts }: Request): RequestPart[] {
    const { name } = this
    let own: RequestPart | undefined
    for (const part of parts) {
      if (part.session !== name) continue
      if (own) return parts.filter(({ session }) => session === name)
      own = part
    }
    // A session nearly always has one part, and `filter` would allocate room for 17.
    return !own ? [] : parts.length === 1 ? parts : [own]
  }

  /** Returns the waiting requests in order of arrival. */
  waits(): Request[] {
    return [...(this.waitList ?? [])]
  }

  /** Returns all grants, in one list for each action and state. A grant of several actions is in the list of each. */
  holders(): [action: string, grants: Holders][] {
    return [this.held, ...this.others.values()].flatMap((byAction) => [...byAction])
  }

  /** Returns the held and the parked grants, in order of fence. */
  grants(): Request[] {
    return [...new Set(this.holders().flatMap(([, grants]) => [...grants]))].sort((a, b) => a.fence - b.fence)
  }

  /** Returns the held or parked grant that has the lowest fence above the given one. */
  grantAbove(fence: number): Request | undefined {
    return this.holders()
      .flatMap(([, grants]) => grants.above(fence) ?? [])
      .reduce<Request | undefined>((a, b) => (a && a.fence < b.fence ? a : b), undefined)
  }

  /** Returns the fence of the actor's oldest grant, or Infinity if the actor holds nothing here. */
  oldestFenceOf(actor: Actor): number {
    return this.grantsBy.get(actor)?.first?.fence ?? Infinity
  }

  /**
   * Returns the marking that the session will have once its revoked grants have ended as they were told to, and its
   * delayed tokens have come back.
   */
  markingAfterRevoked(): Marking {
    const marking = [...this.row.marking]
    this.forecastReturns(marking)
    for (const [state, byAction] of this.others) {
      if (state !== 'parked')
        for (const [action, holders] of byAction) this.forecastEndOfAll(action, holders, state, marking)
    }
    return marking
  }

  /**
   * Returns the marking that the session will have once the revoked grants have ended and the running ones have
   * finished. Parked grants are left as they are, because they may never end.
   */
  markingAfterRunning(): Marking {
    const marking = this.markingAfterRevoked()
    for (const [action, holders] of this.held) this.forecastEndOfAll(action, holders, 'finish', marking)
    return marking
  }

  /** Changes a copy of the marking as if this many grants of an action had ended in the given way, and cooled down. */
  forecastEnd(action: EndRules, as: Ending, marking: Marking, times: number): void {
    const ending = as === 'abort' ? action.onAbort : as
    if (ending !== 'park') fire(action[ending], marking, times)
    if (action.cooldown) this.forecastReturns(marking)
  }

  private forecastEndOfAll(action: string, holders: Holders, as: Ending, marking: Marking): void {
    if (!holders.earlier) return this.forecastEnd(this.action(action), as, marking, holders.count)
    for (const [rules, count] of this.endRulesAmong(action, holders)) this.forecastEnd(rules, as, marking, count)
  }

  private forecastReturns(marking: Marking): void {
    if (!this.row.returns) return
    for (const { returning, transition } of this.protocol.returns.values())
      fire(transition, marking, tokensIn(marking, returning))
  }

  /**
   * Indexes a request under its current state. With a `change` of -1 it removes the request, and must be called before
   * that state changes.
   */
  index(request: Request, change: 1 | -1): void {
    const { state, fence } = request
    if (state === 'waiting') this.indexWait(request, change)
    else this.indexGrant(request, change)
    if (request.fair) {
      this.fairKeys ??= new FairKeyCounts()
      this.fairKeys.count(request.fair.key, this.partsOf(request), state === 'waiting', change)
      if (!this.fairKeys.first) this.fairKeys = undefined
    }
    if (state === 'parked' || request.hold?.orphaned) return
    const groups = state === 'held' ? this.grantsBy : this.waitsBy
    const key = state === 'held' ? fence : request.arrival
    for (const actor of this.actorsOf(request)) {
      if (change > 0) groups.addTo(actor, key, request)
      else groups.deleteFrom(actor, key)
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
    const state = grant.state === 'parked' ? 'parked' : revokedEndingIn(this.name, grant.hold)
    const byAction = state ? (this.others.get(state) ?? new SmallMap<string, Holders>()) : this.held
    for (const part of this.partsOf(grant)) {
      const { action, count } = part
      const holders = byAction.get(action) ?? new Holders()
      // A request may name an action twice.
      holders.delete(grant.fence)
      if (change > 0) holders.add(grant.fence, grant)
      holders.count += change * count
      if (grant.owner !== null) holders.owned += change * count
      const earlier = this.earlierRulesOf(grant, part)
      if (earlier) holders.countEarlier(earlier.lastFence, change * count)
      if (earlier && !holders.earlier?.has(earlier.lastFence)) this.mayHaveUnusedRules = true
      this.holderCount += change
      if (holders.count > 0) byAction.set(action, holders)
      else byAction.delete(action)
    }
    if (!state) return
    if (byAction.size > 0) this.others.set(state, byAction)
    else this.others.delete(state)
  }
}
