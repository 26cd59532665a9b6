import { toFailure } from '../../wire/errors.js'
import { LIMITS } from '../../wire/limits.js'
import { revoked } from './flow.js'
import { byId, type Line, urgencyOf } from './jobs.js'
import type { Parts } from './parts.js'
import type { Job } from './run.js'
import type { Worker } from './workers.js'

/** How long a job keeps what it was granted while no worker has room. It doubles, so that the job is not passed for ever. */
const FIRST_GRACE_MS = 1000
const MOST_DOUBLINGS = 20
/** How many jobs may ask or give back in one log entry. A worker that comes or goes can set off any number. */
const STEPS_PER_ENTRY = 500

type Step = { type: 'assign'; job: Job; worker: Worker } | { type: 'ask' | 'give-back'; job: Job }

/** Hands queued jobs to workers, oldest first, and acts on the jobs' timers and on news of what they use. */
export class Dispatch {
  private stepsLeft = STEPS_PER_ENTRY

  constructor(private readonly parts: Parts) {}

  /** Whether the last entry used up its steps, so that the leader should add another at once. */
  get isBehind(): boolean {
    return this.stepsLeft <= 0 && this.parts.memory.isEnforced
  }

  /** Returns whether an earlier entry may have put off steps, which `settle` must take before anything else. */
  beginEntry(): boolean {
    this.stepsLeft = STEPS_PER_ENTRY
    return this.parts.memory.isEnforced && this.parts.jobs.stirred.size > 0
  }

  /** A new cluster version may allow a step in any line. A restored replica has stirred them all, and the others must too. */
  onUpgrade(): void {
    const { lines, stirred } = this.parts.jobs
    for (const task of lines.keys()) stirred.add(task)
  }

  /** Returns whether it did anything. */
  settle(): boolean {
    const { flow, holds, jobs, memory } = this.parts
    let acted = false
    for (; ; acted = true) {
      memory.update()
      if (flow.unbar()) continue
      const ticket = holds.news.shift()
      if (ticket !== undefined) this.onNews(ticket)
      else if (jobs.stirred.size === 0 || !this.takeStep()) return acted
    }
  }

  expire(): void {
    const { chronicle, jobs, flow, custody, runs, work } = this.parts
    for (const job of jobs.takeDue(chronicle.now, work.allowance)) {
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
    const { jobs, workers, memory } = this.parts
    const lines = [...(jobs.lines.get(task)?.values() ?? [])]
    const unserved = lines.filter(({ workflow, asking }) => asking.size > 0 && !workers.isServed(workflow, task))
    const most = memory.isEnforced ? Math.max(0, this.stepsLeft) : Infinity
    const first = unserved.flatMap(({ asking }) => asking.take(-Infinity, most)).sort(byId)
    for (const job of first.slice(0, most)) this.take({ type: 'give-back', job })
    // Later entries give back the rest.
    jobs.stirred.add(task)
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

  /**
   * Takes the most urgent step of all lines, and returns whether there was one. A task that is not stirred has no step,
   * now or put off, so replicas need not agree on which are stirred.
   */
  private takeStep(): boolean {
    const { jobs, memory } = this.parts
    const rankOf = memory.isFull ? urgencyOf : ({ row }: Job): number => row.id
    let best: Step | undefined
    for (const task of jobs.stirred) {
      let hasAny = false
      for (const line of jobs.lines.get(task)?.values() ?? []) {
        const step = this.nextStepOf(line)
        hasAny ||= step !== undefined
        if (!step || this.mustPutOff(step, line)) continue
        // One run may have jobs in several lines, and the choice among them must not follow the order of a Set.
        if (!best || (rankOf(step.job) - rankOf(best.job) || byId(step.job, best.job)) < 0) best = step
      }
      if (!hasAny) jobs.stirred.delete(task)
    }
    if (best) this.take(best)
    return best !== undefined
  }

  private nextStepOf({ workflow, task, ready, urgent, toAsk, askers, asking }: Line): Step | undefined {
    const { workers, memory } = this.parts
    const { isEnforced, isFull } = memory
    const unserved = isEnforced && asking.size > 0 && !workers.isServed(workflow, task) && asking.first
    if (unserved) return { type: 'give-back', job: unserved }
    // One that has its grant goes first, since others wait for what it holds.
    const granted = (isFull ? urgent : ready).first
    // Cluster version 1 limits the askers of the whole line, whatever they ask for.
    const job = granted ?? (isEnforced ? askers.next : asking.size < LIMITS.askingTasks ? toAsk.first : undefined)
    const worker = job && workers.nextFor(workflow, task)
    return job && worker && (granted ? { type: 'assign', job, worker } : { type: 'ask', job })
  }

  /** A line can always have one asker, so its runs go on however short memory is. */
  private mustPutOff({ type }: Step, { asking }: Line): boolean {
    const { memory } = this.parts
    if (type === 'assign' || !memory.isEnforced) return false
    return this.stepsLeft <= 0 || (type === 'ask' && asking.size > 0 && memory.isNearCeiling)
  }

  private take(step: Step): void {
    const { jobs, holds, flow, memory } = this.parts
    const { job } = step
    this.parts.work.spend()
    if (step.type === 'assign') return this.assign(job, step.worker)
    this.stepsLeft--
    if (step.type === 'give-back') this.giveBack(job)
    else if (job.row.wants === undefined && memory.isEnforced) jobs.change(job, { wants: holds.wantsOf(job) })
    else flow.askForUses(job)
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
