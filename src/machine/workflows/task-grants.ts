import { hash } from 'node:crypto'
import { checkCovered } from '../../api/admin.js'
import type { Target } from '../../api/commands.js'
import { PetrelError, toFailure } from '../../api/errors.js'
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

/** Each ticket makes one request. */
const SEQ = 0
/** Two sets of things with one digest would only share a limit, so a short digest is enough. */
const WANTS_LENGTH = 10

/**
 * Asks for what tasks use, in the same queues as clients. Each request has a negative number of its own for a lease:
 * tasks that shared one would pass other waiters, as a client does that already holds.
 */
export class TaskGrants {
  /** Tickets that have been granted or recalled, in the midst of a step that could not act on it. */
  readonly pendingEvents: number[] = []
  /** The units of work that evaluating names has taken in the current entry. The dispatcher resets it. */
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

  /** Jobs that use the same things get the same digest. So do all whose names cannot be worked out, which fail when they ask. */
  wantsOf(job: Job): string {
    try {
      return hash('sha1', JSON.stringify(this.targetsOf(job).map(sessionOf)), 'base64url').slice(0, WANTS_LENGTH)
    } catch (error) {
      return toFailure(error).code
    }
  }

  /** The job is `blocked` until there is news of it. Returns why, if it cannot ask. */
  acquire(job: Job): { cause: string; isNameUnknown: boolean } | undefined {
    const { run, taskPlan } = job
    let targets: Target[] | undefined
    try {
      targets = this.targetsOf(job)
      for (const target of targets) checkCovered(run.version.row.scope, sessionOf(target))
      const arrival = this.counters.next('arrival')
      const requester = taskRequesterOf(arrival)
      const request = { type: 'request', targets, mode: 'wait', label: `${run.row.id}/${taskPlan.name}` } as const
      const { status } = this.requests.acquire(
        { id: requester, arrival, mustHold: true },
        SEQ,
        request,
        this.historyWriter.now,
      )
      this.jobs.change(job, { state: 'blocked', ticket: requester })
      if (status === 'granted') this.pendingEvents.push(requester)
      return undefined
    } catch (error) {
      return { cause: `uses: ${toFailure(error).message}`, isNameUnknown: targets === undefined }
    }
  }

  recallOf(ticket: number): PetrelError | undefined {
    const reason = this.recalls.reasonFor(ticket, SEQ)
    return reason && PetrelError.from(reason)
  }

  /** `unused`: no work has begun, so all goes back to how it was. */
  release(job: Job, as: 'finish' | 'abort' | 'unused'): void {
    const { ticket } = job.row
    if (ticket === null) return
    if (as === 'unused') this.requests.cancel(ticket, SEQ)
    else this.requests.end(ticket, SEQ, as)
    this.jobs.change(job, { ticket: null })
  }

  private targetsOf({ run, taskPlan }: Job): Target[] {
    const bindings = run.bindings(this.settings.version)
    try {
      return taskPlan.uses.map((use) => use(bindings))
    } finally {
      this.evaluationUnits += this.work.spendOnSteps(bindings.takeSteps())
    }
  }
}
