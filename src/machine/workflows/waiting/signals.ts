// Receives the signals that are sent to runs, and gives each to one task that has `waitFor`.
import { checkCovered } from '../../../api/admin.js'
import type { OperationOf, ReplyOf } from '../../../api/commands.js'
import { PetrelError, quote, toFailure } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import { unknownNameCheaply } from '../../../spec/spelling.js'
import type { AuthToken } from '../../core/auth-tokens.js'
import type { SignalRow } from '../rows.js'
import { type Job, type Run, timeoutDueOf } from '../run.js'
import type { TaskContext } from '../task-context.js'
import { checkGrowth, readValue } from '../values.js'
import { SIGNAL_SIZING } from './signal-store.js'

/** Applies a signal. The reply counts 1 for a new signal, and 0 for one whose id the run has seen before. */
export function signalRun(
  context: TaskContext,
  { run: runId, name, body, id }: OperationOf<'signal-run'>,
  token: AuthToken | undefined,
): ReplyOf<'signal-run'> {
  const { runs, counters, memory, work } = context
  const run = runs.find(runId)
  checkCovered(token?.scope ?? null, run.row.workflow)
  // This check comes before that of the run's status, because the signal's first copy may be what ended the run.
  if (id !== undefined && run.mailbox?.has(name, id)) return { status: 'counted', count: 0 }
  checkSignalName(run, name)
  if (!run.isLive) throw new PetrelError('CLOSED', `the run ${quote(runId)} has already ended as ${run.row.status}`)
  work.spendOnSteps(body.length)
  readValue(body, "signal's body")
  const row: SignalRow = { run: run.row.number, order: 0, name, id: id ?? null, body, token: token?.name ?? null }
  // A paused run keeps the signal until it is resumed.
  const job =
    !run.isPaused && run.jobs.find(({ row, taskPlan }) => row.state === 'listening' && taskPlan.task.waitFor === name)
  if (job) {
    checkGrowth(run, body.length)
    // A task that waits once needs its signal in order to finish. A repeated task could collect ids without end.
    if (job.taskPlan.repeat) memory.checkGrowth(SIGNAL_SIZING.bytesOf(row))
    else memory.checkValues([body, id])
  } else {
    checkRoomToKeep(run, body)
    memory.checkNewWork(SIGNAL_SIZING.bytesOf(row))
  }
  row.order = counters.next('arrival')
  runs.signals.add(run, row)
  if (job) deliver(context, job)
  return { status: 'counted', count: 1 }
}

/** Begins a task's wait for its signal. If the run has kept a signal of that name, the wait ends at once. */
export function listen(context: TaskContext, job: Job): void {
  const { runs, jobs, historyWriter } = context
  const { run, taskPlan } = job
  const { attempts: attempt } = runs.change(run, taskPlan, { attempts: run.taskOf(taskPlan).attempts + 1 })
  const due = timeoutDueOf(taskPlan, historyWriter.now)
  jobs.change(job, { state: 'listening', attempt, due })
  runs.recordEvent(run, taskPlan, { type: 'started', attempt })
  deliver(context, job)
}

/** Makes the oldest kept signal of the job's name, if there is one, the output of the job's task. */
export function deliver({ runs, revocation, interpreter, work }: TaskContext, job: Job): void {
  const { run, taskPlan } = job
  const signal = run.mailbox?.oldest(taskPlan.task.waitFor ?? '')
  if (signal?.body == null) return
  const { body, token } = signal
  work.spend()
  try {
    checkGrowth(run, body.length)
  } catch (error) {
    // The signal stays kept. The run's size is at fault, which an alternate would hide.
    return interpreter.abandon(job, toFailure(error), { isFinal: true, allowsAlternate: false })
  }
  runs.signals.consume(run, signal)
  interpreter.recordResult(run, taskPlan, body, [], job)
  revocation.finish(job)
  interpreter.complete(run, taskPlan, { attempt: job.row.attempt, token: token ?? undefined })
}

function checkSignalName({ taskPlans, row }: Run, name: string): void {
  const names = new Set(taskPlans.flatMap(({ task }) => task.waitFor ?? []))
  if (names.has(name)) return
  const problem =
    names.size === 0
      ? `no task of the workflow ${quote(row.workflow)} has waitFor, so its runs take no signals`
      : `no task of the run ${quote(row.id)} waits for it: ${unknownNameCheaply('signal', name, names)}`
  throw new PetrelError('INVALID', problem)
}

function checkRoomToKeep({ mailbox, row }: Run, body: string): void {
  const isTooMany = (mailbox?.kept.size ?? 0) >= LIMITS.keptSignals
  if (!isTooMany && (mailbox?.keptLength ?? 0) + body.length <= LIMITS.keptSignalBytes) return
  const most = isTooMany ? `${LIMITS.keptSignals} signals` : `${LIMITS.keptSignalBytes} bytes of signals`
  throw new PetrelError(
    'LIMIT',
    `the run ${quote(row.id)} can keep at most ${most} that no task has consumed yet; send this one again later`,
  )
}
