import type { Client, Incident } from 'petrel'
import { timeOf } from '../format.js'
import { useClient } from '../live.js'
import { PAGE_SIZE, type usePager } from '../parts/pager.js'
import { Ask, type Question } from '../parts/question.js'
import { Table } from '../parts/table.js'
import { LongText } from '../parts/value.js'
import { RunLink, taskLabelOf } from './summary.js'

type Resolution = 'retry' | 'skip' | 'complete' | 'fail'

/** What each kind of incident means, and the label and explanation of each way to resolve it apart from failing. */
const KINDS: Record<Incident['kind'], { meaning: string; ways: [Resolution, string, string][] }> = {
  attempts: {
    meaning: 'The task failed',
    ways: [
      ['retry', 'Retry', 'The task runs again, with a full set of attempts.'],
      ['complete', 'Complete', 'The task does not run again. What you give here becomes its output.'],
    ],
  },
  condition: {
    meaning: 'Its condition could not be evaluated',
    ways: [
      ['retry', 'Run', 'The task runs as if its condition were true.'],
      ['skip', 'Skip', 'The task is skipped as if its condition were false.'],
      ['complete', 'Complete', 'The task does not run. What you give here becomes its output.'],
    ],
  },
  until: {
    meaning: 'Its until could not be evaluated',
    ways: [
      ['retry', 'Retry', 'The task is repeated again.'],
      ['complete', 'Complete', 'The repetition ends. What you give here becomes the output of the task.'],
    ],
  },
  outcome: {
    meaning: 'It is not known whether there is anything to undo',
    ways: [
      ['retry', 'Run', 'The undo task runs. Its handler is told that the outcome is unknown.'],
      ['skip', 'Skip', 'Choose this if the task had no effect, so that there is nothing to undo.'],
      ['complete', 'Complete', 'Choose this if you have undone the task by hand.'],
    ],
  },
  uses: {
    meaning: 'The run lacks what its workflow uses',
    ways: [['retry', 'Retry', 'The run asks again for what its workflow uses.']],
  },
}

const OUTCOMES = { retry: 'was retried', skip: 'was skipped', complete: 'was completed', fail: 'was given up' }

const subjectOf = ({ task, index, runId }: Incident): string =>
  task === null ? `the run ${runId}` : `${taskLabelOf(task, index)} of the run ${runId}`

async function formOf(client: Client, { runId, task }: Incident): Promise<Question['form']> {
  const { workflow, version } = await client.getRun(runId)
  const { definition } = await client.getWorkflow(workflow, version)
  return task === null ? undefined : definition.tasks[task]?.form
}

async function questionOf(client: Client, incident: Incident, way: [Resolution, string, string]): Promise<Question> {
  const [as, verb, explanation] = way
  const form = as === 'complete' ? await formOf(client, incident) : undefined
  return {
    title: `${verb} ${subjectOf(incident)}?`,
    explanation,
    form,
    json: as === 'complete' && !form ? 'Output' : undefined,
    asks: 'who and why',
    verb,
    async act({ by, cause, fields, json }) {
      await (as === 'complete' ? incident.complete(form ? fields : json, { by, cause }) : incident[as]({ by, cause }))
      return `Done: ${subjectOf(incident)} ${OUTCOMES[as]}.`
    },
  }
}

/** Failing an incident ends its run. In a run that is being undone, it only gives up a part of the undoing. */
async function failingOf(client: Client, incident: Incident): Promise<Question> {
  const { runId, task } = incident
  if ((await client.getRun(runId)).phase === 'undoing') {
    const effect =
      task === null
        ? 'The tasks that have yet to be undone keep their effects.'
        : 'The task that it undoes keeps its effect. The earlier tasks are still undone.'
    return questionOf(client, incident, ['fail', 'Give up', `${effect} The run will list what was not undone.`])
  }
  return {
    title: `End the run ${runId} as failed?`,
    explanation: 'Its other tasks are stopped, and the done tasks that have an undo task are undone.',
    asks: 'who and why',
    verb: 'Fail the run',
    act: ({ by, cause }) => incident.fail({ by, cause }).then(() => `The run ${runId} was stopped as failed.`),
  }
}

interface IncidentsProps {
  /** One page of incidents, and then the first of the next page. */
  incidents: Incident[]
  pager: ReturnType<typeof usePager<number>>
  showsRun?: boolean
  onDone: () => void
}

/** Shows open incidents, with the ways to resolve each. */
export function Incidents({ incidents, pager, showsRun, onDone }: IncidentsProps) {
  const client = useClient()
  if (incidents.length === 0 && pager.cursor === undefined) return null
  return (
    <Table
      title="Incidents"
      rows={incidents.slice(0, PAGE_SIZE)}
      keyOf={({ id }) => id}
      none="This page has no incidents."
      columns={{
        ...(showsRun && { Run: ({ runId }: Incident) => <RunLink id={runId} /> }),
        Task: ({ task, index }) => (task === null ? <span class="faint">the run</span> : taskLabelOf(task, index)),
        Since: ({ at }) => timeOf(at),
        Cause: ({ kind, cause }) => (
          <>
            <div class="faint">{KINDS[kind].meaning}:</div>
            <LongText text={cause} />
          </>
        ),
        Resolve: (incident) => (
          <div class="row buttons">
            {KINDS[incident.kind].ways.map((way) => (
              <Ask question={() => questionOf(client, incident, way)} onDone={onDone}>
                {way[1]}
              </Ask>
            ))}
            <Ask question={() => failingOf(client, incident)} onDone={onDone}>
              Fail
            </Ask>
          </div>
        ),
      }}
    >
      {pager.buttons(incidents, ({ id }) => id)}
    </Table>
  )
}
