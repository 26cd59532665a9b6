import { assertDefined } from '../../../base/assert.js'
import { fire, type Marking, type Obstacle, obstacleTo, tokensIn, type Transition } from '../../../petri/net.js'
import { type CompiledStart, type ConflictKey, together } from '../../../spec/action.js'
import type { CompiledProtocol } from '../../../spec/compile.js'
import type { RequestPart } from '../rows.js'
import type { Session } from '../session.js'

/** An action, and the number of times that it starts at once. Only a semaphore's count can be above 1. */
export type DemandStep = Pick<RequestPart, 'action' | 'count'>

/**
 * What a request needs of one session. The steps start one after another, so each step sees the marking that the
 * earlier steps leave.
 */
export class Demand {
  /** The tokens and counts on which the demand's being enabled depends. */
  readonly readSet: ConflictKey[]
  /** The tokens that the demand takes, and the counts that it changes. */
  readonly writeSet: ConflictKey[]
  /** The actions whose grants may be revoked to make room for this demand. */
  readonly preempts: string[]
  /** The cached transitions of the steps. They are looked up again when `session set` has replaced the protocol. */
  private compiled: { protocol: CompiledProtocol; starts: Transition[]; finishes: Transition[] } | undefined

  /**
   * With `asGroup`, `steps` has a single step, which stands for the whole `together` group of its action. A demand whose
   * `edition` is not the session's belongs to a protocol that has been replaced, and is never enabled.
   */
  constructor(
    readonly session: Session,
    readonly steps: DemandStep[],
    readonly asGroup = false,
    readonly edition = session.edition,
  ) {
    const compiledStarts = steps.map(({ action }) => this.compiledStartOf(action))
    const [only] = compiledStarts
    const union = <T>(listOf: (compiledStart: CompiledStart) => T[]): T[] =>
      only && compiledStarts.length === 1 ? listOf(only) : [...new Set(compiledStarts.flatMap(listOf))]
    this.readSet = union((compiledStart) => compiledStart.readSet)
    this.writeSet = union((compiledStart) => compiledStart.writeSet)
    this.preempts = union((compiledStart) => compiledStart.preempts)
  }

  get firstStep(): DemandStep {
    return assertDefined(this.steps[0], 'a step')
  }

  /**
   * Whether this demand takes tokens that another demand or a reservation needs, or changes a count that it reads.
   */
  canDisable({ readSet }: Pick<Demand, 'readSet'>): boolean {
    return this.writeSet.some((conflictKey) => readSet.includes(conflictKey))
  }

  isEnabled(marking = this.session.row.marking): boolean {
    if (!this.session.isGranting || this.edition !== this.session.edition) return false
    const { starts } = this.transitions
    const only = starts.length === 1 ? starts[0] : undefined
    return (only ? obstacleTo(only, marking) : this.obstacle(marking)) === undefined
  }

  /**
   * Returns how many times in a row the demand can certainly start. If only firing it repeatedly would tell, as when it
   * has a guard, the answer is 0 or 1.
   */
  timesEnabled(marking = this.session.row.marking): number {
    if (!this.isEnabled(marking)) return 0
    const { starts, finishes } = this.transitions
    const [start] = starts
    if (!start || start.guard || starts.length + finishes.length > 1) return 1
    let times = Number.MAX_SAFE_INTEGER
    for (const { place, weight } of start.atLeast) {
      const taken = -(start.effect.find((arc) => arc.place === place)?.weight ?? 0)
      if (taken > 0) times = Math.min(times, 1 + Math.floor((tokensIn(marking, place) - weight) / taken))
    }
    return times
  }

  /** Returns what stops the first step that cannot start, with the marking that this step would see. */
  obstacle(marking: Marking): (Obstacle & { marking: Marking; startedBefore: number }) | undefined {
    const { starts } = this.transitions
    const trial = starts.length === 1 ? marking : [...marking]
    for (const [at, start] of starts.entries()) {
      const obstacle = obstacleTo(start, trial)
      if (obstacle) return { ...obstacle, marking: trial, startedBefore: at }
      if (trial !== marking) this.fireStep(at, trial, 1)
    }
    return undefined
  }

  /**
   * Returns the part of the read set that stops the demand now: the places with too few tokens, and the counts that a
   * false condition reads. Every step is examined, as if the steps before it had started.
   */
  lacking(): ConflictKey[] {
    if (this.edition !== this.session.edition) return this.readSet
    const { marking } = this.session.row
    const { starts } = this.transitions
    // A lock or a semaphore reads one place, and each grant of a request for several things asks about many of them.
    const [first] = starts
    if (first && !first.guard && starts.length === 1 && this.readSet.length === 1)
      return obstacleTo(first, marking) ? this.readSet : []
    const trial = starts.length === 1 ? marking : [...marking]
    const lacking = new Set<ConflictKey>()
    for (const [at, { atLeast, below, guard }] of starts.entries()) {
      for (const { place, weight } of atLeast) if (tokensIn(trial, place) < weight) lacking.add(`tokens ${place}`)
      for (const { place, weight } of below) if (tokensIn(trial, place) >= weight) lacking.add(`count ${place}`)
      if (guard && !guard.holds(trial)) for (const place of guard.reads) lacking.add(`count ${place}`)
      if (trial !== marking) this.fireStep(at, trial, 1)
    }
    return this.readSet.filter((conflictKey) => lacking.has(conflictKey))
  }

  /** Changes a forecast's marking in place, as if the demand had been granted that many times. */
  fire(marking: Marking, times = 1): void {
    for (const at of this.steps.keys()) this.fireStep(at, marking, times)
  }

  private get transitions(): NonNullable<Demand['compiled']> {
    const { session, steps, asGroup } = this
    if (this.compiled?.protocol === session.protocol) return this.compiled
    const starts = steps.map(({ action, count }) =>
      count === 1 ? this.compiledStartOf(action).start : together([{ action: session.action(action), count }]).start,
    )
    // When a request has several instant actions, each also finishes before the next one starts.
    const actions = asGroup ? [] : steps.map(({ action }) => session.action(action))
    const finishes = actions.filter(({ instant }) => instant).map(({ finish }) => finish)
    return (this.compiled = { protocol: session.protocol, starts, finishes })
  }

  private compiledStartOf(name: string): CompiledStart {
    const action = assertDefined(this.session.protocolAt(this.edition).actions.get(name), 'the action')
    return this.asGroup ? assertDefined(action.group, "the action's group") : action
  }

  private fireStep(at: number, marking: Marking, times: number): void {
    const { starts, finishes } = this.transitions
    for (const transition of [starts[at], finishes[at]]) if (transition) fire(transition, marking, times)
  }
}
