import { checkCovered, coversSession } from '../../api/admin.js'
import type { OperationOf, Target } from '../../api/commands.js'
import { PetrelError, toFailure } from '../../api/errors.js'
import { sessionOf } from '../../api/session-operations.js'
import { getOrAdd } from '../../base/collections.js'
import { SortedMap } from '../../base/sorted-map.js'
import { taskRequesterOf } from '../core/leases.js'
import { Timers } from '../core/timers.js'
import { ERROR_TEXT_BYTES, sumOf, textBytes } from '../memory/sizing.js'
import type { Requests } from '../sessions/requests.js'
import type { Store, Table } from '../store.js'
import { type EventDetails, withReason } from './history-writer.js'
import { revoked, type RunInterpreter } from './interpreter.js'
import type { RunGrantRow } from './rows.js'
import { isCurrent, type Run } from './run.js'
import { checkNotHeldAbove } from './self-deadlock.js'
import type { TaskContext } from './task-context.js'

interface RunGrantComponents extends TaskContext {
  requests: Requests
  interpreter: RunInterpreter
}

/** The runs that want the same things. Only one of them has a request at a time, so a long queue costs the scheduler nothing. */
interface RunQueue {
  queued: SortedMap<Run>
  asking: number
}

const SEQ = 0
const ASK_AGAIN_MS = 1000

const bytesOf = ({ targets, incident }: RunGrantRow): number =>
  600 + sumOf(targets, (target) => 200 + 3 * textBytes(sessionOf(target))) + (incident ? 200 + ERROR_TEXT_BYTES : 0)

/** Requests, keeps and releases the grants that whole runs hold. undo/README.md explains the rules. */
export class RunGrants {
  /** The runs whose grants have an open incident, by the incident's id. */
  readonly incidents = new SortedMap<Run>()
  private readonly table: Table<RunGrantRow>
  private readonly queues = new Map<string, RunQueue>()
  /** The first queued run of each queue in which no run is asking. */
  private readonly eligible = new SortedMap<Run>()
  private readonly byRequester = new Map<number, Run>()
  private readonly timers = new Timers<Run>((a, b) => a.row.number - b.row.number)

  constructor(
    store: Store,
    private readonly components: RunGrantComponents,
  ) {
    const restore = (row: RunGrantRow): void => {
      const run = components.runs.findByNumber(row.run)
      this.index(run, (run.grant = row), 1)
    }
    this.table = store.table<RunGrantRow>('run-grant', ({ run }) => run, restore, { kind: 'runs', bytesOf })
  }

  /** It is 0 while an earlier entry has left a request for the next. */
  get nextDue(): number {
    return this.eligible.size > 0 ? 0 : this.timers.nextDue
  }

  /** Puts a run that starts, or starts again, in the queue for what its workflow uses. */
  open(run: Run): void {
    if (run.grant || run.version.plan.uses.length === 0) return
    run.grant = {
      run: run.row.number,
      state: 'incident',
      order: 0,
      targets: [],
      ticket: null,
      fence: null,
      due: null,
      incident: null,
    }
    this.enqueue(run)
  }

  expire(): void {
    const { historyWriter, work } = this.components
    for (const run of this.timers.takeDue(historyWriter.now, work.allowance)) this.change(run, { due: null })
  }

  /** Makes the request of the next run whose turn has come, if the entry has time for it. Returns whether it did. */
  askNext(): boolean {
    const run = this.eligible.first
    if (!run?.grant) return false
    const { counters, historyWriter, requests, taskGrants, work } = this.components
    if (work.isSpent) return false
    work.spend()
    const arrival = counters.next('arrival')
    const ticket = taskRequesterOf(arrival)
    const request = { type: 'request', targets: run.grant.targets, mode: 'wait', label: run.row.id } as const
    try {
      const { status } = requests.acquire(
        { id: ticket, arrival, name: `run ${run.row.id}`, mustHold: true },
        SEQ,
        request,
        historyWriter.now,
      )
      this.change(run, { state: 'asking', ticket })
      if (status === 'granted') taskGrants.pendingEvents.push(ticket)
    } catch (error) {
      const { code, message } = toFailure(error)
      if (code === 'LIMIT') this.change(run, { due: historyWriter.now + ASK_AGAIN_MS })
      else this.openIncident(run, message)
    }
    return true
  }

  /** Acts on a run whose request has been granted or recalled. A requester that is no run's is ignored. */
  onGrantEvent(requester: number): void {
    const run = this.byRequester.get(requester)
    if (!run?.grant || run.grant.state === 'revoked') return
    const { runs, requests, taskGrants, interpreter } = this.components
    if (taskGrants.recallOf(requester)) return this.onRevoked(run)
    const [granted] = requests.grantsAmong(requester, [SEQ])
    if (!granted || run.grant.state === 'held') return
    this.change(run, { state: 'held', fence: granted.fence })
    runs.recordRunEvent(run, { type: 'acquired' })
    interpreter.proceed(run)
  }

  /** Lets go of the grant of a run that has ended, or whose grant has been revoked, once nothing works under it. */
  releaseIfIdle(run: Run): void {
    const { grant, isLive, row } = run
    if (!grant || (isLive && grant.state !== 'revoked') || run.isUsingGrant) return
    const { requests, taskGrants } = this.components
    const { ticket, fence, state } = grant
    const reason = ticket === null ? undefined : taskGrants.recallOf(ticket)
    if (ticket !== null && fence === null) requests.cancel(ticket, SEQ)
    else if (ticket !== null) requests.end(ticket, SEQ, row.status === 'done' && state === 'held' ? 'finish' : 'abort')
    if (isLive) return this.openIncident(run, reason?.message ?? 'the grant was revoked')
    this.index(run, grant, -1)
    this.table.delete(grant)
    run.grant = undefined
  }

  resolve(run: Run, as: OperationOf<'resolve-incident'>['as'], about: EventDetails): void {
    const { runs, interpreter } = this.components
    if (as === 'retry') {
      runs.recordRunEvent(run, { type: 'retried', ...about })
      return this.enqueue(run)
    }
    if (as !== 'fail')
      throw new PetrelError('INVALID', "the incident is about the run's own uses; retry it or fail the run")
    const cause = withReason(run.grant?.incident?.cause ?? '', about.cause)
    if (!run.row.ending) return interpreter.stop(run, 'failed', { ...about, cause })
    runs.recordRunEvent(run, { type: 'given-up', ...about })
    this.change(run, { state: 'abandoned', incident: null })
    runs.passDown(run)
    runs.changed.add(run)
  }

  /** Lets other runs pass a paused run that waits for its grant. A grant that the run holds already is kept. */
  leaveQueue(run: Run): void {
    if (run.grant?.state !== 'queued' && run.grant?.state !== 'asking') return
    if (run.grant.ticket !== null) this.components.requests.cancel(run.grant.ticket, SEQ)
    this.change(run, { state: 'queued', ticket: null, isPaused: true })
  }

  /** Gives a run that is no longer paused its former place among the queued runs. */
  rejoinQueue(run: Run): void {
    if (run.grant?.isPaused) this.change(run, { isPaused: false })
  }

  /** Closes an incident from before the run was stopped. The run asks again, because its undo tasks need the grant. */
  askAgainForUndoing(run: Run): void {
    this.rejoinQueue(run)
    const stop = run.row.history.findLast(({ type }) => type === 'undoing')
    if (stop && run.grant?.state === 'incident' && run.grant.order < stop.order) this.enqueue(run)
  }

  private enqueue(run: Run): void {
    const { counters, settings, work } = this.components
    const bindings = run.bindings(settings.version)
    try {
      const targets = run.version.plan.uses.map((use) => use(bindings))
      for (const target of targets) checkCovered(run.version.row.scope, sessionOf(target), coversSession)
      checkNotHeldAbove(this.components.requests, run, targets, 'run')
      // A row holds no undefined values, so the targets are stored as they would be read back.
      const stored = JSON.parse(JSON.stringify(targets)) as Target[]
      this.change(run, { state: 'queued', order: counters.next('arrival'), targets: stored, incident: null })
      if (run.isPaused) this.leaveQueue(run)
    } catch (error) {
      this.openIncident(run, toFailure(error).message)
    } finally {
      work.spendOnSteps(bindings.takeSteps())
    }
  }

  private onRevoked(run: Run): void {
    this.change(run, { state: 'revoked' })
    this.takeJobsBack(run)
  }

  /** Takes the run's jobs back from workers and people. Each task waits for a new grant, and loses no attempt. */
  takeJobsBack(run: Run): void {
    const { runs, revocation, interpreter } = this.components
    runs.passDown(run)
    for (const job of run.jobs.filter((one) => isCurrent(one) && one.row.duty === 'run')) {
      const { kind } = job.taskPlan
      if ((kind !== 'worker' && kind !== 'person') || ['paused', 'barred', 'delegated'].includes(job.row.state))
        continue
      revocation.cancel(job, revoked("the run's grant was revoked"))
      interpreter.addJob(run, job.taskPlan)
    }
    runs.noteChange(run)
  }

  private openIncident(run: Run, reason: string): void {
    const { counters, runs } = this.components
    const cause = `the run's uses: ${reason}`
    const { at, order } = runs.recordRunEvent(run, { type: 'incident', cause })
    this.change(run, {
      state: 'incident',
      order,
      ticket: null,
      fence: null,
      incident: { id: counters.next('fence'), cause, at },
    })
  }

  private change(run: Run, changes: Partial<RunGrantRow>): void {
    const { grant } = run
    if (!grant) return
    this.index(run, grant, -1)
    this.index(run, Object.assign(grant, changes), 1)
    this.table.save(grant)
  }

  private index(run: Run, row: RunGrantRow, change: 1 | -1): void {
    const { state, order, targets, ticket, due, incident, isPaused } = row
    if (ticket !== null && change > 0) this.byRequester.set(ticket, run)
    else if (ticket !== null) this.byRequester.delete(ticket)
    if (incident && change > 0) this.incidents.add(incident.id, run)
    else if (incident) this.incidents.delete(incident.id)
    if (due !== null && change > 0) this.timers.set(run, due)
    else this.timers.delete(run)
    if (isPaused || (state !== 'queued' && state !== 'asking')) return
    const key = JSON.stringify(targets)
    const queue = getOrAdd(this.queues, key, () => ({ queued: new SortedMap<Run>(), asking: 0 }))
    const before = queue.queued.first?.grant
    if (before) this.eligible.delete(before.order)
    // A run that waits for its timer keeps its turn, so the runs behind it do not each try and fail.
    if (state === 'asking' || due !== null) queue.asking += change
    else if (change > 0) queue.queued.add(order, run)
    else queue.queued.delete(order)
    const head = queue.queued.first
    if (head?.grant && queue.asking === 0) this.eligible.add(head.grant.order, head)
    if (!head && queue.asking === 0) this.queues.delete(key)
  }
}
