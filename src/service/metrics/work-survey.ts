// Reads the present state of the work for the gauges: the use of sessions, incidents, parked messages and schedules.
import { getOrAdd } from '../../base/collections.js'
import type { Listing, ListPosition } from '../../machine/core/listing.js'
import type { Machine } from '../../machine/machine.js'
import type { SessionLoad } from '../../machine/sessions/usage.js'
import type { NodeReplica } from '../state-machine.js'
import { OTHERS } from './label-values.js'
import { SERIES_LIMITS } from './series-table.js'
import type { WorkCounters } from './work-counters.js'

const ENTRIES_PER_STEP = 1024
/** A survey is reused for this many times the time that it took, so surveys take about 1% of the node's time at most. */
const REUSE_FACTOR = 100
/** A session that has been stalled for this long qualifies for a label value at once, so that an alert can name it. */
const LONG_STALL_SECONDS = 60
const EVERYTHING = { kind: 'admin' } as const

/** The sums and the greatest ages of the sessions that share a label value. Ages are in seconds. */
export interface SessionTotals {
  inUse: number
  capacity: number | undefined
  waiters: number
  oldestWait: number
  oldestHold: number
  blockingHold: number
  stalled: number
}

export interface Survey {
  sessions: Map<string, SessionTotals>
  incidentsByWorkflow: Map<string, number>
  parkedByGroup: Map<string, number>
  failingSchedulesByWorkflow: Map<string, number>
}

function newTotals(): SessionTotals {
  return { inUse: 0, capacity: undefined, waiters: 0, oldestWait: 0, oldestHold: 0, blockingHold: 0, stalled: 0 }
}

function addCount(counts: Map<string, number>, name: string, count: number): void {
  if (count === 0) return
  const label = counts.has(name) || counts.size < SERIES_LIMITS.keys ? name : OTHERS
  counts.set(label, (counts.get(label) ?? 0) + count)
}

/** Surveys the state in short steps between other work. All scrapers share one survey. */
export class WorkSurveyor {
  private latest: { survey: Survey; term: number; reuseUntil: number } | undefined
  private underway: Promise<void> | undefined
  private spentMs = 0

  constructor(
    private readonly replica: NodeReplica,
    private readonly counters: WorkCounters,
    private readonly wallClock: () => number,
  ) {}

  /** The latest survey. Only the leader has one, so that a sum over all nodes counts nothing twice. */
  get survey(): Survey | undefined {
    return this.isCurrentLeader && this.latest?.term === this.replica.raft.term ? this.latest.survey : undefined
  }

  /** Resolves once `survey` is recent enough to be served. */
  async refresh(): Promise<void> {
    const isRecent = this.survey && this.now() < (this.latest?.reuseUntil ?? 0)
    if (isRecent || !this.isCurrentLeader) return
    await (this.underway ??= this.takeSurvey().finally(() => (this.underway = undefined)))
  }

  /** A new leader's state may be out of date until it has applied an entry of its own term. */
  private get isCurrentLeader(): boolean {
    const { raft, applied } = this.replica
    return raft.role === 'leader' && raft.log.termAt(applied) === raft.term
  }

  private now(): number {
    return this.replica.readScheduler.clock.now()
  }

  private async takeSurvey(): Promise<void> {
    const { term } = this.replica.raft
    const survey: Survey = {
      sessions: new Map(this.counters.sessions.map(({ label }) => [label, newTotals()])),
      incidentsByWorkflow: new Map(),
      parkedByGroup: new Map(),
      failingSchedulesByWorkflow: new Map(),
    }
    const date = this.wallClock()
    this.spentMs = 0
    await this.visitAll(
      ({ views }) => views.listLoads(),
      (load) => this.addLoad(survey.sessions, load, date),
    )
    await this.visitAll(
      ({ workflows }) => workflows.views.listIncidents(EVERYTHING, { type: 'incidents', after: 0 }),
      ({ workflow }) => addCount(survey.incidentsByWorkflow, workflow, 1),
    )
    await this.visitAll(
      ({ messaging }) => messaging.views.listGroups(() => true),
      ({ name, parked }) => addCount(survey.parkedByGroup, name, parked),
    )
    await this.visitAll(
      ({ schedules }) => schedules.views.list(EVERYTHING, {}),
      ({ workflow, state }) => addCount(survey.failingSchedulesByWorkflow, workflow, state === 'failing' ? 1 : 0),
    )
    this.latest = { survey, term, reuseUntil: this.now() + REUSE_FACTOR * this.spentMs }
  }

  private addLoad(sessions: Survey['sessions'], load: SessionLoad, date: number): void {
    const ageOf = (since: number | undefined): number => (since === undefined ? 0 : Math.max(0, date - since) / 1000)
    const [held, stalled] = [ageOf(load.heldSince), ageOf(load.stalledSince)]
    const uses = stalled >= LONG_STALL_SECONDS ? SERIES_LIMITS.usesToQualify : 0
    const totals = getOrAdd(sessions, this.counters.seriesOf(load.name, uses).label, newTotals)
    totals.inUse += load.inUse
    if (load.capacity !== null) totals.capacity = (totals.capacity ?? 0) + load.capacity
    totals.waiters += load.waiters
    totals.oldestWait = Math.max(totals.oldestWait, ageOf(load.waitingSince))
    totals.oldestHold = Math.max(totals.oldestHold, held)
    totals.stalled = Math.max(totals.stalled, stalled)
    if (load.isContended) totals.blockingHold = Math.max(totals.blockingHold, held)
  }

  private async visitAll<Item>(
    listOf: (machine: Machine) => Listing<Item>,
    visit: (item: Item) => void,
  ): Promise<void> {
    let rest: ListPosition | undefined = []
    while (rest) {
      const after: ListPosition = rest
      rest = await this.inTurn(() => {
        let count = 0
        for (const entry of listOf(this.replica.machine)(after)) {
          for (const item of entry.items()) visit(item)
          if (++count === ENTRIES_PER_STEP) return entry.position
        }
        return undefined
      })
    }
  }

  private inTurn<T>(step: () => T): Promise<T> {
    return new Promise((resolve) => {
      this.replica.readScheduler.add(this, () => {
        const began = this.now()
        // The inner promise runs the step synchronously, and turns what it throws into a rejection.
        resolve(new Promise((done) => done(step())))
        this.spentMs += this.now() - began
        return 0
      })
    })
  }
}
