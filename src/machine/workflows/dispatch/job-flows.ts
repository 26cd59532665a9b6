// Orders the queued jobs of tasks that have `fair` or `priority`. "The order of jobs" in README.md has the rules.
import { MAX_REQUEST_PRIORITY } from '../../../api/fair-shares.js'
import { getOrAdd } from '../../../base/collections.js'
import { SortedList } from '../../../base/sorted-list.js'
import { SortedMap } from '../../../base/sorted-map.js'
import type { JobRow } from '../rows.js'
import type { Job } from '../run.js'
import { GrantRequestLimiter } from './request-limiter.js'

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

export const byGrantOrder = (a: Job, b: Job): number =>
  priorityOf(b) - priorityOf(a) || grantOrderOf(a) - grantOrderOf(b)

/** The jobs of one task queue that have the same priority and the same fair key. */
export class JobFlow {
  /** The jobs for which `waitsInFlow` is true, by id. */
  readonly waiting = new SortedMap<Job>()
  /** The flow's jobs that wait or have requested their grant, by the version of their runs. */
  readonly parts = new SortedMap<FlowPart>()
  /** The waiting job whose row stores the flow's turn. A flow that has not been served yet has none. */
  turnKeeper: Job | undefined

  constructor(readonly priority: number) {}
}

/** The jobs of one flow whose runs have the same version. All the parts of a flow stand at the flow's turn. */
class FlowPart implements Rank {
  /** Each part has its own limit on grant requests, so that one key's backlog cannot keep another key from asking. */
  readonly limiter = new GrantRequestLimiter()
  size = 0

  constructor(
    private readonly flow: JobFlow,
    private readonly ordered: OrderedJobs,
  ) {}

  get priority(): number {
    return this.flow.priority
  }

  get position(): number {
    return this.flow.turnKeeper?.row.turn?.position ?? this.limiter.next?.row.id ?? 0
  }

  /** Adds the part to its version's eligible parts, or removes it, provided that it has a job which may go next. */
  list(change: 1 | -1): void {
    if (this.limiter.next) this.ordered.eligible.update(this, change)
  }
}

/** The order of the jobs of one task and one version for which `isOrdered` is true. */
export class OrderedJobs {
  /** The queued jobs that have had their turn already: those that have their grant, and commits and rollbacks. */
  readonly ready = new SortedList<Job>(byGrantOrder)
  /** The flows that have a job of this version which may go next. */
  readonly eligible = new SortedList<FlowPart>(byRank)
}

/** Indexes the jobs of one task queue for which `isOrdered` is true. */
export class JobFlows {
  /** The number of queued jobs. */
  queued = 0
  private readonly byId = new Map<string, JobFlow>()

  flowOf(job: Job): JobFlow | undefined {
    return this.byId.get(flowIdOf(job))
  }

  /** Adds the job to the indexes for its current state or, with a `change` of -1, removes it from them. */
  index(job: Job, ordered: OrderedJobs, change: 1 | -1): void {
    const { id, state, duty, ticket, turn } = job.row
    const isWaiting = waitsInFlow(job.row)
    if (state === 'queued') this.queued += change
    if (state === 'queued' && !isWaiting) ordered.ready.update(job, change)
    const awaitsGrant = duty === 'run' && ticket !== null && (state === 'queued' || state === 'blocked')
    if (!isWaiting && !awaitsGrant) return
    const [flowId, { version }] = [flowIdOf(job), job.run.row]
    const flow = getOrAdd(this.byId, flowId, () => new JobFlow(priorityOf(job)))
    const part = flow.parts.get(version) ?? new FlowPart(flow, ordered)
    if (part.size === 0) flow.parts.add(version, part)
    // A job that stores the turn decides the position of every part.
    const moved = turn ? [...flow.parts] : [part]
    for (const one of moved) one.list(-1)
    if (isWaiting) {
      if (change > 0) flow.waiting.add(id, job)
      else flow.waiting.delete(id)
      if (turn) flow.turnKeeper = change > 0 ? job : undefined
      part.limiter.indexQueued(job, change)
    } else part.limiter.indexAwaitingGrant(job, change)
    for (const one of moved) one.list(1)
    part.size += change
    if (part.size === 0) flow.parts.delete(version)
    if (flow.parts.size === 0) this.byId.delete(flowId)
  }
}
