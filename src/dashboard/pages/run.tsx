import type { Client, RunView } from 'petrel'
import { brief, timeOf } from '../format.js'
import { type Figure, Graph, type Link } from '../graph/graph.js'
import { useLive } from '../live.js'
import { State, toneOf } from '../parts/badge.js'
import { Action } from '../parts/forms.js'
import { Incidents } from '../parts/incidents.js'
import { usePerson } from '../parts/person.js'
import { Reading } from '../parts/reading.js'
import { Table } from '../parts/table.js'

function graphOf({ tasks }: RunView): { figures: Figure[]; links: Link[] } {
  const names = Object.keys(tasks)
  const figures = Object.entries(tasks).map(([name, { state, standsInFor }]): Figure => {
    return { name, state: state === 'waiting' && standsInFor !== null ? 'in reserve' : state, tone: toneOf(state) }
  })
  const links = Object.values(tasks).flatMap(({ after, standsInFor }, to): Link[] =>
    standsInFor === null
      ? after.map((earlier) => ({ from: names.indexOf(earlier), to, kind: 'flow' }))
      : [{ from: names.indexOf(standsInFor), to, kind: 'other', label: 'or else' }],
  )
  return { figures, links }
}

async function read(client: Client, id: string) {
  const run = await client.getRun(id)
  return { run, incidents: run.incidents > 0 ? await client.incidents({ runId: id }) : [] }
}

/** Shows one run: the graph of its tasks, its incidents, its values and its history. */
export function RunPage({ id }: { id: string }) {
  const person = usePerson()
  const live = useLive((client) => read(client, id), [id])
  const { value, refresh } = live
  if (!value) {
    return (
      <>
        <h1>{id}</h1>
        <Reading of={live} />
      </>
    )
  }
  const { run, incidents } = value
  const values: [string, unknown][] = [
    ['input', run.input],
    ...Object.entries(run.output).map(([task, output]): [string, unknown] => [`output of ${task}`, output]),
    ...Object.entries(run.data).map(([name, one]): [string, unknown] => [`${name}, version ${one.version}`, one.value]),
  ]
  return (
    <>
      <div class="bar">
        <h1>{id}</h1>
        <span class="faint">
          {run.workflow}, version {run.version}
        </span>
        {live.error === undefined && <State of={run.status} />}
        {run.status === 'running' && (
          <Action
            act={() => run.cancel({ by: person || undefined })}
            question={`Cancel the run ${id}?`}
            onDone={refresh}
          >
            Cancel the run
          </Action>
        )}
      </div>
      <Reading of={live}>
        <section class="card">
          <h2>Tasks</h2>
          <Graph title="Tasks" {...graphOf(run)} />
        </section>
        <Incidents incidents={incidents} onDone={refresh} />
        <Table
          title="Values"
          rows={values}
          none=""
          columns={{ What: ([name]) => name, Value: ([, one]) => <code>{brief(one)}</code> }}
        />
        <Table
          title="History, newest first"
          rows={run.history.toReversed()}
          none=""
          columns={{
            When: ({ at }) => timeOf(at),
            Task: ({ task }) => task ?? <span class="faint">the run</span>,
            Event: ({ type }) => <State of={type} />,
            Attempt: ({ attempt }) => attempt,
            By: ({ by, token }) => [by, token && `(token ${token})`].filter(Boolean).join(' '),
            Cause: ({ cause }) => cause,
          }}
        />
      </Reading>
    </>
  )
}
