// Describes the metrics of the work. They carry users' names, so each scraper gets only those that its token covers.
import { covers, coversSession, type Scope } from '../../api/admin.js'
import type { Histogram } from '../../service/metrics/histogram.js'
import { fixedStartOf } from '../../service/metrics/label-values.js'
import type { WorkCounters } from '../../service/metrics/work-counters.js'
import type { SessionTotals, Survey } from '../../service/metrics/work-survey.js'
import { counter, gauge, histogram, type Metric, type Sample } from './metric-forms.js'

/**
 * Replaces lone surrogates as the encoding of the answer would. Two names that differ only in those then give one
 * series, and not a duplicate that Prometheus would complain about.
 */
const wellFormed = (name: string): string => Buffer.from(name).toString()

export function describeWork(counters: WorkCounters, survey: Survey | undefined, scope: Scope): Metric[] {
  const seesSession = (label: string): boolean => coversSession(scope, fixedStartOf(label))
  const seesWorkflow = (label: string): boolean => covers(scope, fixedStartOf(label))
  const sessions = counters.sessions
    .filter(({ label }) => seesSession(label))
    .map((series) => ({ ...series, labels: { session: wellFormed(series.label) } }))
  const tasks = counters.tasks
    .filter(({ workflow }) => seesWorkflow(workflow))
    .map((series) => ({ ...series, labels: { workflow: wellFormed(series.workflow), task: wellFormed(series.task) } }))
  const totals = [...(survey?.sessions ?? [])].filter(([label]) => seesSession(label))

  const durationsOf = <Key extends string>(all: ({ labels: Sample['labels'] } & Record<Key, Histogram>)[], key: Key) =>
    all.map((series): [Sample['labels'], Histogram] => [series.labels, series[key]])
  const countsOf = (key: 'timeouts' | 'lostGrants'): Sample[] =>
    sessions.map((series) => ({ labels: series.labels, value: series[key] }))
  const totalsOf = (key: keyof SessionTotals): Sample[] =>
    totals.flatMap(([label, { [key]: value }]) =>
      value === undefined ? [] : [{ labels: { session: wellFormed(label) }, value }],
    )
  const byName = (label: 'workflow' | 'group', counts: Map<string, number> | undefined): Sample[] =>
    [...(counts ?? [])]
      .filter(([name]) => (label === 'group' ? seesSession(name) : seesWorkflow(name)))
      .map(([name, value]) => ({ labels: { [label]: wellFormed(name) }, value }))

  return [
    histogram('wait_seconds', 'How long requests waited before they were granted.', durationsOf(sessions, 'waits')),
    histogram('hold_seconds', 'How long grants were held.', durationsOf(sessions, 'holds')),
    counter('wait_timeouts_total', 'Waits that ended with a timeout.', countsOf('timeouts')),
    counter('grants_lost_total', "Grants that ended because their holder's lease ran out.", countsOf('lostGrants')),
    counter('leases_lost_total', 'Leases that ran out without being closed.', counters.lostLeases),
    histogram('task_queued_seconds', 'How long attempts waited for grants and a worker.', durationsOf(tasks, 'queued')),
    histogram('task_running_seconds', 'How long attempts ran on a worker.', durationsOf(tasks, 'running')),
    gauge('session_in_use', 'Permits held, tokens of a rate spent, or else holders.', totalsOf('inUse')),
    gauge('session_capacity', 'The most that can be in use.', totalsOf('capacity')),
    gauge('session_waiters', 'Waiting requests.', totalsOf('waiters')),
    gauge('session_oldest_wait_seconds', 'The age of the oldest wait.', totalsOf('oldestWait')),
    gauge('session_oldest_hold_seconds', 'The age of the oldest grant.', totalsOf('oldestHold')),
    gauge(
      'session_blocking_hold_seconds',
      'The age of the oldest grant where requests wait.',
      totalsOf('blockingHold'),
    ),
    gauge('session_stalled_seconds', 'How long requests have waited with no grant or release.', totalsOf('stalled')),
    gauge('open_incidents', 'Incidents that wait for a person.', byName('workflow', survey?.incidentsByWorkflow)),
    gauge('parked_messages', 'Messages that a group has set aside.', byName('group', survey?.parkedByGroup)),
    gauge(
      'failing_schedules',
      'Schedules whose tick cannot start a run.',
      byName('workflow', survey?.failingSchedulesByWorkflow),
    ),
  ]
}
