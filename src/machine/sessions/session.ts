import { present } from '../../base/assert.js'
import { Ranked, RankedGroups } from '../../base/ranked.js'
import { fire, type Marking } from '../../petri/net.js'
import type { CompiledProtocol } from '../../spec/compile.js'
import type { Action } from '../../spec/move.js'
import type { EnrolmentId } from '../../wire/commands.js'
import type { Lane, Queue } from './queue.js'
import type { Part, Participant, Request, SessionRow } from './rows.js'

/** A participant's name, or the lease of a client, which also stands for all of that client's participants. */
export type Actor = string | number

/** The grants that run one action. */
class Running extends Ranked<Request> {
  /** How many times over it runs. */
  count = 0
}

/** One session's row, and the indexes that keep the cost of a command apart from the length of its queues. */
export class Session {
  readonly participants = new Map<string, Participant>()
  /** By arrival. Every waiting request is here, and also in `gathering` or in a lane. */
  readonly waitsBy = new RankedGroups<Actor, Request>()
  /** By action and arrival: requests whose `together` group is not complete. */
  readonly gathering = new RankedGroups<string, Request>()
  readonly lanes = new Map<string, Lane>()
  readonly tangled = new Set<Queue>()
  /** By fence, as are the next two. */
  readonly grantsBy = new RankedGroups<Actor, Request>()
  readonly held = new Map<string, Running>()
  readonly parked = new Map<number, Request>()
  readonly revoked = new Set<Request>()
  /** These alone can be granted from the middle of a queue. */
  readonly holdingAndWaiting = new Set<Actor>()

  constructor(
    readonly row: SessionRow,
    public protocol: CompiledProtocol,
  ) {}

  get name(): string {
    return this.row.name
  }

  get inUse(): boolean {
    return this.waitsBy.size + this.held.size + this.parked.size > 0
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
    const byLease = [...this.waitsBy].filter(([actor]) => typeof actor === 'number')
    return byLease.flatMap(([, requests]) => [...requests]).sort((a, b) => a.arrival - b.arrival)
  }

  /** Held and parked, in order of fence. */
  grants(): Request[] {
    const held = new Set([...this.held.values()].flatMap((running) => [...running]))
    return [...held, ...this.parked.values()].sort((a, b) => a.fence - b.fence)
  }

  /** The marking once the running actions finish. Parked ones may never do so. */
  settledMarking(): Marking {
    const marking = [...this.row.marking]
    for (const [action, { count }] of this.held) fire(this.action(action).finish, marking, count)
    return marking
  }

  /** Files a request under its current state, or with a `change` of -1 takes it out again. */
  index(request: Request, change: 1 | -1): void {
    const { state, fence } = request
    if (state === 'parked') return void (change > 0 ? this.parked.set(fence, request) : this.parked.delete(fence))
    if (state === 'held') this.indexRunning(request, change)
    if (request.hold?.orphaned) return
    const [groups, key] = state === 'held' ? [this.grantsBy, fence] : [this.waitsBy, request.arrival]
    for (const actor of this.actorsOf(request)) {
      if (change > 0) groups.file(actor, key, request)
      else groups.unfile(actor, key)
      if (this.grantsBy.has(actor) && this.waitsBy.has(actor)) this.holdingAndWaiting.add(actor)
      else this.holdingAndWaiting.delete(actor)
    }
  }

  actorsOf(request: Request): Actor[] {
    const actors: Actor[] = [request.lease]
    for (const { participant } of this.partsOf(request)) {
      if (participant !== null && !actors.includes(participant)) actors.push(participant)
    }
    return actors
  }

  private indexRunning(request: Request, change: 1 | -1): void {
    if (change > 0 && request.hold?.revokedAs) this.revoked.add(request)
    else this.revoked.delete(request)
    for (const { action, count } of this.partsOf(request)) {
      const running = this.held.get(action) ?? new Running()
      // A request may name an action twice.
      running.delete(request.fence)
      if (change > 0) running.add(request.fence, request)
      running.count += change * count
      if (running.count > 0) this.held.set(action, running)
      else this.held.delete(action)
    }
  }
}
