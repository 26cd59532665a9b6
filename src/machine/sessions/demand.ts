import { fire, type Marking, type Obstacle, obstacleTo } from '../../petri/net.js'
import { type Move, type Stake, together } from '../../spec/move.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'

/** What a waiter needs of one session. Its moves start one after the other, so each sees those before it. */
export class Demand {
  readonly claims: Stake[]
  readonly threatens: Stake[]
  readonly preempts: string[]

  /** Demands of one session with the same `key` are the same. */
  constructor(
    readonly session: Session,
    readonly key: string,
    private readonly moves: Move[],
    /** Each of several instant actions also finishes before the next starts. */
    private readonly finishes: Move['start'][] = [],
  ) {
    const [only] = moves
    const union = <T>(listOf: (move: Move) => T[]): T[] =>
      only && moves.length === 1 ? listOf(only) : [...new Set(moves.flatMap(listOf))]
    this.claims = union((move) => move.claims)
    this.threatens = union((move) => move.threatens)
    this.preempts = union((move) => move.preempts)
  }

  static of(session: Session, request: Request): Demand {
    const parts = session.partsOf(request)
    const moves = parts.map(({ action: name, count }) => {
      const action = session.action(name)
      return count === 1 ? action : together([{ action, count }])
    })
    const finishes = parts.flatMap(({ action }) =>
      session.action(action).instant ? session.action(action).finish : [],
    )
    return new Demand(
      session,
      parts.map(({ action, count }) => `${count} ${action.length} ${action}`).join(),
      moves,
      finishes,
    )
  }

  /** Whether it takes what the other needs, or changes what the other's conditions read. */
  disturbs({ claims }: Demand): boolean {
    return this.threatens.some((stake) => claims.includes(stake))
  }

  isEnabled(marking = this.session.row.marking): boolean {
    if (!this.session.row.started) return false
    const only = this.moves.length === 1 ? this.moves[0] : undefined
    return (only ? obstacleTo(only.start, marking) : this.obstacle(marking)) === undefined
  }

  obstacle(marking: Marking): (Obstacle & { marking: Marking; startedBefore: number }) | undefined {
    const trial = this.moves.length === 1 ? marking : [...marking]
    for (const [at, move] of this.moves.entries()) {
      const obstacle = obstacleTo(move.start, trial)
      if (obstacle) return { ...obstacle, marking: trial, startedBefore: at }
      if (trial !== marking) this.fireMove(at, trial)
    }
    return undefined
  }

  /** For a forecast. It changes the marking in place. */
  fire(marking: Marking): void {
    for (const at of this.moves.keys()) this.fireMove(at, marking)
  }

  private fireMove(at: number, marking: Marking): void {
    for (const transition of [this.moves[at]?.start, this.finishes[at]]) if (transition) fire(transition, marking)
  }
}
