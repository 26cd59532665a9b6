import type { ScheduleStep } from '../../api/schedules.js'
import type { Cancel, Clock } from '../../base/clock.js'
import type { NodeReplica } from '../state-machine.js'
import { CalendarPace } from './pace.js'
import { nextStepAt, planStep } from './planner.js'

/** The longest pause between two passes. A pass also notices a new schedule, a run that has ended and a clock that jumped. */
const PASS_INTERVAL_MS = 250
/** One turn ends at whichever of these bounds it reaches first, so that the node keeps up its other work. */
const TURN = { examined: 5000, steps: 100, ms: 10 }
/** How often the leader looks whether its proposal has been applied, and when it takes the proposal for lost. */
const PROPOSAL_MS = { poll: 2, lost: 1000 }

/**
 * The leader's loop for schedules. It passes over all schedules in order of name, a few in each turn, and proposes a
 * step for each that needs one. Only one proposal is under way at a time, so any number of due schedules leaves room in
 * the log for clients. The loop keeps nothing that the next leader would need.
 */
export class ScheduleTicker {
  private cancel: Cancel | undefined
  /** The name of the last schedule that the current pass has dealt with. */
  private cursor = ''
  /** How long the loop may pause after the current pass, as a time of the monotonic clock. */
  private nextPassAt = Infinity
  private readonly pace = new CalendarPace()

  constructor(
    private readonly replica: NodeReplica,
    private readonly clock: Clock,
    private readonly wallClock: () => number,
  ) {
    this.turnAfter(PASS_INTERVAL_MS)
  }

  stop(): void {
    this.cancel?.()
  }

  private turnAfter(ms: number): void {
    this.cancel = this.clock.after(ms, () => this.turn())
  }

  private turn(): void {
    const { raft, machine } = this.replica
    if (raft.role !== 'leader') return this.endPass()
    const { table } = machine.schedules
    const [startedAt, wall] = [this.clock.now(), Math.floor(this.wallClock())]
    const steps: ScheduleStep[] = []
    let examined = 0
    let isCutShort = false
    for (const row of table.after(this.cursor)) {
      this.cursor = row.name
      const isBlocked = row.heldBy === 'overlap' && table.blockingRunOf(row) !== undefined
      const waitMs = nextStepAt(row, wall, isBlocked) - wall
      if (waitMs > 0) this.nextPassAt = Math.min(this.nextPassAt, startedAt + waitMs)
      else {
        steps.push(planStep(row, wall, Math.max(0, raft.logTime() - row.activeSince)))
        isCutShort = steps.length >= TURN.steps || this.clock.now() - startedAt >= TURN.ms
      }
      if ((isCutShort ||= ++examined >= TURN.examined)) break
    }
    if (steps.length > 0) this.propose(steps, wall, this.pace.pauseAfter(this.clock.now() - startedAt))
    else if (isCutShort) this.turnAfter(1)
    else this.endPass()
  }

  private endPass(): void {
    this.turnAfter(Math.max(1, Math.min(PASS_INTERVAL_MS, this.nextPassAt - this.clock.now())))
    this.cursor = ''
    this.nextPassAt = Infinity
  }

  private propose(steps: ScheduleStep[], wall: number, pauseMs: number): void {
    this.replica.submit({ type: 'advance-schedules', steps, wall, client: '', version: 2 })
    // A schedule that is catching up has another tick due, so the next pass follows at once.
    this.nextPassAt = 0
    this.awaitApplied(steps, this.clock.now() + PROPOSAL_MS.lost, pauseMs)
  }

  /** The entry may have had time for only some of the steps. The pass continues after those, so that none is starved. */
  private awaitApplied(steps: ScheduleStep[], lostAt: number, pauseMs = 0): void {
    this.cancel = this.clock.after(Math.max(PROPOSAL_MS.poll, pauseMs), () => {
      const { table } = this.replica.machine.schedules
      const firstOpen = steps.findIndex(({ name, revision }) => table.get(name)?.revision === revision)
      if (firstOpen === 0 && this.clock.now() < lostAt) return this.awaitApplied(steps, lostAt)
      if (firstOpen >= 0) this.cursor = steps[firstOpen - 1]?.name ?? ''
      this.turn()
    })
  }
}
