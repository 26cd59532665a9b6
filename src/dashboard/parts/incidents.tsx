import type { Incident } from 'petrel'
import { timeOf } from '../format.js'
import { hrefOf } from '../route.js'
import { Action, fieldsOf, parseJson, Problem, useAction } from './forms.js'
import { savedPerson } from './person.js'
import { Table } from './table.js'

function Resolution({ incident, onDone }: { incident: Incident; onDone: () => void }) {
  const { error, run } = useAction(onDone)
  const signed = () => ({ by: savedPerson() || undefined })
  // Rows move as incidents come and go, so each question names its own.
  const subject = `${incident.task} of the run ${incident.runId}`
  const complete = (event: Event): void => {
    const text = fieldsOf(event).get('output') || 'null'
    if (confirm(`Complete ${subject} with the output ${text}?`))
      run(() => incident.complete(parseJson(text, 'The output'), signed()))
  }
  return (
    <form class="row" onSubmit={complete}>
      <Action act={() => incident.retry(signed())} question={`Retry ${subject}?`} onDone={onDone}>
        Retry
      </Action>
      <input name="output" aria-label="Output, as JSON" placeholder="output, as JSON" size={14} />
      <button>Complete</button>
      <Action act={() => incident.fail(signed())} question={`End the run ${incident.runId} as failed?`} onDone={onDone}>
        Fail the run
      </Action>
      <Problem error={error} />
    </form>
  )
}

export const Incidents = ({ incidents, onDone }: { incidents: Incident[]; onDone: () => void }) =>
  incidents.length === 0 ? null : (
    <Table
      title="Incidents"
      rows={incidents}
      keyOf={({ id }) => id}
      none=""
      columns={{
        Run: ({ runId }) => <a href={hrefOf('runs', runId)}>{runId}</a>,
        Task: ({ task }) => task,
        Since: ({ at }) => timeOf(at),
        Cause: ({ cause }) => cause,
        Resolve: (incident) => <Resolution incident={incident} onDone={onDone} />,
      }}
    />
  )
