import { present } from '../../base/assert.js'
import { Facts } from '../../spec/workflow/facts.js'
import type { Stage } from '../../spec/workflow/plan.js'
import type { Outputs } from '../../wire/runs.js'
import type { DataRow, JobRow, RunRow, TaskRow } from './rows.js'
import type { Version } from './versions.js'

export interface Job {
  row: JobRow
  run: Run
  stage: Stage
}

/** Whether its task is waiting for it. The others are only winding up. */
export const isCurrent = ({ row: { duty, state } }: Job): boolean =>
  duty === 'commit' || (duty === 'run' && state !== 'revoked')

const holdsData = (job: Job): boolean =>
  job.row.duty === 'commit' || (isCurrent(job) && job.row.state !== 'paused' && job.row.state !== 'barred')

/** A run's rows, and what can be read from them. */
export class Run {
  readonly tasks: (TaskRow | undefined)[] = []
  /** By id. */
  jobs: Job[] = []
  data: Map<string, DataRow> | undefined
  /** Tasks that are done or skipped, not counting alternates. */
  settled = 0
  /** Of all its values, in characters. */
  length = 0

  constructor(
    readonly row: RunRow,
    readonly version: Version,
  ) {}

  get stages(): Stage[] {
    return this.version.plan.stages
  }

  get isLive(): boolean {
    return this.row.status === 'running'
  }

  /** At most how many rows go when it is removed. */
  get rowCount(): number {
    return 1 + this.tasks.length + (this.data?.size ?? 0)
  }

  taskOf(stage: Stage): TaskRow {
    return present(this.tasks[stage.index], 'the task')
  }

  stateOf(stage: Stage): TaskRow['state'] | undefined {
    return this.tasks[stage.index]?.state
  }

  jobOf(stage: Stage): Job | undefined {
    return this.jobs.find((job) => job.stage === stage && isCurrent(job))
  }

  outputsOf(stages: Stage[]): Outputs {
    const done = stages.filter((stage) => stage.original === stage && this.stateOf(stage) === 'done')
    return Object.fromEntries(done.map((stage) => [stage.name, JSON.parse(this.taskOf(stage).output ?? 'null')]))
  }

  facts(clusterVersion: number): Facts {
    const rowOf = (task: string) => this.tasks[present(this.version.plan.byName.get(task), 'the stage').index]
    return new Facts(clusterVersion, {
      textOf: (task) => {
        if (task === undefined) return this.row.input
        const row = rowOf(task)
        return row?.state === 'done' ? (row.output ?? 'null') : undefined
      },
      isSkipped: (task) => rowOf(task)?.state === 'skipped',
      isWaiting: (task) => {
        const row = rowOf(task)
        return !row || row.incident?.kind === 'condition'
      },
    })
  }

  basisOf({ objects }: Stage): number {
    return objects.reduce((sum, name) => sum + (this.data?.get(name)?.version ?? 0), 0)
  }

  /** Another task that has a data object which this one needs. */
  rivalOf(stage: Stage): Stage | undefined {
    if (stage.objects.length === 0) return undefined
    return this.jobs.find((job) => holdsData(job) && job.stage.ladder !== stage.ladder && stage.excludes(job.stage))
      ?.stage
  }
}
