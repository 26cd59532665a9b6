import { present } from '../../base/assert.js'
import { getOrAdd, Line } from '../../base/collections.js'
import type { Action, CompiledProtocol } from '../../spec/compile.js'
import type { EnrolmentId } from '../../wire/commands.js'
import type { Participant, Request, SessionRow } from './rows.js'
import { WaitingHolders } from './waiting-holders.js'

export type LinesByAction = Map<string, Line<Request>>

/** A participant, or a client that asks without enrolling. */
export interface Actor {
  /** Oldest first. */
  grants: Line<Request>
  waits: LinesByAction
}

type Asker = Pick<Request, 'lease' | 'participant'>

const actorKey = ({ lease, participant }: Asker): string | number => participant ?? lease

function join(lines: LinesByAction, request: Request): void {
  getOrAdd(lines, request.action, () => new Line()).add(request)
}

function quit(lines: LinesByAction, request: Request): void {
  const line = lines.get(request.action)
  line?.delete(request)
  if (line?.size === 0) lines.delete(request.action)
}

/** One session's row, and the indexes that keep the cost of a command apart from the length of its queues. */
export class Session {
  readonly participants = new Map<string, Participant>()
  /** By arrival. */
  readonly waiting: LinesByAction = new Map()
  /** By fence. */
  readonly held: LinesByAction = new Map()
  readonly parked = new Map<number, Request>()
  /** By action. Of each actor it has the first wait alone. */
  readonly waitingHolders = new Map<string, WaitingHolders>()
  private readonly actors = new Map<string | number, Actor>()

  constructor(
    readonly row: SessionRow,
    readonly protocol: CompiledProtocol,
  ) {}

  get idle(): boolean {
    return this.actors.size === 0 && this.parked.size === 0
  }

  action(name: string): Action {
    return present(this.protocol.actions.get(name), 'the action')
  }

  enrolled(lease: number, { name, enroll }: EnrolmentId): Participant | undefined {
    const participant = this.participants.get(name)
    return participant?.lease === lease && participant.seq === enroll ? participant : undefined
  }

  actor(asker: Asker): Actor | undefined {
    return this.actors.get(actorKey(asker))
  }

  /** Files a request under its current state. */
  add(request: Request): void {
    if (request.state === 'done') return
    if (request.state === 'parked') return void this.parked.set(request.fence, request)
    const actor = getOrAdd(this.actors, actorKey(request), (): Actor => ({
      grants: new Line<Request>(),
      waits: new Map(),
    }))
    if (request.state === 'held') {
      join(this.held, request)
      this.refile(actor, actor.grants.size === 0 ? [...actor.waits.keys()] : [], () => actor.grants.add(request))
    } else {
      join(this.waiting, request)
      this.refile(actor, [request.action], () => join(actor.waits, request))
    }
  }

  remove(request: Request): void {
    if (request.state === 'parked') return void this.parked.delete(request.fence)
    const actor = present(this.actor(request), "the request's actor")
    if (request.state === 'held') {
      quit(this.held, request)
      const oldest = actor.grants.first === request
      this.refile(actor, oldest ? [...actor.waits.keys()] : [], () => actor.grants.delete(request))
    } else {
      quit(this.waiting, request)
      this.refile(actor, [request.action], () => quit(actor.waits, request))
    }
    if (actor.grants.size === 0 && actor.waits.size === 0) this.actors.delete(actorKey(request))
  }

  /** Keeps `waitingHolders` true through a change to the actor's oldest grant, or to its waits for these actions. */
  private refile(actor: Actor, actions: string[], change: () => void): void {
    const firstWaits = (): Request[] => actions.flatMap((action) => actor.waits.get(action)?.first ?? [])
    if (actor.grants.size > 0) for (const wait of firstWaits()) this.waitingHolders.get(wait.action)?.delete(wait)
    change()
    const oldest = actor.grants.first
    if (!oldest) return
    for (const wait of firstWaits()) {
      getOrAdd(this.waitingHolders, wait.action, () => new WaitingHolders()).add(wait, oldest.fence)
    }
  }
}
