import type { Command } from '../api/commands.js'
import type { Cancel, Clock } from '../base/clock.js'
import type { NodeReplica } from './state-machine.js'

/** The longest pause between two looks at the wall clock. Each look also notices a new sleep, and a clock that jumped. */
const CHECK_INTERVAL_MS = 250
/** How often the leader looks whether its report has been applied, and when it takes the report for lost. */
const REPORT_MS = { poll: 2, lost: 1000 }

const reportOf = (wall: number): Command => ({ type: 'report-time', wall, client: '', version: 2 })

/**
 * Tells the machine the leader's wall-clock time whenever the machine needs it, which is mainly to wake the tasks that
 * sleep until a time. Log time cannot do that, because it stands still while the cluster is down. Only one report is
 * under way at a time, so any number of due sleeps leaves room in the log for clients.
 *
 * A report also corrects the calendar. Such a report goes first in an entry that the leader appends anyway, so even the
 * first grant after an outage has the right date, and an idle cluster writes nothing.
 */
export class WallClockReporter {
  private cancel: Cancel | undefined

  constructor(
    private readonly replica: NodeReplica,
    private readonly clock: Clock,
    private readonly wallClock: () => number,
  ) {
    replica.firstCommand = () => this.correction()
    this.checkAfter(CHECK_INTERVAL_MS)
  }

  stop(): void {
    this.cancel?.()
  }

  private correction(): Command | undefined {
    const { raft, machine } = this.replica
    if (machine.settings.version < 2) return undefined
    const wall = Math.floor(this.wallClock())
    return machine.calendar.needsReport(wall, raft.logTime()) ? reportOf(wall) : undefined
  }

  private checkAfter(ms: number): void {
    this.cancel = this.clock.after(Math.min(ms, CHECK_INTERVAL_MS), () => this.check())
  }

  private check(): void {
    const { raft, machine } = this.replica
    if (raft.role !== 'leader') return this.checkAfter(Infinity)
    const wall = Math.floor(this.wallClock())
    const waitMs = machine.workflows.untilWallClockNeeded(wall)
    if (waitMs > 0) return this.checkAfter(waitMs)
    this.replica.submit(reportOf(wall))
    this.awaitApplied(machine.workflows.timeReports, this.clock.now() + REPORT_MS.lost)
  }

  private awaitApplied(earlierReports: number, lostAt: number): void {
    this.cancel = this.clock.after(REPORT_MS.poll, () => {
      const isPending = this.replica.machine.workflows.timeReports === earlierReports && this.clock.now() < lostAt
      if (isPending) this.awaitApplied(earlierReports, lostAt)
      else this.check()
    })
  }
}
