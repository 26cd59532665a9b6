import { present } from '../../base/assert.js'
import { compareText } from '../../base/collections.js'
import type { Stage } from '../../spec/workflow/plan.js'
import { checkCovered, checkRole, covers, type Scope } from '../../wire/admin.js'
import { LIMITS } from '../../wire/limits.js'
import type { Assignment, Briefing, DataViews, RunAnswers, RunQuery, RunResult } from '../../wire/runs.js'
import type { RunSummary, RunView, TaskState, TaskView, WorkflowSummary } from '../../wire/runs.js'
import type { Parts } from './parts.js'
import type { JobState } from './rows.js'
import type { Job, Run } from './run.js'

/** In characters. A page of work items ends once their runs' values come to this much. */
const PAGE_LENGTH = 1024 * 1024

const SHOWN: Record<JobState, TaskState> = {
  paused: 'retrying',
  barred: 'blocked',
  blocked: 'blocked',
  queued: 'queued',
  listed: 'offered',
  running: 'running',
  revoked: 'running',
  lost: 'recovering',
}

const parsed = (text: string | null | undefined): unknown => (text == null ? undefined : JSON.parse(text))

function dataOf({ data }: Run, names: string[]): DataViews {
  const entries = names.map((name) => [
    name,
    { version: data?.get(name)?.version ?? 0, value: parsed(data?.get(name)?.value) },
  ])
  return Object.fromEntries(entries) as DataViews
}

function briefingOf({ run, stage }: Job): Briefing {
  const { id: runId, workflow } = run.row
  const { name: task, objects, writes } = stage
  const [input, output] = [parsed(run.row.input), run.outputsOf(stage.ancestors)]
  return { runId, workflow, task, input, output, data: dataOf(run, objects), writes }
}

export function assignmentOf(job: Job): Assignment {
  const { run, stage } = job
  const { duty, attempt, fence, ticket } = job.row
  const { id, number } = run.row
  return {
    id: [number, stage.index, fence],
    duty,
    key: `${id}:${stage.name}:${number}`,
    attempt,
    transactional: stage.task.transactional === true,
    holds: ticket !== null,
    timeoutMs: stage.timeoutMs,
    progress: parsed(run.taskOf(stage).progress),
    prepared: duty === 'commit' ? parsed(run.taskOf(stage.original).output) : undefined,
    ...briefingOf(job),
  }
}

/** Undefined while it runs. */
export function resultOf(run: Run): RunResult | undefined {
  const { status, history } = run.row
  return status === 'running'
    ? undefined
    : { status, output: run.outputsOf(run.stages), cause: history[1]?.cause ?? null }
}

function summaryOf({ row, tasks }: Run): RunSummary {
  const { id, number, workflow, version, status, history } = row
  const incidents = tasks.filter((task) => task?.incident).length
  return {
    id,
    number,
    workflow,
    version,
    status,
    startedAt: history[0]?.at ?? 0,
    endedAt: history[1]?.at ?? null,
    incidents,
  }
}

/** Everything that can be read of workflows, within a token's scope. */
export class WorkflowViews {
  constructor(private readonly parts: Parts) {}

  answer(scope: Scope, query: RunQuery): RunAnswers[keyof RunAnswers] {
    const { versions, runs } = this.parts
    switch (query.type) {
      case 'workflows':
        return versions.names().flatMap((name) => (covers(scope, name) ? this.summarize(name) : []))
      case 'workflow': {
        checkCovered(scope, query.name)
        const { row, plan } = versions.find(query.name, query.version)
        return { ...this.summarize(query.name), version: row.version, definition: plan.definition }
      }
      case 'runs':
        return this.list(scope, query)
      case 'run':
        checkCovered(scope, runs.find(query.id).row.workflow)
        return this.describe(runs.find(query.id))
      case 'worklist':
        return this.worklist(scope, query.role, query.after)
      case 'incidents':
        return this.incidents(scope, query.after, query.runId)
      case 'backlog':
        return this.backlog(scope, query.tasks)
    }
  }

  private summarize(name: string): WorkflowSummary {
    const all = [...this.parts.versions.allOf(name)]
    const { version, retired } = present(all.at(-1), 'a version').row
    const total = (key: 'running' | 'ended'): number => all.reduce((sum, one) => sum + one[key], 0)
    return { name, version, running: total('running'), ended: total('ended'), retired }
  }

  private list(scope: Scope, { workflow, status, before = Infinity }: Extract<RunQuery, { type: 'runs' }>) {
    const fits = ({ row }: Run): boolean =>
      (workflow ?? row.workflow) === row.workflow &&
      (status ?? row.status) === row.status &&
      covers(scope, row.workflow)
    return this.parts.runs.byNumber.takeLast(before, LIMITS.page, fits).map(summaryOf)
  }

  private describe(run: Run): RunView {
    const { row, stages } = run
    const ofTasks = stages.flatMap(
      ({ index, name }) => run.tasks[index]?.history.map((one) => ({ ...one, task: name })) ?? [],
    )
    return {
      ...summaryOf(run),
      input: parsed(row.input),
      output: run.outputsOf(stages),
      cause: row.history[1]?.cause ?? null,
      tasks: Object.fromEntries(stages.map((stage) => [stage.name, this.describeTask(run, stage)])),
      data: dataOf(run, [...new Set(stages.flatMap(({ objects }) => objects))]),
      history: [...row.history, ...ofTasks]
        .sort((a, b) => a.order - b.order)
        .map((event) => ({ ...event, order: undefined })),
    }
  }

  private describeTask(run: Run, stage: Stage): TaskView {
    const isSpare = stage !== stage.original && ['done', 'skipped'].includes(run.stateOf(stage.original) ?? '')
    const { state = isSpare ? 'skipped' : 'waiting', attempts = 0 } = run.tasks[stage.index] ?? {}
    const { state: jobState = 'queued', claim, worker = null } = run.jobOf(stage)?.row ?? {}
    return {
      state: state !== 'active' ? state : claim ? 'claimed' : SHOWN[jobState],
      after: stage.after.map(({ name }) => name),
      standsInFor: stage.ladder[stage.ladder.indexOf(stage) - 1]?.name ?? null,
      attempts,
      by: claim?.by ?? this.parts.workers.get(worker)?.row.name ?? null,
      rollbacks: run.jobs.filter((job) => job.stage === stage && job.row.duty === 'rollback').length,
    }
  }

  private worklist(scope: Scope, role: string, after: number): RunAnswers['worklist'] {
    checkRole(scope, role)
    const jobs = this.parts.jobs.worklists
      .get(role)
      ?.take(after, LIMITS.page, ({ run }) => covers(scope, run.row.workflow))
    const page: RunAnswers['worklist'] = []
    let length = 0
    for (const job of jobs ?? []) {
      page.push({
        id: job.row.id,
        ...briefingOf(job),
        form: job.stage.task.form ?? null,
        claimedBy: job.row.claim?.by ?? null,
      })
      if ((length += job.run.length) >= PAGE_LENGTH) break
    }
    return page
  }

  private incidents(scope: Scope, after: number, runId?: string): RunAnswers['incidents'] {
    return this.parts.runs.incidents
      .take(after, LIMITS.page, ({ run: { row } }) => (runId ?? row.id) === row.id && covers(scope, row.workflow))
      .map(({ run, stage }) => {
        const { id, cause, at } = present(run.taskOf(stage).incident, 'the incident')
        return { id, runId: run.row.id, workflow: run.row.workflow, task: stage.name, cause, at }
      })
  }

  private backlog(scope: Scope, tasks: string[] | undefined): RunAnswers['backlog'] {
    const { jobs, workers } = this.parts
    return [...new Set(tasks ?? jobs.lines.keys())]
      .flatMap((task) => [...(jobs.lines.get(task)?.values() ?? [])])
      .filter(({ workflow }) => covers(scope, workflow))
      .sort((a, b) => compareText(a.workflow, b.workflow) || compareText(a.task, b.task))
      .map(({ workflow, task, size, running }) => {
        return { workflow, task, waiting: size - running, running, workers: workers.serving(workflow, task).length }
      })
  }
}
