import type { ScheduleSummary } from 'petrel'
import { describePeriod } from '../../base/duration.js'
import { counted, timeOf, zonedTimeOf } from '../format.js'
import { useClient, useLive } from '../live.js'
import { Badge, State } from '../parts/badge.js'
import { Facts } from '../parts/facts.js'
import { PAGE_SIZE, usePager } from '../parts/pager.js'
import { type Answer, Ask, type Question } from '../parts/question.js'
import { Reading } from '../parts/reading.js'
import { Table } from '../parts/table.js'
import { LongText, Value } from '../parts/value.js'
import { hrefOf } from '../route.js'
import { RunLink } from '../runs/summary.js'

const OVERLAPS: Record<ScheduleSummary['overlap'], string> = {
  skip: 'A tick is skipped while the previous run is running.',
  wait: 'A tick waits until the previous run has ended.',
  allow: 'A tick starts its run even while the previous run is running.',
}

const timingOf = ({ every, cron, timezone }: ScheduleSummary) =>
  every === null ? (
    <>
      <code>{cron}</code> in {timezone ?? 'UTC'}
    </>
  ) : (
    `every ${describePeriod(every)}`
  )

const stateOf = ({ state }: ScheduleSummary) =>
  state === 'waiting' ? <Badge tone="waiting">waits for its last run</Badge> : <State of={state} />

const nextTickOf = ({ nextTick }: ScheduleSummary) => nextTick !== null && zonedTimeOf(nextTick)

function lastRunOf({ lastRun }: ScheduleSummary) {
  if (!lastRun) return undefined
  const { id, tick, status } = lastRun
  const label = tick === null ? 'triggered by hand' : timeOf(tick)
  return (
    <span>
      {status === null ? label : <a href={hrefOf('runs', id)}>{label}</a>} <State of={status ?? 'removed'} />
    </span>
  )
}

const missedOf = ({ missed, missedIsExact }: ScheduleSummary): string =>
  `${missedIsExact ? '' : 'at least '}${counted(missed)}`

/** The list shows an error only while it holds the schedule up. The schedule's own page also shows a past one. */
function problemsOf(schedule: ScheduleSummary) {
  const { state, lastError, missed, skipped } = schedule
  if (state === 'failing' && lastError) return <LongText text={lastError.message} />
  const counts = [missed > 0 && `${missedOf(schedule)} missed`, skipped > 0 && `${counted(skipped)} skipped`]
  return counts.filter(Boolean).join(', ')
}

function ScheduleActions({ schedule: { name, state }, onDone }: { schedule: ScheduleSummary; onDone: () => void }) {
  const client = useClient()
  async function trigger(answer: Answer) {
    const { id } = await client.triggerSchedule(name, { id: `${name}@${answer.id}` })
    return (
      <>
        The run <RunLink id={id} /> was started.
      </>
    )
  }
  async function remove() {
    await client.deleteSchedule(name)
    // The deleted schedule's own page has nothing left to show.
    if (location.hash === hrefOf('schedules', name)) location.hash = hrefOf('schedules')
    return `The schedule ${name} was deleted.`
  }
  const pause = () => client.pauseSchedule(name).then(() => `The schedule ${name} was paused.`)
  const resume = () => client.resumeSchedule(name).then(() => `The schedule ${name} was resumed.`)
  const button = (verb: string, explanation: string, act: Question['act']) => (
    <Ask question={() => ({ title: `${verb} the schedule ${name}?`, explanation, verb, act })} onDone={onDone}>
      {verb}
    </Ask>
  )
  return (
    <div class="row buttons">
      {state === 'paused'
        ? button('Resume', 'It continues with its first tick from now on.', resume)
        : button('Pause', 'The ticks that fall in the pause start no runs, not even later.', pause)}
      {button('Trigger', 'A run starts at once. The next tick does not move.', trigger)}
      {button('Delete', 'It starts no more runs. The runs that it has started continue.', remove)}
    </div>
  )
}

/** Lists the schedules with their next ticks and last runs. */
export function SchedulesPage() {
  const pager = usePager('after', String)
  const after = pager.cursor
  const live = useLive((client) => client.listSchedules({ after, limit: PAGE_SIZE + 1 }), [after])
  const { value = [], refresh } = live
  return (
    <>
      <h1>Schedules</h1>
      <Reading of={live}>
        <Table
          title="Schedules by name"
          rows={value.slice(0, PAGE_SIZE)}
          keyOf={({ name }) => name}
          none={'There are none. "petrel schedule create" makes one.'}
          columns={{
            Schedule: (schedule) => (
              <div class="wraps">
                <a href={hrefOf('schedules', schedule.name)}>{schedule.name}</a>
                <div class="faint">
                  starts {schedule.workflow}, {timingOf(schedule)}
                </div>
              </div>
            ),
            State: (schedule) => (
              <>
                {stateOf(schedule)}
                <div>{problemsOf(schedule)}</div>
              </>
            ),
            'Next tick': nextTickOf,
            'Last run': lastRunOf,
            Actions: (schedule) => <ScheduleActions schedule={schedule} onDone={refresh} />,
          }}
        >
          {pager.buttons(value, ({ name }) => name)}
        </Table>
      </Reading>
    </>
  )
}

/** Shows one schedule: its settings, its input, and the ticks that started no run. */
export function SchedulePage({ name }: { name: string }) {
  const live = useLive((client) => client.getSchedule(name), [name])
  const { value: schedule, refresh } = live
  const { lastSkipped, lastMissed, lastError } = schedule ?? {}
  return (
    <>
      <div class="bar">
        <div class="row">
          <h1>{name}</h1>
          {schedule && live.error === undefined && stateOf(schedule)}
        </div>
        {schedule && <ScheduleActions schedule={schedule} onDone={refresh} />}
      </div>
      <Reading of={live}>
        {schedule && (
          <Facts
            of={{
              Workflow: schedule.workflow,
              Input: <Value of={schedule.input} />,
              Timing: timingOf(schedule),
              Overlap: OVERLAPS[schedule.overlap],
              'Late ticks that start': counted(schedule.catchUp),
              'Next tick': nextTickOf(schedule),
              'Last run': lastRunOf(schedule),
              'Started ticks': counted(schedule.started),
              'Skipped ticks':
                lastSkipped != null && `${counted(schedule.skipped)}, the last on ${timeOf(lastSkipped)}`,
              'Missed ticks':
                lastMissed &&
                `${missedOf(schedule)}, the last from ${timeOf(lastMissed.from)} until ${timeOf(lastMissed.until)}`,
              [schedule.state === 'failing' ? 'Error' : 'Past error']: lastError && (
                <>
                  <LongText text={lastError.message} /> <span class="faint">({timeOf(lastError.at)})</span>
                </>
              ),
            }}
          />
        )}
      </Reading>
    </>
  )
}
