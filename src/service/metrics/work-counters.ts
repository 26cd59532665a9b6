import type { Activity } from '../../api/history.js'
import { getOrAdd } from '../../base/collections.js'
import { IGNORES_CHANGES, type TaskTiming } from '../../machine/change-feed.js'
import type { NodeReplica } from '../state-machine.js'
import { Histogram } from './histogram.js'
import { OTHERS, patternOf, sharedLabelOf } from './label-values.js'
import { SeriesTable } from './series-table.js'

const BOUNDS_SECONDS = [0.001, 0.01, 0.05, 0.25, 1, 2.5, 10, 30, 60, 300, 900, 3600, 14_400, Infinity]

export interface SessionSeries {
  label: string
  waits: Histogram
  holds: Histogram
  timeouts: number
  lostGrants: number
}

export interface TaskSeries {
  workflow: string
  task: string
  queued: Histogram
  running: Histogram
}

function newSessionSeries(label: string): SessionSeries {
  const [waits, holds] = [new Histogram(BOUNDS_SECONDS), new Histogram(BOUNDS_SECONDS)]
  return { label, waits, holds, timeouts: 0, lostGrants: 0 }
}

function newTaskSeries([workflow, task]: [string, string]): TaskSeries {
  return { workflow, task, queued: new Histogram(BOUNDS_SECONDS), running: new Histogram(BOUNDS_SECONDS) }
}

/**
 * Counts waits, holds, lost leases and attempts at tasks. Every node applies every entry, and applies some again after
 * a restart. An entry is therefore counted only by the process that created it as the leader, so that the sum over all
 * nodes counts nothing twice.
 */
export class WorkCounters {
  lostLeases = 0
  private readonly sessionTable: SeriesTable<SessionSeries>
  /** These series take the sessions that have none in the table. There is at most one for each recipe, and one more. */
  private readonly sharedSessions = new Map<string, SessionSeries>()
  private readonly taskTable: SeriesTable<TaskSeries>
  private otherTasks: TaskSeries | undefined

  constructor(private readonly replica: NodeReplica) {
    const now = (): number => replica.readScheduler.clock.now()
    this.sessionTable = new SeriesTable(newSessionSeries, now)
    this.taskTable = new SeriesTable((key) => newTaskSeries(JSON.parse(key) as [string, string]), now)
    replica.machine.store.feed.subscribe({
      ...IGNORES_CHANGES,
      activity: (record) => this.countActivity(record),
      taskTimed: (timing) => this.countTask(timing),
    })
  }

  get sessions(): SessionSeries[] {
    return [...this.sessionTable.all, ...this.sharedSessions.values()]
  }

  get tasks(): TaskSeries[] {
    return this.otherTasks ? [...this.taskTable.all, this.otherTasks] : this.taskTable.all
  }

  /** Returns the series that a session counts towards. `uses` adds to its pattern's claim to series of its own. */
  seriesOf(session: string, uses: number): SessionSeries {
    const [pattern, shared] = [patternOf(session), sharedLabelOf(session)]
    const own = pattern === shared ? undefined : this.sessionTable.use(pattern, uses)
    return own ?? getOrAdd(this.sharedSessions, shared, () => newSessionSeries(shared))
  }

  private get isApplyingOwnEntry(): boolean {
    const { raft, applied } = this.replica
    return raft.log.entry(applied + 1).term === raft.lastLedTerm
  }

  private countActivity({ type, sessions, outcome, waitedMs, heldMs }: Activity): void {
    if (type === 'admin' || !this.isApplyingOwnEntry) return
    if (type === 'lease-lost') this.lostLeases++
    // A release is not a use, because its grant has counted as one.
    const all = sessions.map((session) => this.seriesOf(session, type === 'released' ? 0 : 1))
    for (const series of all.length > 1 ? new Set(all) : all) {
      if (type === 'granted' && waitedMs !== null) series.waits.observe(waitedMs / 1000)
      if (type === 'released' && heldMs !== null) series.holds.observe(heldMs / 1000)
      if (type === 'released' && outcome === 'lease-lost') series.lostGrants++
      if (type === 'wait-ended' && outcome === 'timeout') series.timeouts++
    }
  }

  private countTask({ workflow, task, phase, ms }: TaskTiming): void {
    if (!this.isApplyingOwnEntry) return
    const own = this.taskTable.use(JSON.stringify([workflow, task]), phase === 'queued' ? 1 : 0)
    const series = own ?? (this.otherTasks ??= newTaskSeries([OTHERS, OTHERS]))
    series[phase].observe(ms / 1000)
  }
}
