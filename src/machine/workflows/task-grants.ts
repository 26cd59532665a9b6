import { hash } from 'node:crypto'
import { checkCovered, covers, coversSession } from '../../api/admin.js'
import type { Target } from '../../api/commands.js'
import { PetrelError, toFailure } from '../../api/errors.js'
import type { Charge } from '../../api/rates.js'
import type { Formula } from '../../spec/workflow/bindings.js'
import type { TaskOrder } from '../../spec/workflow/task-options.js'
import type { Counters } from '../core/counters.js'
import { taskRequesterOf } from '../core/leases.js'
import { sessionOf } from '../../api/session-operations.js'
import type { Recalls } from '../core/recalls.js'
import type { Settings } from '../core/settings.js'
import type { WorkLimit } from '../core/work-limit.js'
import type { Requests } from '../sessions/requests.js'
import type { HistoryWriter } from './history-writer.js'
import type { Jobs } from './jobs.js'
import type { Job } from './run.js'
import { checkNotHeldAbove, JOB_REQUEST_SEQ as SEQ } from './self-deadlock.js'

/**
 * The length of a `wants` digest. A short digest is enough, because two sets of targets that collide only share a
 * limit.
 */
const WANTS_LENGTH = 10

/**
 * Requests and releases the grants for what tasks use, in the same queues as clients' requests. In place of a lease,
 * each request has a requester number of its own, which its job stores as `ticket`. Jobs must not share a number,
 * because the scheduler lets a client that already holds a grant pass other waiters.
 */
export class TaskGrants {
  /**
   * The requester numbers of the requests that have been granted or recalled. The news arrives in the middle of another
   * step, so it waits here for the dispatcher.
   */
  readonly pendingEvents: number[] = []
  /** The units of work that evaluating expressions has taken in the current entry. The dispatcher resets it. */
  evaluationUnits = 0

  constructor(
    private readonly settings: Settings,
    private readonly counters: Counters,
    private readonly historyWriter: HistoryWriter,
    private readonly jobs: Jobs,
    private readonly requests: Requests,
    private readonly recalls: Recalls,
    private readonly work: WorkLimit,
  ) {}

  /**
   * Returns a digest that is equal for jobs that use the same sessions. If a job's names cannot be evaluated, the
   * error's code stands in for the digest, and the job fails when it makes its request.
   */
  wantsOf(job: Job): string {
    try {
      return hash('sha1', JSON.stringify(this.targetsOf(job).map(sessionOf)), 'base64url').slice(0, WANTS_LENGTH)
    } catch (error) {
      return toFailure(error).code
    }
  }

  /**
   * Stores the job's `fair` and `priority`, or returns the reason why they have no value. It also computes `wants`, so
   * that a key's turn is never taken up by going through the key's backlog.
   */
  computeOrder(job: Job, order: Formula<TaskOrder>): string | undefined {
    try {
      const values = this.evaluate(job, order)
      this.jobs.change(job, job.taskPlan.uses.length > 0 ? { ...values, wants: this.wantsOf(job) } : values)
      return undefined
    } catch (error) {
      return toFailure(error).message
    }
  }

  /**
   * Makes the job's request, and leaves the job `blocked` until the dispatcher hears of a grant or a recall. If the
   * request is refused, the job is unchanged and the reason is returned.
   */
  acquire(job: Job): { cause: string; isNameUnknown: boolean } | undefined {
    const { run, taskPlan } = job
    let targets: Target[] | undefined
    try {
      const wanted = this.targetsOf(job)
      checkNotHeldAbove(this.requests, run, wanted, 'task')
      targets = wanted
      const isCovered = this.settings.version >= 2 ? coversSession : covers
      for (const target of targets) checkCovered(run.version.row.scope, sessionOf(target), isCovered)
      const arrival = this.counters.next('arrival')
      const requester = taskRequesterOf(arrival)
      const { fair, priority } = job.row
      const label = `${run.row.id}/${taskPlan.name}`
      const request = { type: 'request', targets, mode: 'wait', label, fair, priority } as const
      const { status } = this.requests.acquire(
        { id: requester, arrival, name: `run ${run.row.id}`, mustHold: true },
        SEQ,
        request,
        this.historyWriter.now,
      )
      const rates = targets.flatMap((target) => ('recipe' in target && target.recipe === 'rate' ? target.name : []))
      this.jobs.change(job, { state: 'blocked', ticket: requester, ...(rates.length > 0 && { rates }) })
      if (status === 'granted') this.pendingEvents.push(requester)
      return undefined
    } catch (error) {
      return { cause: `uses: ${toFailure(error).message}`, isNameUnknown: targets === undefined }
    }
  }

  /** Returns the reason why the job's grant was revoked or its wait was ended, or undefined if neither has happened. */
  recallOf(requester: number): PetrelError | undefined {
    const reason = this.recalls.reasonFor(requester, SEQ)
    return reason && PetrelError.from(reason)
  }

  /** Whether the job has a grant that spent tokens, as from a rate. */
  hasSpent({ row: { ticket } }: Job): boolean {
    return ticket !== null && this.requests.grantsAmong(ticket, [SEQ])[0]?.hold?.spentUntil !== undefined
  }

  /** Keeps the true costs of an attempt until its grant is released, so that a repeated report charges only once. */
  noteCharges(job: Job, reported: Charge[]): void {
    const { rates, ticket, duty } = job.row
    if (!rates || ticket === null || duty !== 'run') return
    this.jobs.change(job, { charges: rates.flatMap((name) => reported.findLast(({ rate }) => rate === name) ?? []) })
  }

  /** Ends the job's request, if it has one. `unused` says that no work has begun, so a grant is rolled back. */
  release(job: Job, as: 'finish' | 'abort' | 'unused'): void {
    const { ticket, charges } = job.row
    if (ticket === null) return
    if (as === 'unused') this.requests.cancel(ticket, SEQ)
    else this.requests.end(ticket, SEQ, as, charges)
    this.jobs.change(job, { ticket: null })
  }

  private targetsOf(job: Job): Target[] {
    return this.evaluate(job, (bindings) => job.taskPlan.uses.map((use) => use(bindings)))
  }

  /** Evaluates a formula with the values that the job sees, and charges the entry for the work. */
  evaluate<T>({ run }: Job, formula: Formula<T>): T {
    const bindings = run.bindings(this.settings.version)
    try {
      return formula(bindings)
    } finally {
      this.evaluationUnits += this.work.spendOnSteps(bindings.takeSteps())
    }
  }
}
