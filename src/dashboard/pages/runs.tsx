import type { RunFilter } from 'petrel'
import { useTextDraft } from '../drafts.js'
import { timeOf } from '../format.js'
import { useLive } from '../live.js'
import { fieldsOf } from '../parts/forms.js'
import { PAGE_SIZE, usePager } from '../parts/pager.js'
import { Reading } from '../parts/reading.js'
import { Table } from '../parts/table.js'
import { hrefOf, useParam } from '../route.js'
import { Incidents } from '../runs/incidents.js'
import { Origin, RunState } from '../runs/summary.js'

const STATUSES: RunFilter[] = ['running', 'incident', 'done', 'failed', 'cancelled']

function Filter({
  title,
  choices,
  chosen,
  onChoose,
}: {
  title: string
  choices: string[]
  chosen: string | undefined
  onChoose: (choice?: string) => void
}) {
  return (
    <select
      aria-label={title}
      value={chosen ?? ''}
      onChange={(event) => onChoose(event.currentTarget.value || undefined)}
    >
      <option value="">Any {title.toLowerCase()}</option>
      {/* The filter in force is shown even while the choices cannot be read. */}
      {[...new Set([...choices, ...(chosen === undefined ? [] : [chosen])])].map((choice) => (
        <option key={choice} value={choice}>
          {choice}
        </option>
      ))}
    </select>
  )
}

/** Shows the latest runs, the workflows, and the work that waits for workers. */
export function RunsPage() {
  const [workflow, setWorkflow] = useParam('workflow')
  const [status, setStatus] = useParam('status')
  const filter = { workflow, status: STATUSES.find((known) => known === status) }
  const typedId = useTextDraft('run id')
  const pager = usePager('before', Number)
  const before = pager.cursor
  const incidentPager = usePager('incidents', Number)
  const after = incidentPager.cursor
  const live = useLive(
    (client) =>
      Promise.all([
        client.listRuns({ ...filter, before, limit: PAGE_SIZE + 1 }),
        client.incidents({ after, limit: PAGE_SIZE + 1 }),
        client.listWorkflows(),
        client.backlog(),
      ]),
    [filter.workflow, filter.status, before, after],
  )
  const [runs, incidents, workflows, backlog] = live.value ?? [[], [], [], []]
  const choose =
    (set: (choice?: string) => void) =>
    (choice?: string): void => {
      set(choice)
      pager.reset()
    }
  return (
    <>
      <div class="bar">
        <h1>Runs</h1>
        <form class="row" onSubmit={(event) => (location.hash = hrefOf('runs', fieldsOf(event).get('id')))}>
          <input {...typedId} name="id" aria-label="A run's id" placeholder="A run's id" required />
          <button>Open</button>
        </form>
      </div>
      <Reading of={live}>
        <Incidents incidents={incidents} pager={incidentPager} showsRun onDone={live.refresh} />
        <Table
          title="Latest runs"
          rows={runs.slice(0, PAGE_SIZE)}
          keyOf={({ number }) => number}
          none={(filter.workflow ?? filter.status) ? 'No run matches the filter.' : 'There are none.'}
          columns={{
            Run: ({ id }) => <a href={hrefOf('runs', id)}>{id}</a>,
            Workflow: ({ workflow }) => workflow,
            Version: ({ version }) => version,
            Status: (run) => <RunState run={run} />,
            'Started by': (run) => <Origin run={run} />,
            Started: ({ startedAt }) => timeOf(startedAt),
            Ended: ({ endedAt }) => endedAt !== null && timeOf(endedAt),
          }}
        >
          <Filter
            title="Workflow"
            chosen={filter.workflow}
            choices={workflows.map(({ name }) => name)}
            onChoose={choose(setWorkflow)}
          />
          <Filter title="Status" chosen={filter.status} choices={STATUSES} onChoose={choose(setStatus)} />
          {pager.buttons(runs, ({ number }) => number)}
        </Table>
        <div class="pair">
          <Table
            title="Workflows"
            rows={workflows}
            none={'There are none. "petrel workflow deploy" adds one.'}
            columns={{
              Name: ({ name, retired }) => (retired ? `${name} (retired)` : name),
              Version: ({ version }) => version,
              Running: ({ running }) => running,
              Ended: ({ ended }) => ended,
            }}
          />
          <Table
            title="Work for workers"
            rows={backlog}
            none="No task waits for a worker."
            columns={{
              Task: ({ workflow, task }) => `${task} of ${workflow}`,
              Waiting: ({ waiting }) => waiting,
              Running: ({ running }) => running,
              Workers: ({ workers }) => workers,
            }}
          />
        </div>
      </Reading>
    </>
  )
}
