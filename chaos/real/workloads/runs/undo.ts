// Runs take three steps, and are cancelled on the way or fail at the end. Every step that may have had an effect must
// be undone, in reverse order, before the run ends.
import { setTimeout as sleep } from 'node:timers/promises'
import { assertDefined } from '../../../../src/base/assert.js'
import { type ErrorCode, NonRetryableError, PetrelError, type Run } from '../../../../src/client/index.js'
import type { Fields } from '../../../history/operation.js'
import type { StepContext } from '../workload.js'
import { demand, type RunRecord } from './run-record.js'
import { runWorkload } from './run-workload.js'
import { attempt, type Handlers, retry } from './serving.js'

const STEPS = ['reserve', 'charge', 'ship']
const CANCELLED_SHARE = 0.4
const MAX_DELAY_MS = 300

const undoOf = (step: string): string => `undo_${step}`

/** Waits for a call that the run's own progress may overtake, in which case the call is refused with `code`. */
async function unlessOvertaken(call: Promise<void>, code: ErrorCode): Promise<Fields> {
  try {
    await call
    return {}
  } catch (error) {
    if (error instanceof PetrelError && error.code === code) return { overtaken: true }
    throw error
  }
}

/** Cancels the run, or fails it at its incident. A step whose outcome is unknown is undone. */
async function stop({ client, caller, random }: StepContext, run: Run): Promise<void> {
  const cancels = random() < CANCELLED_SHARE
  await sleep(random() * MAX_DELAY_MS)
  if (cancels) await caller.call(run.id, 'cancel', {}, () => unlessOvertaken(run.cancel(), 'CLOSED'))
  await caller.call(run.id, 'resolve', {}, async () => {
    const [incident] = await client.incidents({ runId: run.id })
    if (!incident) return {}
    const { kind } = incident
    return { kind, ...(await unlessOvertaken(kind === 'outcome' ? incident.retry() : incident.fail(), 'NOT_FOUND')) }
  })
}

const undoStep: Handlers[string] = (context, task) => {
  const { outcome, output } = assertDefined(task.undoes, 'what an undo task undoes')
  return attempt(context, task, { outcome, ...(outcome === 'done' && { undoes: String(output) }) })
}

function checkStep(run: RunRecord, step: string, at: number): void {
  const [attempts, undoings] = [run.attempts(step), run.attempts(undoOf(step))]
  for (const undoing of undoings.filter(({ input }) => input.outcome === 'done')) {
    const done = attempts.find(({ output }) => output.value === undoing.input.undoes)
    demand(done, undoing, `${step} was undone with a result that it never gave`)
    run.demandOrder(done, [undoing])
  }
  // No step's handler throws, so a step that began is done, or its outcome is unknown. Either way it must be undone.
  const [first] = [...attempts, ...undoings]
  if (!first) return
  demand(undoOf(step) in run.output, first, `${step} was not undone`)
  const earlierUndoings = STEPS.slice(0, at).flatMap((earlier) => run.attempts(undoOf(earlier)))
  run.demandOrder(run.accepted(undoOf(step)), earlierUndoings)
}

export const undo = runWorkload({
  workflows: [
    {
      workflow: 'undo',
      tasks: {
        ...Object.fromEntries(STEPS.map((step, at) => [step, { retry, after: STEPS[at - 1], undo: undoOf(step) }])),
        ...Object.fromEntries(STEPS.map((step) => [undoOf(step), { retry }])),
        refuse: { retry, after: STEPS },
      },
    },
  ],
  handlers: {
    ...Object.fromEntries(STEPS.map((step) => [step, attempt])),
    ...Object.fromEntries(STEPS.map((step) => [undoOf(step), undoStep])),
    refuse: () => Promise.reject(new NonRetryableError('this task fails on purpose')),
  },
  advance: stop,
  endsAs: ['cancelled', 'failed'],
  checkRun: (run) => STEPS.forEach((step, at) => checkStep(run, step, at)),
})
