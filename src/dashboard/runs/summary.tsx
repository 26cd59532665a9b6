// Shows where a run stands and where it came from, in the same way in lists and on the run's own page.
import type { RunSummary } from 'petrel'
import { State } from '../parts/badge.js'
import { hrefOf } from '../route.js'

export const RunLink = ({ id }: { id: string }) => <a href={hrefOf('runs', id)}>{id}</a>

/** Names a task, or one item of a task with `forEach`. */
export const taskLabelOf = (task: string, index: number | undefined): string =>
  index === undefined ? task : `${task}[${index}]`

export const RunState = ({ run: { status, phase, incidents } }: { run: RunSummary }) => (
  <span>
    {(phase !== null || incidents === 0) && <State of={phase ?? status} />} {incidents > 0 && <State of="incident" />}
  </span>
)

/** Links to the run or the schedule that started a run. */
export function Origin({ run: { parent, schedule } }: { run: RunSummary }) {
  if (parent) {
    return (
      <span class="wraps">
        {taskLabelOf(parent.task, parent.index)} of <RunLink id={parent.runId} />
      </span>
    )
  }
  return schedule ? (
    <span class="wraps">
      the schedule <a href={hrefOf('schedules', schedule.name)}>{schedule.name}</a>
      {schedule.tick === null && ', triggered by hand'}
    </span>
  ) : null
}
