import { toFailure } from '../../wire/errors.js'
import { LIMITS } from '../../wire/limits.js'
import { revoked } from './flow.js'
import { byId, type Line } from './jobs.js'
import type { Parts } from './parts.js'
import type { Job } from './run.js'
import type { Worker } from './workers.js'

/** How long a job keeps what it was granted while no worker has room. It doubles, so that the job is not passed for ever. */
const FIRST_GRACE_MS = 1000
const MOST_DOUBLINGS = 20

/** Hands queued jobs to workers, oldest first, and acts on the jobs' timers and on news of what they use. */
export class Dispatch {
  constructor(private readonly parts: Parts) {}

  /** Returns whether it did anything. */
  settle(): boolean {
    const { flow, holds, jobs } = this.parts
    let acted = false
    for (; ; acted = true) {
      if (flow.unbar()) continue
      const ticket = holds.news.shift()
      if (ticket !== undefined) this.onNews(ticket)
      else if (jobs.stirred.size === 0 || !this.handOutOne()) return acted
    }
  }

  expire(): void {
    const { chronicle, jobs, flow, custody, runs } = this.parts
    for (const job of jobs.takeDue(chronicle.now)) {
      const { run, stage } = job
      const { state, duty, due, claim, attempt, passes } = job.row
      if (due === null || due > chronicle.now) {
        if (claim) runs.note(run, stage, { type: 'lapsed', attempt, by: claim.by })
        jobs.change(job, { claim: null })
      } else if (state === 'paused' && duty === 'run') flow.wake(job)
      else if (state === 'paused') jobs.change(job, { state: 'queued', due: null })
      else if (state === 'queued') this.giveBack(job, passes + 1)
      else if (state === 'revoked' || (state === 'lost' && duty !== 'run')) custody.close(job)
      else if (state === 'lost') flow.abandon(job, revoked('its worker vanished, and did not return in time'))
      else {
        const timeout = { code: 'TIMEOUT', message: `it took longer than ${stage.timeoutMs} ms` } as const
        if (duty === 'run') flow.abandon(job, timeout)
        else custody.recall(job, timeout)
      }
    }
  }

  /** A job asks for what it uses only when a worker could take it, and must not sit on it while there is none. */
  releaseUnserved(task: string): void {
    const { jobs, workers } = this.parts
    const lines = [...(jobs.lines.get(task)?.values() ?? [])]
    const unserved = lines.filter(
      ({ workflow, asking }) => asking.size > 0 && workers.serving(workflow, task).length === 0,
    )
    for (const job of unserved.flatMap(({ asking }) => [...asking]).sort(byId)) this.giveBack(job)
  }

  /** It asks again when a worker has room, and loses no attempt. */
  private giveBack(job: Job, passes = job.row.passes): void {
    this.parts.holds.release(job, 'unused')
    this.parts.jobs.change(job, { state: 'queued', due: null, passes })
  }

  private onNews(ticket: number): void {
    const { chronicle, jobs, holds, flow, custody } = this.parts
    const job = jobs.withTicket(ticket)
    if (!job) return
    const { state, duty, passes } = job.row
    const recall = holds.recallOf(ticket)
    if (!recall) {
      if (job.stage.task.user !== undefined) return flow.list(job)
      // The handlers that fill its workers may be waiting for just what it has been granted.
      const graceMs = FIRST_GRACE_MS * 2 ** Math.min(passes, MOST_DOUBLINGS)
      return jobs.change(job, { state: 'queued', due: chronicle.now + graceMs })
    }
    if (state === 'revoked') return
    if (duty === 'run' && state === 'queued') this.giveBack(job)
    else if (duty === 'run') flow.abandon(job, toFailure(recall))
    else if (state === 'running') custody.recall(job, toFailure(recall))
    else holds.release(job, 'abort')
  }

  /** A task that is not stirred has nothing to hand out, so replicas need not agree on which are. */
  private handOutOne(): boolean {
    const { jobs, workers, flow } = this.parts
    let best: { job: Job; worker: Worker; mustAsk: boolean } | undefined
    const consider = ({ workflow, task, ready, toAsk, asking }: Line): boolean => {
      const asker = asking.size < LIMITS.askingTasks ? toAsk.first : undefined
      // One that has its grant goes first, since others wait for what it holds.
      const job = ready.first ?? asker
      const worker = job && workers.nextFor(workflow, task)
      if (!job || !worker) return false
      if (!best || byId(job, best.job) < 0) best = { job, worker, mustAsk: job === asker }
      return true
    }
    for (const task of jobs.stirred) {
      let hasAny = false
      for (const line of jobs.lines.get(task)?.values() ?? []) hasAny = consider(line) || hasAny
      if (!hasAny) jobs.stirred.delete(task)
    }
    if (!best) return false
    const { job, worker, mustAsk } = best
    if (mustAsk) flow.askForUses(job)
    else this.assign(job, worker)
    return true
  }

  private assign(job: Job, worker: Worker): void {
    const { counters, chronicle, runs, jobs, workers, announce } = this.parts
    const { run, stage, row } = job
    const { identity, name: by } = worker.row
    const position = counters.next('fence')
    const { attempts, candidates } = run.taskOf(stage)
    let { attempt, fence } = row
    if (row.duty === 'run') {
      ;[attempt, fence] = [attempts + 1, position]
      const candidate = { fence, attempt, identity, by, basis: run.basisOf(stage) }
      runs.change(run, stage, { attempts: attempt, candidates: [...candidates, candidate].slice(-LIMITS.adoptable) })
      runs.note(run, stage, { type: 'started', attempt, by })
    } else if (row.duty === 'rollback') {
      // From here on it may have been undone, so it must never win.
      runs.change(run, stage, { candidates: candidates.filter((one) => one.fence !== fence) })
    }
    const due = stage.timeoutMs === null ? null : chronicle.now + stage.timeoutMs
    jobs.change(job, { state: 'running', attempt, fence, position, worker: worker.key, identity, due })
    workers.serve(worker, position)
    announce(worker.key)
  }
}
