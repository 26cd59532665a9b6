import type { Client, RunView } from 'petrel'
import { useRef } from 'preact/hooks'
import { counted, timeOf } from '../format.js'
import { type Figure, Graph, type Link } from '../graph/graph.js'
import { useLive } from '../live.js'
import { State, toneOf } from '../parts/badge.js'
import { Facts } from '../parts/facts.js'
import { PAGE_SIZE, usePageOf, usePager } from '../parts/pager.js'
import { Reading } from '../parts/reading.js'
import { Table } from '../parts/table.js'
import { LongText, Value } from '../parts/value.js'
import { hrefOf } from '../route.js'
import { RunActions } from '../runs/actions.js'
import { Incidents } from '../runs/incidents.js'
import { Origin, RunState, taskLabelOf } from '../runs/summary.js'
import { Tasks } from '../runs/tasks.js'

type WorkflowView = Awaited<ReturnType<Client['getWorkflow']>>

const PHASES: Record<NonNullable<RunView['phase']>, string> = {
  paused: 'The run is paused. No new attempt begins until it is resumed.',
  acquiring: 'The run waits for what its workflow uses.',
  undoing: 'The run has been stopped. It ends when its tasks have stopped and have been undone.',
}

function graphOf({ tasks }: RunView): { figures: Figure[]; links: Link[] } {
  const names = Object.keys(tasks)
  const figures = Object.entries(tasks).map(([name, { state, standsInFor, undoes, items }]): Figure => {
    const isInReserve = state === 'waiting' && (standsInFor !== null || undoes !== undefined)
    const progress = items && state === 'running' ? `${counted(items.done)} of ${counted(items.total)}` : state
    return { name, state: isInReserve ? 'in reserve' : progress, tone: items?.incidents ? 'bad' : toneOf(state) }
  })
  const links = Object.values(tasks).flatMap(({ after, standsInFor, undoes }, to): Link[] => {
    if (standsInFor !== null) return [{ from: names.indexOf(standsInFor), to, kind: 'other', label: 'or else' }]
    if (undoes !== undefined) return [{ from: names.indexOf(undoes), to, kind: 'other', label: 'undo' }]
    return after.map((earlier) => ({ from: names.indexOf(earlier), to, kind: 'flow' }))
  })
  return { figures, links }
}

function RunFacts({ run }: { run: RunView }) {
  const { workflow, version, startedAt, endedAt, parent, schedule, cause, grant, signals } = run
  const facts = {
    Workflow: `${workflow}, version ${version}`,
    Started: timeOf(startedAt),
    'Started by': (parent ?? schedule) && <Origin run={run} />,
    Ended: endedAt !== null && timeOf(endedAt),
    Cause: cause && <LongText text={cause} />,
    [grant?.state === 'held' ? 'Holds' : 'Needs']:
      grant?.sessions.length &&
      grant.sessions.map((session) => (
        <div>
          <a href={hrefOf('cluster', session)}>{session}</a>
        </div>
      )),
    'Kept signals': Object.entries(signals ?? {})
      .map(([name, count]) => `${name} (${counted(count)})`)
      .join(', '),
  }
  return <Facts of={facts} />
}

function Values({ run }: { run: RunView }) {
  const { rows, buttons } = usePageOf<[string, unknown]>('values', [
    ['input', run.input],
    ...Object.entries(run.output).map(([task, output]): [string, unknown] => [`output of ${task}`, output]),
    ...Object.entries(run.data).map(([name, one]): [string, unknown] => [`${name}, version ${one.version}`, one.value]),
  ])
  return (
    <Table
      title="Values"
      rows={rows}
      keyOf={([name]) => name}
      none=""
      columns={{ What: ([name]) => name, Value: ([, one]) => <Value of={one} /> }}
    >
      {buttons}
    </Table>
  )
}

function History({ run }: { run: RunView }) {
  const { rows, buttons } = usePageOf('history', [...run.history.entries()].reverse())
  return (
    <Table
      title="History, newest first"
      rows={rows}
      keyOf={([position]) => position}
      none=""
      columns={{
        When: ([, { at }]) => timeOf(at),
        Task: ([, { task, index }]) => (task ? taskLabelOf(task, index) : <span class="faint">the run</span>),
        Event: ([, { type, to }]) => (
          <>
            <State of={type} /> {to !== undefined && `to ${to}`}
          </>
        ),
        Attempt: ([, { attempt }]) => attempt,
        By: ([, { by, token }]) => [by, token && `(token ${token})`].filter(Boolean).join(' '),
        Cause: ([, { cause }]) => cause && <LongText text={cause} />,
      }}
    >
      {buttons}
    </Table>
  )
}

/** Shows one run: its incidents, its tasks with what each waits for, its values and its history. */
export function RunPage({ id }: { id: string }) {
  const pager = usePager('incidents', Number)
  const after = pager.cursor
  // A version of a workflow does not change while a run follows it, so its definition is read once.
  const followed = useRef<{ number: number; workflow: WorkflowView }>(undefined)
  async function read(client: Client) {
    const run = await client.getRun(id)
    const { number, version } = run
    if (followed.current?.number !== number || followed.current.workflow.version !== version)
      followed.current = { number, workflow: await client.getWorkflow(run.workflow, version) }
    const { definition } = followed.current.workflow
    const incidents = run.incidents > 0 ? await client.incidents({ runId: id, after, limit: PAGE_SIZE + 1 }) : []
    return { run, definition, incidents }
  }
  const live = useLive(read, [id, after])
  const { value, refresh } = live
  if (!value) {
    return (
      <>
        <h1>{id}</h1>
        <Reading of={live} />
      </>
    )
  }
  const { run, definition, incidents } = value
  return (
    <>
      <div class="bar">
        <div class="row">
          <h1>{id}</h1>
          {live.error === undefined && <RunState run={run} />}
        </div>
        <RunActions run={run} onDone={refresh} />
      </div>
      <Reading of={live}>
        {run.phase !== null && <p class="note waiting">{PHASES[run.phase]}</p>}
        {run.notUndone && (
          <p class="problem">These tasks were not undone, so their effects remain: {run.notUndone.join(', ')}.</p>
        )}
        <RunFacts run={run} />
        <Incidents incidents={incidents} pager={pager} onDone={refresh} />
        <section class="card">
          <h2>Graph</h2>
          <Graph title="Tasks" {...graphOf(run)} />
        </section>
        <Tasks run={run} definition={definition} onDone={refresh} />
        <Values run={run} />
        <History run={run} />
      </Reading>
    </>
  )
}
