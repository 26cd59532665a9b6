// Orders the queued jobs of tasks that have `fair` or `priority`. "The order of jobs" in README.md has the rules.
import { MAX_REQUEST_PRIORITY } from '../../api/fair-shares.js'
import { getOrAdd } from '../../base/collections.js'
import { SortedList } from '../../base/sorted-list.js'
import { SortedMap } from '../../base/sorted-map.js'
import { GrantRequestLimiter } from './request-limiter.js'
import type { JobRow } from './rows.js'
import type { Job } from './run.js'

/** A place in the order of service. A higher priority goes first, and then a lower position. */
export interface Rank {
  priority: number
  /** A number from the counter of arrivals. */
  position: number
}

export const byRank = (a: Rank, b: Rank): number => b.priority - a.priority || a.position - b.position

export const isOrdered = ({ row }: Job): boolean => row.fair !== undefined || row.priority !== undefined

/** Whether the job waits in its flow: it is queued to run, and has not requested a grant. */
export const waitsInFlow = ({ state, duty, ticket }: JobRow): boolean =>
  state === 'queued' && duty === 'run' && ticket === null

/** A commit or a rollback goes before all new work, because other tasks may be waiting for it. */
export function priorityOf({ row: { priority, duty } }: Job): number {
  if (priority === undefined) return 0
  return duty === 'run' ? priority : MAX_REQUEST_PRIORITY + 1
}

const flowIdOf = ({ row: { priority = 0, fair } }: Job): string => `${priority}/${fair?.key ?? ''}`
const grantOrderOf = ({ row }: Job): number => row.grantOrder ?? row.id

/** The jobs of one task queue that have the same priority and the same fair key. */
export class JobFlow implements Rank {
  /** The jobs for which `waitsInFlow` is true, by id. */
  readonly waiting = new SortedMap<Job>()
  /** Each flow has its own limit on grant requests, so that one key's backlog cannot keep another key from asking. */
  readonly limiter = new GrantRequestLimiter()
  /** The number of jobs that have requested their grant and have not begun. */
  awaitingGrant = 0
  /** The waiting job whose row stores the flow's turn. A flow that has not been served yet has none. */
  turnKeeper: Job | undefined

  constructor(readonly priority: number) {}

  get position(): number {
    return this.turnKeeper?.row.turn?.position ?? this.limiter.next?.row.id ?? 0
  }
}

/** Indexes the jobs of one task queue for which `isOrdered` is true. */
export class JobFlows {
  /** The number of queued jobs. */
  queued = 0
  /** The queued jobs that have had their turn already: those that have their grant, and commits and rollbacks. */
  readonly ready = new SortedList<Job>((a, b) => priorityOf(b) - priorityOf(a) || grantOrderOf(a) - grantOrderOf(b))
  /** The flows that have a job which may go next. */
  readonly eligible = new SortedList<JobFlow>(byRank)
  private readonly byId = new Map<string, JobFlow>()

  flowOf(job: Job): JobFlow | undefined {
    return this.byId.get(flowIdOf(job))
  }

  /** Adds the job to the indexes for its current state or, with a `change` of -1, removes it from them. */
  index(job: Job, change: 1 | -1): void {
    const { id, state, duty, ticket, turn } = job.row
    const isWaiting = waitsInFlow(job.row)
    if (state === 'queued') this.queued += change
    if (state === 'queued' && !isWaiting) this.ready.update(job, change)
    const awaitsGrant = duty === 'run' && ticket !== null && (state === 'queued' || state === 'blocked')
    if (!isWaiting && !awaitsGrant) return
    const flowId = flowIdOf(job)
    const flow = getOrAdd(this.byId, flowId, () => new JobFlow(priorityOf(job)))
    if (flow.limiter.next) this.eligible.delete(flow)
    if (isWaiting) {
      if (change > 0) flow.waiting.add(id, job)
      else flow.waiting.delete(id)
      if (turn) flow.turnKeeper = change > 0 ? job : undefined
      flow.limiter.indexQueued(job, change)
    } else {
      flow.awaitingGrant += change
      flow.limiter.indexAwaitingGrant(job, change)
    }
    if (flow.limiter.next) this.eligible.add(flow)
    if (flow.waiting.size + flow.awaitingGrant === 0) this.byId.delete(flowId)
  }
}
