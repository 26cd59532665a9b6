import { checkCovered, checkRole } from '../../api/admin.js'
import type { OperationOf } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import { unknownNameCheaply } from '../../spec/spelling.js'
import { checkNoBlanks } from '../../spec/workflow/fields.js'
import type { TaskPlan } from '../../spec/workflow/plan.js'
import type { AuthToken } from '../core/auth-tokens.js'
import type { WorkflowComponents } from './components.js'
import { withReason } from './history-writer.js'
import type { Job, Run } from './run.js'
import { giveUpUndo } from './undo/undoing.js'
import { checkResult, checkRoomForResult } from './values.js'
import { completedPreviously } from './waiting/repeats.js'

type Item = Omit<OperationOf<'claim'>, 'type'>

/**
 * Applies what people do: claiming and completing work items, resolving incidents, and cancelling runs. A claim belongs
 * to a person's name together with the name of the access token, so one token cannot use another's claim.
 */
export class HumanTasks {
  constructor(private readonly components: WorkflowComponents) {}

  /** Claims a work item. A person who has the claim already renews it. */
  claim(item: Item, token: AuthToken | undefined): void {
    const { jobs, runs, historyWriter, memory } = this.components
    const job = listedJob(...this.find(item, token))
    const { claim, attempt } = job.row
    const { by } = item
    if (claim && !isClaimant(job, by, token))
      throw new PetrelError('FORBIDDEN', `${quote(claim.by)} has claimed ${quote(item.task)}`)
    if (!claim) memory.checkValues([by])
    jobs.change(job, { claim: { by, token: token?.name ?? null, due: historyWriter.now + job.taskPlan.claimMs } })
    if (!claim) runs.recordEvent(job.run, job.taskPlan, { type: 'claimed', attempt, by, token: token?.name })
  }

  /** Gives a work item to a person, whoever has claimed it. Assigning it to the same person again renews the claim. */
  reassign({ to, by, ...item }: OperationOf<'reassign'>, token: AuthToken | undefined): void {
    const { jobs, runs, historyWriter, memory } = this.components
    const job = listedJob(...this.find(item, token))
    const { claim, attempt } = job.row
    memory.checkValues([to])
    const due = historyWriter.now + job.taskPlan.claimMs
    if (claim?.by === to && claim.isAssigned) return jobs.change(job, { claim: { ...claim, due } })
    jobs.change(job, { claim: { by: to, token: null, due, isAssigned: true } })
    runs.recordEvent(job.run, job.taskPlan, { type: 'reassigned', attempt, by, to, token: token?.name })
  }

  unclaim(item: Item, token: AuthToken | undefined): void {
    const job = claimedJob(listedJob(...this.find(item, token)), item, token)
    this.components.jobs.change(job, { claim: null })
    this.components.runs.recordEvent(job.run, job.taskPlan, { type: 'unclaimed', by: item.by, token: token?.name })
  }

  complete({ output, writes = [], ...item }: OperationOf<'complete'>, token: AuthToken | undefined): void {
    const { interpreter, revocation } = this.components
    const [run, taskPlan] = this.find(item, token)
    const last = run.tasks[taskPlan.index]?.history.at(-1)
    // Repeating a completion with the same output succeeds, because the reply to the first call may have been lost.
    const isOwn = last?.type === 'done' && last.by === item.by && last.token === token?.name
    if (isOwn && run.taskOf(taskPlan.original).output === output) return
    if (last && completedPreviously(run.taskOf(taskPlan), item.by, token?.name, output)) return
    const job = claimedJob(listedJob(run, taskPlan), item, token)
    checkResult(run, taskPlan, output, writes)
    this.checkFilledIn(taskPlan, output)
    checkRoomForResult(this.components.memory, run, taskPlan, output, writes)
    interpreter.recordResult(run, taskPlan, output, writes, job)
    revocation.finish(job)
    interpreter.complete(run, taskPlan, { attempt: job.row.attempt, by: item.by, token: token?.name })
  }

  resolve(
    { incident: id, as, output = 'null', by, cause: reason }: OperationOf<'resolve-incident'>,
    token: AuthToken | undefined,
  ): void {
    const { runs, interpreter, runGrants } = this.components
    const about = { by, token: token?.name, ...(reason !== undefined && { cause: reason }) }
    const ungranted = runGrants.incidents.get(id)
    if (ungranted) {
      checkCovered(token?.scope ?? null, ungranted.row.workflow)
      return runGrants.resolve(ungranted, as, about)
    }
    const incident = runs.incidents.get(id)
    if (!incident) throw new PetrelError('NOT_FOUND', `there is no open incident ${id}`)
    const { run, taskPlan } = incident
    checkCovered(token?.scope ?? null, run.row.workflow)
    if (as === 'fail' && taskPlan.isUndoTask) return giveUpUndo(this.components, run, taskPlan, about)
    if (as === 'fail') {
      const item = run.item ? `the item at index ${run.item.index} of ` : ''
      const cause = `${item}${quote(taskPlan.name)} failed: ${run.taskOf(taskPlan).incident?.cause}`
      return interpreter.stop(run.owner, 'failed', { ...about, cause: withReason(cause, reason) })
    }
    if (as === 'retry') {
      runs.recordEvent(run, taskPlan, { type: 'retried', ...about })
      return interpreter.begin(run, taskPlan)
    }
    // Skipping or completing a person's task decides it in that person's place, so the caller needs the task's role.
    if (taskPlan.task.user !== undefined) checkRole(token?.scope ?? null, taskPlan.task.user)
    if (as === 'skip') {
      const kind = run.taskOf(taskPlan).incident?.kind
      if (kind === 'condition' || kind === 'outcome') return interpreter.skipByHand(run, taskPlan, about)
      throw new PetrelError(
        'INVALID',
        `${quote(taskPlan.name)} has failed, and only a task whose condition could not be evaluated can be skipped; ` +
          'retry it, complete it or fail the run',
      )
    }
    checkResult(run, taskPlan, output, [])
    this.checkFilledIn(taskPlan, output)
    checkRoomForResult(this.components.memory, run, taskPlan, output, [])
    interpreter.recordResult(run, taskPlan, output, [])
    interpreter.markDone(run, taskPlan, { ...about, cause: withReason('its incident was completed by hand', reason) })
  }

  cancel({ id, by, cause }: OperationOf<'cancel-run'>, token: AuthToken | undefined): void {
    const run = this.components.runs.find(id)
    checkCovered(token?.scope ?? null, run.row.workflow)
    if (run.isLive) this.components.interpreter.stop(run, 'cancelled', { by, token: token?.name, cause })
    else if (run.row.status !== 'cancelled')
      throw new PetrelError('CLOSED', `the run ${quote(id)} has already ended as ${run.row.status}`)
  }

  /** Refuses blank text in a form's required field, which cluster version 1 accepts. The output must fit the form. */
  private checkFilledIn({ task: { form }, name }: TaskPlan, output: string): void {
    if (!form || this.components.settings.version < 2) return
    checkNoBlanks(form, JSON.parse(output) as Record<string, unknown>, `the form of ${quote(name)}`)
  }

  private find({ run: id, task }: Omit<Item, 'by'>, token: AuthToken | undefined): [Run, TaskPlan] {
    const run = this.components.runs.find(id)
    checkCovered(token?.scope ?? null, run.row.workflow)
    const { byName } = run.version.plan
    const taskPlan = byName.get(task)
    if (!taskPlan) throw new PetrelError('NOT_FOUND', unknownNameCheaply('task', task, byName.keys()))
    const role = taskPlan.task.user
    if (role === undefined) throw new PetrelError('INVALID', `${quote(task)} is not a person's task`)
    checkRole(token?.scope ?? null, role)
    return [run, taskPlan]
  }
}

/** Returns the task's job if it is on a worklist. Otherwise it throws an error that says where the task stands. */
function listedJob(run: Run, taskPlan: TaskPlan): Job {
  const job = run.jobOf(taskPlan)
  if (job?.row.state === 'listed') return job
  const state = run.stateOf(taskPlan)
  const item = `${quote(taskPlan.name)} of the run ${quote(run.row.id)}`
  if (job || (run.isLive && state === undefined))
    throw new PetrelError('NOT_FOUND', `${item} is not on its worklist yet`)
  throw new PetrelError('REVOKED', `${item} has left its worklist: it is ${state ?? 'stopped'}`)
}

const isClaimant = ({ row: { claim } }: Job, by: string, token: AuthToken | undefined): boolean =>
  claim?.by === by && (claim.isAssigned === true || claim.token === (token?.name ?? null))

/** Returns the job, or throws REVOKED unless this person has the claim on it. */
function claimedJob(job: Job, { by, task }: Item, token: AuthToken | undefined): Job {
  if (isClaimant(job, by, token)) return job
  const { claim } = job.row
  const standing = claim ? `${quote(claim.by)} has claimed it` : 'the claim has lapsed, or was never made'
  throw new PetrelError('REVOKED', `${quote(by)} has no claim on ${quote(task)}: ${standing}`)
}
