import { unknownName } from '../../spec/problem.js'
import type { Stage } from '../../spec/workflow/plan.js'
import { checkCovered, checkRole } from '../../wire/admin.js'
import type { OperationOf } from '../../wire/commands.js'
import { PetrelError, quote } from '../../wire/errors.js'
import type { Token } from '../tokens.js'
import type { Parts } from './parts.js'
import type { Job, Run } from './run.js'
import { checkResult, checkRoomForResult } from './values.js'

type Item = Omit<OperationOf<'claim'>, 'type'>

/** What people do: work items, incidents, and cancelling. A claim is a name, under the name of a token. */
export class People {
  constructor(private readonly parts: Parts) {}

  /** Claiming again renews the claim. */
  claim(item: Item, token: Token | undefined): void {
    const { jobs, runs, chronicle, memory } = this.parts
    const job = listedJob(...this.find(item, token))
    const { claim, attempt } = job.row
    const { by } = item
    if (claim && !isClaimant(job, by, token))
      throw new PetrelError('FORBIDDEN', `${quote(claim.by)} has claimed ${quote(item.task)}`)
    if (!claim) memory.checkValues([by])
    jobs.change(job, { claim: { by, token: token?.name ?? null, due: chronicle.now + job.stage.claimMs } })
    if (!claim) runs.note(job.run, job.stage, { type: 'claimed', attempt, by, token: token?.name })
  }

  unclaim(item: Item, token: Token | undefined): void {
    const job = claimedJob(listedJob(...this.find(item, token)), item, token)
    this.parts.jobs.change(job, { claim: null })
    this.parts.runs.note(job.run, job.stage, { type: 'unclaimed', by: item.by, token: token?.name })
  }

  complete({ output, writes = [], ...item }: OperationOf<'complete'>, token: Token | undefined): void {
    const { flow, custody } = this.parts
    const [run, stage] = this.find(item, token)
    const last = run.tasks[stage.index]?.history.at(-1)
    // A person whose call went unanswered must be able to repeat it.
    const isOwn = last?.type === 'done' && last.by === item.by && last.token === token?.name
    if (isOwn && run.taskOf(stage.original).output === output) return
    const job = claimedJob(listedJob(run, stage), item, token)
    checkResult(run, stage, output, writes)
    checkRoomForResult(this.parts.memory, run, stage, output, writes)
    flow.decide(run, stage, output, writes, job)
    custody.finish(job)
    flow.complete(run, stage, { attempt: job.row.attempt, by: item.by, token: token?.name })
  }

  resolve({ incident: id, as, output = 'null', by }: OperationOf<'resolve-incident'>, token: Token | undefined): void {
    const { runs, flow } = this.parts
    const incident = runs.incidents.get(id)
    if (!incident) throw new PetrelError('NOT_FOUND', `there is no open incident ${id}`)
    const { run, stage } = incident
    checkCovered(token?.scope ?? null, run.row.workflow)
    const about = { by, token: token?.name }
    if (as === 'fail') {
      const cause = `${quote(stage.name)} failed: ${run.taskOf(stage).incident?.cause}`
      return flow.stop(run, 'failed', { ...about, cause })
    }
    if (as === 'retry') {
      runs.note(run, stage, { type: 'retried', ...about })
      return flow.begin(run, stage)
    }
    // Skipping a person's task passes over that person, just as completing it by hand does.
    if (stage.task.user !== undefined) checkRole(token?.scope ?? null, stage.task.user)
    if (as === 'skip') {
      if (run.taskOf(stage).incident?.kind === 'condition') return flow.skipByHand(run, stage, about)
      throw new PetrelError(
        'INVALID',
        `${quote(stage.name)} has failed, and only a task whose condition could not be evaluated can be skipped; ` +
          'retry it, complete it or fail the run',
      )
    }
    checkResult(run, stage, output, [])
    checkRoomForResult(this.parts.memory, run, stage, output, [])
    flow.decide(run, stage, output, [])
    flow.complete(run, stage, { ...about, cause: 'its incident was completed by hand' })
  }

  cancel({ id, by, cause }: OperationOf<'cancel-run'>, token: Token | undefined): void {
    const run = this.parts.runs.find(id)
    checkCovered(token?.scope ?? null, run.row.workflow)
    if (run.isLive) this.parts.flow.stop(run, 'cancelled', { by, token: token?.name, cause })
    else if (run.row.status !== 'cancelled')
      throw new PetrelError('CLOSED', `the run ${quote(id)} has already ended as ${run.row.status}`)
  }

  private find({ run: id, task }: Item, token: Token | undefined): [Run, Stage] {
    const run = this.parts.runs.find(id)
    checkCovered(token?.scope ?? null, run.row.workflow)
    const { byName } = run.version.plan
    const stage = byName.get(task)
    if (!stage) throw new PetrelError('NOT_FOUND', unknownName('task', task, byName.keys()))
    const role = stage.task.user
    if (role === undefined) throw new PetrelError('INVALID', `${quote(task)} is a worker's task`)
    checkRole(token?.scope ?? null, role)
    return [run, stage]
  }
}

function listedJob(run: Run, stage: Stage): Job {
  const job = run.jobOf(stage)
  if (job?.row.state === 'listed') return job
  const state = run.stateOf(stage)
  const item = `${quote(stage.name)} of the run ${quote(run.row.id)}`
  if (job || (run.isLive && state === undefined))
    throw new PetrelError('NOT_FOUND', `${item} is not on its worklist yet`)
  throw new PetrelError('REVOKED', `${item} has left its worklist: it is ${state ?? 'stopped'}`)
}

const isClaimant = ({ row: { claim } }: Job, by: string, token: Token | undefined): boolean =>
  claim?.by === by && claim.token === (token?.name ?? null)

function claimedJob(job: Job, { by, task }: Item, token: Token | undefined): Job {
  if (isClaimant(job, by, token)) return job
  const { claim } = job.row
  const standing = claim ? `${quote(claim.by)} has claimed it` : 'the claim has lapsed, or was never made'
  throw new PetrelError('REVOKED', `${quote(by)} has no claim on ${quote(task)}: ${standing}`)
}
