import { hash } from 'node:crypto'
import { checkCovered } from '../../wire/admin.js'
import type { Target } from '../../wire/commands.js'
import { PetrelError, toFailure } from '../../wire/errors.js'
import type { Counters } from '../counters.js'
import { sessionOf } from '../permission.js'
import type { Recalls } from '../recalls.js'
import type { Requests } from '../sessions/requests.js'
import type { Settings } from '../settings.js'
import type { Chronicle } from './chronicle.js'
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
export class Holds {
  /** Tickets that have been granted or recalled, in the midst of a step that could not act on it. */
  readonly news: number[] = []

  constructor(
    private readonly settings: Settings,
    private readonly counters: Counters,
    private readonly chronicle: Chronicle,
    private readonly jobs: Jobs,
    private readonly requests: Requests,
    private readonly recalls: Recalls,
  ) {}

  /** Jobs that use the same things get the same digest. So do all whose names cannot be worked out, which fail when they ask. */
  wantsOf({ run, stage }: Job): string {
    try {
      const facts = run.facts(this.settings.version)
      return hash('sha1', JSON.stringify(stage.uses.map((use) => sessionOf(use(facts)))), 'base64url').slice(
        0,
        WANTS_LENGTH,
      )
    } catch (error) {
      return toFailure(error).code
    }
  }

  /** The job is `blocked` until there is news of it. Returns why, if it cannot ask. */
  ask(job: Job): { cause: string; isNameUnknown: boolean } | undefined {
    const { run, stage } = job
    let targets: Target[] | undefined
    try {
      const facts = run.facts(this.settings.version)
      targets = stage.uses.map((use) => use(facts))
      for (const target of targets) checkCovered(run.version.row.scope, sessionOf(target))
      const arrival = this.counters.next('arrival')
      const request = { type: 'request', targets, mode: 'wait', label: `${run.row.id}/${stage.name}` } as const
      const { status } = this.requests.ask({ id: -arrival, arrival, mustHold: true }, SEQ, request, this.chronicle.now)
      this.jobs.change(job, { state: 'blocked', ticket: -arrival })
      if (status === 'granted') this.news.push(-arrival)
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
}
