import type { Cleanup } from '../../core/cleanups.js'
import type { WorkflowComponents } from '../components.js'
import { isFanOut, type Job, type Run } from '../run.js'
import type { Delegator } from '../task-context.js'
import { advanceChild, beginChild } from './child-runs.js'
import { advanceFanOut, beginFanOut, closeIfIdle } from './fan-outs.js'

/** Where a delegated job is, in terms that can be stored. */
interface JobAddress {
  parent: number
  task: string
  item: number | null
  job: number
}

/** Moves on the jobs whose work is done by items or by a child run, in steps that respect the work limit. */
export class Delegation implements Delegator {
  private readonly cleanup: Cleanup<JobAddress>

  /** The components are passed as a function, because they include this object. */
  constructor(
    cleanups: WorkflowComponents['cleanups'],
    private readonly components: () => WorkflowComponents,
  ) {
    this.cleanup = cleanups.define('delegation', (_, address) => this.advance(address))
  }

  /** Begins a job that has `forEach` or `run`, once it has its data and its grant. */
  begin(job: Job): void {
    if (isFanOut(job)) beginFanOut(this.components(), job)
    else beginChild(this.components(), job)
  }

  /** Acts on one item, child or job that has changed, and returns whether there was any. */
  settleNext(): boolean {
    const { runs, work } = this.components()
    for (const run of runs.changedBelow) {
      runs.changedBelow.delete(run)
      this.onChanged(run)
      return true
    }
    for (const job of runs.delegating) {
      runs.delegating.delete(job)
      const { run, taskPlan, row } = job
      const address = { parent: row.run, task: taskPlan.name, item: run.item?.index ?? null, job: row.id }
      if (work.isSpent) this.cleanup.postpone(String(row.id), address)
      else this.cleanup.start(String(row.id), address)
      return true
    }
    return false
  }

  private onChanged(run: Run): void {
    if (run.item) return closeIfIdle(this.components(), run.item)
    const job = run.link && !run.isAtWork && this.find(run.link.row)
    if (job) this.components().runs.delegating.add(job)
  }

  private *advance(address: JobAddress): Generator<undefined, undefined> {
    const job = this.find(address)
    if (!job) return
    this.components().work.spend()
    if (isFanOut(job)) yield* advanceFanOut(this.components(), job)
    else advanceChild(this.components(), job)
  }

  /** Returns undefined if the job has ended. */
  private find({ parent, task, item, job: id }: JobAddress): Job | undefined {
    const run = this.components().runs.byNumber.get(parent)
    const taskPlan = run?.version.plan.byName.get(task)
    const holder = item === null ? run : taskPlan && run?.fanOutOf(taskPlan)?.items.get(item)
    return holder?.jobs.find(({ row }) => row.id === id && row.state === 'delegated')
  }
}
