import type { Run, RunView } from 'petrel'
import type { Workflow } from '../../api/workflow.js'
import { useLive } from '../live.js'
import { State } from '../parts/badge.js'
import { PAGE_SIZE, usePageOf, usePager } from '../parts/pager.js'
import { Reading } from '../parts/reading.js'
import { Table } from '../parts/table.js'
import { LongText, Value } from '../parts/value.js'
import { useParam } from '../route.js'
import { Reassign, SendSignal } from './actions.js'
import { RunLink } from './summary.js'
import { detailsOf, type TaskFacts } from './task-details.js'

const ENDED = ['done', 'skipped', 'failed', 'stopped', 'undone', 'replaced']

/** Lists the items of a task with `forEach`. */
function TaskItems({ run, task }: { run: Run; task: string }) {
  const [only, setOnly] = useParam('only')
  const open = only === 'open'
  const pager = usePager('items', Number)
  const after = pager.cursor
  const live = useLive(() => run.items(task, { open, after, limit: PAGE_SIZE + 1 }), [open, after])
  const { value = [] } = live
  function filter(isOpenOnly: boolean): void {
    setOnly(isOpenOnly ? 'open' : undefined)
    pager.reset()
  }
  return (
    <Reading of={live}>
      <Table
        title={`Items of ${task}`}
        rows={value.slice(0, PAGE_SIZE)}
        keyOf={({ index }) => index}
        none="There are none."
        columns={{
          Index: ({ index }) => `${index}`,
          State: ({ state }) => <State of={state} />,
          Element: ({ item }) => item !== undefined && <Value of={item} />,
          Attempts: ({ attempts }) => attempts,
          'Done by': ({ child, by }) => (child === undefined ? by : <RunLink id={child} />),
          Result: ({ output, cause }) =>
            output === undefined ? cause && <LongText text={cause} /> : <Value of={output} />,
        }}
      >
        <label class="row">
          <input type="checkbox" checked={open} onChange={(event) => filter(event.currentTarget.checked)} /> Only open
          items
        </label>
        {pager.buttons(value, ({ index }) => index)}
      </Table>
    </Reading>
  )
}

interface TasksProps {
  run: Run & RunView
  definition: Workflow
  onDone: () => void
}

/** Lists a run's tasks with what each waits for, and the items of the task that the user has chosen. */
export function Tasks({ run, definition, onDone }: TasksProps) {
  const [chosen, setChosen] = useParam('task')
  const itemPager = usePager('items', Number)
  function choose(task: string | undefined): void {
    setChosen(task)
    itemPager.reset()
  }
  const { rows, buttons } = usePageOf(
    'tasks',
    Object.entries(run.tasks).map(([name, view]): TaskFacts => {
      return { run, name, view, task: definition.tasks[name] ?? {} }
    }),
  )
  function actionOf({ name, view: { state, signal, items } }: TaskFacts) {
    if (signal && !ENDED.includes(state)) return <SendSignal runId={run.id} name={signal.name} onDone={onDone} />
    if (state === 'offered' || state === 'claimed') return <Reassign runId={run.id} task={name} onDone={onDone} />
    const isShown = chosen === name
    return (
      items && (
        <button aria-expanded={isShown} onClick={() => choose(isShown ? undefined : name)}>
          {isShown ? 'Hide the items' : 'Show the items'}
        </button>
      )
    )
  }
  return (
    <>
      <Table
        title="Tasks"
        rows={rows}
        keyOf={({ name }) => name}
        none=""
        columns={{
          Task: ({ name }) => name,
          State: ({ view }) => <State of={view.state} />,
          Attempts: ({ view }) => view.attempts > 0 && view.attempts,
          Details: detailsOf,
          Action: actionOf,
        }}
      >
        {buttons}
      </Table>
      {chosen !== undefined && run.tasks[chosen]?.items && <TaskItems key={chosen} run={run} task={chosen} />}
    </>
  )
}
