// The indexes of the waiters that have a fair key. `FairShares` has the rules that read them.
import { assertDefined } from '../../../base/assert.js'
import { getOrAdd } from '../../../base/collections.js'
import { SmallMap } from '../../../base/small-map.js'
import { SortedList } from '../../../base/sorted-list.js'
import { SortedMap } from '../../../base/sorted-map.js'
import type { Request } from '../rows.js'
import type { Session } from '../session.js'

/**
 * The waiters of one key and priority that ask for the same actions, whatever their counts and clients. What blocks the
 * first of them nearly always blocks the others, so only the first can have a turn. A request that has been found to be
 * too large has a line of its own.
 */
export class Line {
  readonly requests = new SortedMap<Request>()

  /** `flows` has the key's flow in each session that the waiters name. */
  constructor(
    readonly id: string,
    readonly flows: Flow[],
  ) {}

  get first(): Request {
    return assertDefined(this.requests.first, 'the first request of a line')
  }
}

/** The waiters of one key and priority that name one session. */
export class Flow {
  /** The number of waiters. */
  size = 0
  /** The positions of the turns that these waiters have. */
  readonly turns = new SortedMap<number>()
  /** The lines that have no turn, by the arrival of their first waiters. */
  readonly withoutTurn = new SortedMap<Line>()

  constructor(
    readonly key: string,
    readonly session: Session,
    readonly peers: SessionFlows,
  ) {}

  /** The position of the flow's latest turn, or 0 if it has none. */
  get latestTurn(): number {
    return this.turns.last ?? 0
  }

  /** The line that gets the flow's next turn. */
  get next(): Line | undefined {
    return this.withoutTurn.first
  }
}

/** The flows of one session and priority. */
export class SessionFlows {
  readonly byKey = new SmallMap<string, Flow>()
  /** The flows that have a line without a turn, beginning with the one whose latest turn is earliest. */
  readonly wantingTurn = new SortedList<Flow>(
    (a, b) => a.latestTurn - b.latestTurn || (a.next?.first.arrival ?? 0) - (b.next?.first.arrival ?? 0),
  )
  /** The lines whose first request has a turn and could prove to be too large, by the position of that turn. */
  readonly withLargeFirst = new SortedMap<Line>()

  constructor(readonly priority: number) {}
}

/** Keeps each waiting request that has a fair key in its line, and each line in its flows. */
export class Flows {
  private readonly lines = new Map<string, Line>()
  private readonly lineByRequest = new Map<Request, Line>()
  private readonly bySession = new Map<Session, SmallMap<number, SessionFlows>>()

  get isEmpty(): boolean {
    return this.lines.size === 0
  }

  in(session: Session, priority: number): SessionFlows | undefined {
    return this.bySession.get(session)?.get(priority)
  }

  lineOf(request: Request): Line {
    return assertDefined(this.lineByRequest.get(request), "the request's line")
  }

  add(request: Request, key: string, priority: number, sessions: Session[]): Line {
    const asked = request.wait?.ownLine
      ? request.arrival
      : request.parts.map(({ session, action }) => [session, action])
    const id = JSON.stringify([key, priority, asked])
    const newLine = (): Line =>
      new Line(
        id,
        sessions.map((session) => this.flowFor(session, priority, key)),
      )
    const line = getOrAdd(this.lines, id, newLine)
    this.lineByRequest.set(request, line)
    for (const flow of line.flows) flow.size++
    const add = (): void => line.requests.add(request.arrival, request)
    if (line.requests.size > 0 && line.first.arrival < request.arrival) add()
    else this.changeFirst(line, add)
    return line
  }

  remove(request: Request): void {
    const line = this.lineOf(request)
    this.lineByRequest.delete(request)
    const remove = (): void => line.requests.delete(request.arrival)
    if (line.first === request) this.changeFirst(line, remove)
    else remove()
    if (line.requests.size === 0) this.lines.delete(line.id)
    for (const flow of line.flows) if (--flow.size === 0) this.drop(flow)
  }

  /** Makes a change to which request is the line's first, or to that request's turn, and updates the line's flows. */
  changeFirst(line: Line, change: () => void): void {
    for (const flow of line.flows) if (flow.next) flow.peers.wantingTurn.delete(flow)
    index(line, -1)
    change()
    index(line, 1)
    for (const flow of line.flows) if (flow.next) flow.peers.wantingTurn.add(flow)
  }

  private flowFor(session: Session, priority: number, key: string): Flow {
    const byPriority = getOrAdd(this.bySession, session, () => new SmallMap<number, SessionFlows>())
    const peers = getOrAdd(byPriority, priority, () => new SessionFlows(priority))
    return getOrAdd(peers.byKey, key, () => new Flow(key, session, peers))
  }

  private drop({ key, session, peers }: Flow): void {
    peers.byKey.delete(key)
    if (peers.byKey.size > 0) return
    const byPriority = this.bySession.get(session)
    byPriority?.delete(peers.priority)
    if (byPriority?.size === 0) this.bySession.delete(session)
  }
}

function index(line: Line, change: 1 | -1): void {
  const { first } = line.requests
  if (!first) return
  const position = first.wait?.turn?.position
  for (const { turns, withoutTurn } of line.flows) {
    if (position === undefined && change > 0) withoutTurn.add(first.arrival, line)
    else if (position === undefined) withoutTurn.delete(first.arrival)
    else if (change > 0) turns.add(position, position)
    else turns.delete(position)
  }
  if (position === undefined || first.wait?.ownLine || first.parts.every(({ count }) => count <= 1)) return
  for (const { peers } of line.flows) {
    if (change > 0) peers.withLargeFirst.add(position, line)
    else peers.withLargeFirst.delete(position)
  }
}
