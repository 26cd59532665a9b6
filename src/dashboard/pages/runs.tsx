import type { RunStatus } from 'petrel'
import { useState } from 'preact/hooks'
import { timeOf } from '../format.js'
import { useLive } from '../live.js'
import { State } from '../parts/badge.js'
import { fieldsOf, Problem } from '../parts/forms.js'
import { Incidents } from '../parts/incidents.js'
import { PAGE_SIZE, usePager } from '../parts/pager.js'
import { Table } from '../parts/table.js'
import { hrefOf } from '../route.js'

const STATUSES: RunStatus[] = ['running', 'done', 'failed', 'cancelled']

function Filter({
  title,
  choices,
  onChoose,
}: {
  title: string
  choices: string[]
  onChoose: (choice?: string) => void
}) {
  return (
    <select aria-label={title} onChange={(event) => onChoose(event.currentTarget.value || undefined)}>
      <option value="">Any {title.toLowerCase()}</option>
      {choices.map((choice) => (
        <option key={choice} value={choice}>
          {choice}
        </option>
      ))}
    </select>
  )
}

export function RunsPage() {
  const [filter, setFilter] = useState<{ workflow?: string; status?: RunStatus }>({})
  const pager = usePager<number>()
  const before = pager.cursor
  const { value, error, refresh } = useLive(
    (client) =>
      Promise.all([
        client.listRuns({ ...filter, before, limit: PAGE_SIZE + 1 }),
        client.incidents({ limit: PAGE_SIZE }),
        client.listWorkflows(),
        client.backlog(),
      ]),
    [filter, before],
  )
  const [runs, incidents, workflows, backlog] = value ?? [[], [], [], []]
  const choose = (changes: typeof filter): void => {
    setFilter({ ...filter, ...changes })
    pager.reset()
  }
  return (
    <>
      <div class="bar">
        <h1>Runs</h1>
        <form class="row" onSubmit={(event) => (location.hash = hrefOf('runs', fieldsOf(event).get('id')))}>
          <input name="id" aria-label="A run's id" placeholder="A run's id" required />
          <button>Open</button>
        </form>
      </div>
      <Problem error={error} />
      <Incidents incidents={incidents} onDone={refresh} />
      <Table
        title="Latest runs"
        rows={runs.slice(0, PAGE_SIZE)}
        keyOf={({ number }) => number}
        none="There are none."
        columns={{
          Run: ({ id }) => <a href={hrefOf('runs', id)}>{id}</a>,
          Workflow: ({ workflow }) => workflow,
          Version: ({ version }) => version,
          Status: ({ status, incidents: open }) => <State of={open > 0 ? 'incident' : status} />,
          Started: ({ startedAt }) => timeOf(startedAt),
          Ended: ({ endedAt }) => endedAt !== null && timeOf(endedAt),
        }}
      >
        <Filter
          title="Workflow"
          choices={workflows.map(({ name }) => name)}
          onChoose={(workflow) => choose({ workflow })}
        />
        <Filter title="Status" choices={STATUSES} onChoose={(status) => choose({ status: status as RunStatus })} />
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
    </>
  )
}
