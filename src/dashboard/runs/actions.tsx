// The buttons with which an operator acts on a run and on its tasks.
import type { Migration, Run, RunView } from 'petrel'
import { useClient, useLive } from '../live.js'
import { Ask, type Question } from '../parts/question.js'

/** The workflow's latest version is read less often than the run, because the answer holds the whole definition. */
const LATEST_EVERY_MS = 5000

const cancelling = (run: Run): Question => ({
  title: `Cancel the run ${run.id}?`,
  explanation: 'Its tasks and child runs are stopped, and the done tasks that have an undo task are undone.',
  asks: 'who and why',
  verb: 'Cancel the run',
  act: ({ by, cause }) => run.cancel({ by, cause }).then(() => `The run ${run.id} was cancelled.`),
})

const pausing = (run: Run): Question => ({
  title: `Pause the run ${run.id}?`,
  explanation: 'No new attempt begins until you resume it. Running attempts, timers and child runs go on.',
  asks: 'who and why',
  verb: 'Pause',
  act: ({ by, cause }) => run.pause({ by, cause }).then(() => `The run ${run.id} was paused.`),
})

const resuming = (run: Run): Question => ({
  title: `Resume the run ${run.id}?`,
  explanation: 'The timers that have fallen due, and the signals that have come, take effect at once.',
  asks: 'who',
  verb: 'Resume',
  act: ({ by }) => run.resume({ by }).then(() => `The run ${run.id} was resumed.`),
})

const restarting = (run: Run): Question => ({
  title: `Restart the run ${run.id}?`,
  explanation: 'Done tasks keep their outputs. The tasks that failed, were stopped or were undone run again.',
  asks: 'who',
  verb: 'Restart',
  act: ({ by }) => run.restart({ by }).then(() => `The run ${run.id} was restarted.`),
})

function DryRun({ migration: { added, removed, changed, refusals } }: { migration: Migration }) {
  return (
    <>
      <p>A dry run has found this. Nothing has changed yet.</p>
      <dl class="facts">
        {Object.entries({ 'New tasks': added, 'Removed tasks': removed, 'Changed tasks': changed }).map(
          ([heading, tasks]) => (
            <>
              <dt>{heading}</dt>
              <dd>{tasks.join(', ') || 'none'}</dd>
            </>
          ),
        )}
      </dl>
      {refusals.map((refusal) => (
        <p class="problem">The run cannot be migrated now: {refusal}</p>
      ))}
    </>
  )
}

async function migrating(run: Run): Promise<Question> {
  const migration = await run.migrate({ dryRun: true })
  const { from, to, refusals } = migration
  // The version is named, because a newer one may be deployed while the user reads the dry run.
  const act: Question['act'] = ({ by }) =>
    run.migrate({ version: to, by }).then(() => `The run ${run.id} now follows version ${to}.`)
  return {
    title: `Migrate the run ${run.id} from version ${from} to version ${to}?`,
    explanation: <DryRun migration={migration} />,
    asks: 'who',
    verb: 'Migrate',
    act: refusals.length === 0 ? act : undefined,
  }
}

interface RunActionsProps {
  run: Run & RunView
  onDone: () => void
}

/** Shows the buttons that apply to the run as it stands. */
export function RunActions({ run, onDone }: RunActionsProps) {
  const { workflow, status, phase, parent, version } = run
  const latest = useLive((client) => client.getWorkflow(workflow), [workflow], { everyMs: LATEST_EVERY_MS })
  const latestVersion = latest.value?.version ?? version
  const isGoing = status === 'running' && phase !== 'undoing'
  const buttons: [label: string, applies: boolean, question: (run: Run) => Question | Promise<Question>][] = [
    ['Pause', isGoing && phase !== 'paused', pausing],
    ['Resume', phase === 'paused', resuming],
    ['Migrate', isGoing && latestVersion > version, migrating],
    ['Restart', status === 'failed' && !parent, restarting],
    ['Cancel the run', isGoing, cancelling],
  ]
  return (
    <div class="row">
      {buttons.map(
        ([label, applies, question]) =>
          applies && (
            <Ask key={label} question={() => question(run)} onDone={onDone}>
              {label}
            </Ask>
          ),
      )}
    </div>
  )
}

export function SendSignal({ runId, name, onDone }: { runId: string; name: string; onDone: () => void }) {
  const client = useClient()
  const question = (): Question => ({
    title: `Send the signal ${name} to the run ${runId}?`,
    explanation: 'The body becomes the output of the task that waits for it. An early signal is kept until then.',
    json: 'Body',
    verb: 'Send',
    async act({ json, id }) {
      const { duplicate } = await client.signalRun(runId, name, json, { id })
      return duplicate ? `Your earlier try had already sent the signal ${name}.` : `The signal ${name} was sent.`
    },
  })
  return (
    <Ask question={question} onDone={onDone}>
      Send the signal
    </Ask>
  )
}

export function Reassign({ runId, task, onDone }: { runId: string; task: string; onDone?: () => void }) {
  const client = useClient()
  const question = (): Question => ({
    title: `Reassign ${task} of the run ${runId}?`,
    explanation: "The person gets the claim, whoever has it now. This needs an admin's token.",
    form: { 'To whom': 'string' },
    asks: 'who',
    verb: 'Reassign',
    async act({ by, fields }) {
      const person = String(fields['To whom']).trim()
      await client.reassign(runId, task, person, { by })
      return `The task ${task} was reassigned to ${person}.`
    },
  })
  return (
    <Ask question={question} onDone={onDone}>
      Reassign
    </Ask>
  )
}
