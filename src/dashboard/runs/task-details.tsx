// Says in words what a task waits for and until when, and how far it has come.
import type { RunView, TaskView } from 'petrel'
import type { ComponentChildren } from 'preact'
import type { Task, Use } from '../../api/workflow.js'
import { counted, timeOf } from '../format.js'
import { Value } from '../parts/value.js'
import { hrefOf } from '../route.js'
import { RunLink } from './summary.js'

export interface TaskFacts {
  run: RunView
  name: string
  view: TaskView
  /** The task as its workflow declares it. */
  task: Task
}

function describeUse(use: Use): string {
  const kind = (['lock', 'semaphore', 'rwLock', 'rate', 'session'] as const).find((key) => use[key] !== undefined)
  const name = kind && use[kind]
  return `the ${kind} ${typeof name === 'object' ? `named by ${name.cel}` : name}`
}

function describeBlocked({ task: { uses = [], reads = [], writes = [], sleep } }: TaskFacts): string {
  if (sleep !== undefined) return 'Its sleep is over, and it waits until the cluster has memory for the next tasks.'
  const objects = [reads, writes].flat().map((name) => `the data object ${name}`)
  return `Waits for ${[...uses.map(describeUse), ...objects].join(', ') || 'its turn'}.`
}

function describeWaiting({ run, view: { after, standsInFor, undoes }, task }: TaskFacts): string {
  if (standsInFor !== null) return `Runs only if ${standsInFor} fails.`
  if (undoes !== undefined)
    return run.phase === 'undoing' ? 'Waits for its turn.' : 'Runs only if the run fails or is cancelled.'
  const unfinished = after.filter((name) => !['done', 'skipped'].includes(run.tasks[name]?.state ?? ''))
  if (unfinished.length > 0) return `Waits for ${unfinished.join(task.join === 'any' ? ' or ' : ', ')}.`
  if (run.phase === 'acquiring') return 'Waits until the run holds what its workflow uses.'
  return run.phase === 'paused' ? 'Waits until the run is resumed.' : 'Is about to begin.'
}

function describeState(facts: TaskFacts): ComponentChildren {
  const { run, name, view, task } = facts
  const { state, by, wakesAt, retryAt, signal, repeat } = view
  const worklist = <a href={hrefOf('worklist', task.user)}>the worklist of {task.user}</a>
  switch (state) {
    case 'waiting':
      return describeWaiting(facts)
    case 'blocked':
      return describeBlocked(facts)
    case 'queued':
      return 'Waits for a worker.'
    case 'running':
      return by !== null && `The worker ${by} has it.`
    case 'recovering':
      return 'Its worker has vanished, and may still return.'
    case 'retrying':
      return retryAt !== undefined && `The next attempt begins on ${timeOf(retryAt)}.`
    case 'offered':
      return <>Waits on {worklist}.</>
    case 'claimed':
      return (
        <>
          Claimed by {by} on {worklist}.
        </>
      )
    case 'sleeping':
      return wakesAt != null && `Sleeps until ${timeOf(wakesAt)}.`
    case 'listening':
      return `Waits for the signal ${signal?.name}${signal?.timeoutAt == null ? '' : ` until ${timeOf(signal.timeoutAt)}`}.`
    case 'repeating':
      return repeat?.nextAt != null && `The next iteration begins on ${timeOf(repeat.nextAt)}.`
    case 'paused':
      return 'Waits until the run is resumed.'
    case 'committing':
      return 'Waits for its worker to confirm the commit.'
    case 'replaced':
      return `Its alternate ${task.alternate} has taken over.`
    case 'incident':
      return 'Waits until its incident is resolved.'
    case 'stopped':
      return view.attempts === 0 && !run.history.some((event) => event.task === name) && 'It was never carried out.'
    default:
      return undefined
  }
}

function Progress({ items: { total, done, open, incidents } }: { items: NonNullable<TaskView['items']> }) {
  return (
    <div>
      {total > 0 && <progress value={done} max={total} aria-label="Items done" />} {counted(done)} of {counted(total)}{' '}
      items done{open > 0 && `, ${counted(open)} open`}
      {incidents > 0 && `, ${counted(incidents)} with an incident`}.
    </div>
  )
}

function Repeat({ repeat, task }: { repeat: NonNullable<TaskView['repeat']>; task: Task }) {
  const { iteration, timeoutAt, previous } = repeat
  return (
    <>
      <div>
        Iteration {counted(iteration)}
        {task.maxRepeats !== undefined && ` of at most ${counted(task.maxRepeats)}`}, until <code>{task.until}</code>.
        {timeoutAt !== null && ` It times out on ${timeOf(timeoutAt)}.`}
      </div>
      {previous !== undefined && (
        <div>
          The previous output was <Value of={previous} />
        </div>
      )}
    </>
  )
}

/** Returns one line for each thing that there is to say about a task. */
export function detailsOf(facts: TaskFacts): ComponentChildren {
  const { run, name, view, task } = facts
  const { undoes, items, repeat, child, rollbacks } = view
  const lines = [
    undoes !== undefined && `Undoes ${undoes}.`,
    describeState(facts),
    items && <Progress items={items} />,
    repeat && <Repeat repeat={repeat} task={task} />,
    child !== undefined && (
      <>
        Its child run of {task.run} is <RunLink id={child} />.
      </>
    ),
    rollbacks > 0 && 'A worker has yet to confirm a rollback.',
    run.notUndone?.includes(name) && 'It was not undone.',
  ]
  return lines.map((line) => line && <div class="wraps">{line}</div>)
}
