// The views of workflows and their runs, and of the work that waits for workers and for people.
import { z } from 'zod'
import { DUTIES, EVENT_TYPES, INCIDENT_KINDS, RUN_PHASES, RUN_STATUSES, type RunStatus, TASK_STATES } from '../runs.js'
import { type Fields, workflowSchema } from '../workflow.js'
import type { AttemptId } from '../workflow-operations.js'
import { boolean, integer, object, text, timestamp } from './fields.js'

const outputsSchema = z.record(text, z.unknown())
const dataViewsSchema = z.record(text, object({ version: integer, value: z.unknown().optional() }))

/** `tick` is the time for which the run was due, and is null if the schedule was triggered by hand. */
const scheduleOriginSchema = object({ name: text, tick: timestamp.nullable() })

export const workflowSummarySchema = object({
  name: text,
  version: integer,
  /** How many runs are going on, counting all versions of the workflow. */
  running: integer,
  ended: integer,
  /** No run of a retired workflow starts, and the workflow is removed with its last run. */
  retired: boolean,
})

export const workflowViewSchema = object({
  ...workflowSummarySchema.shape,
  definition: workflowSchema,
})

/** The task that started a child run. `index` is there if one item of the task's `forEach` did. */
export const parentSchema = object({ runId: text, task: text, index: integer.optional() })

export const runSummarySchema = object({
  id: text,
  /** A run that started later has a higher number. */
  number: integer,
  workflow: text,
  version: integer,
  status: z.enum(RUN_STATUSES),
  /** It is null for a run that is going forward, and for one that has ended. */
  phase: z.enum(RUN_PHASES).nullable(),
  /** Times are in milliseconds since 1970, by the clocks of the nodes. */
  startedAt: timestamp,
  endedAt: timestamp.nullable(),
  /** The schedule that started the run, if one did. */
  schedule: scheduleOriginSchema.optional(),
  /** The task that started the run, if it is a child run. */
  parent: parentSchema.optional(),
  incidents: integer,
})

const runEventSchema = object({
  /** An event of the run itself has no task. */
  task: text.optional(),
  /** The item that the event is about, for a task with `forEach`. */
  index: integer.optional(),
  attempt: integer.optional(),
  /** The person or worker that acted. */
  by: text.optional(),
  /** The person to whom a work item was reassigned. */
  to: text.optional(),
  /** The name of the token under which a person acted. */
  token: text.optional(),
  cause: text.optional(),
  at: timestamp,
  type: z.enum(EVENT_TYPES),
})

const taskViewSchema = object({
  state: z.enum(TASK_STATES),
  after: z.array(text),
  /** The task for which this task is the alternate. */
  standsInFor: text.nullable(),
  undoes: text.optional().describe('The task that this task undoes.'),
  attempts: integer,
  /** The worker or person who has the task now. */
  by: text.nullable(),
  /** How many attempts have a rollback that has yet to be confirmed. */
  rollbacks: integer,
  /** When the next attempt begins, while the task is `retrying`. */
  retryAt: timestamp.optional(),
  /** When a task with `sleep` wakes. It is null unless the task is `sleeping`. */
  wakesAt: timestamp.nullable().optional(),
  /** The signal that a task with `waitFor` waits for, and when the present wait times out. */
  signal: object({ name: text, timeoutAt: timestamp.nullable() }).optional(),
  /** How far a task with `forEach` is, once it has its list. `open` counts the items with incidents too. */
  items: object({ total: integer, done: integer, open: integer, incidents: integer, concurrency: integer }).optional(),
  /** The id of the latest child run that a task with `run` has started. */
  child: text.optional(),
  /** How far a task with `until` is, once it has begun. */
  repeat: object({
    /** The iteration that is under way, comes next, or supplied the task's output. The first is 1. */
    iteration: integer,
    /** The output of the previous iteration, while the task is not done. */
    previous: z.unknown().optional(),
    /** When the next iteration begins, while the task is `repeating`. */
    nextAt: timestamp.nullable(),
    /** When the task's `timeout` ends the whole repetition, while the task is active. */
    timeoutAt: timestamp.nullable(),
  }).optional(),
})

const runGrantViewSchema = object({
  state: z.enum(['queued', 'asking', 'held', 'revoked', 'incident', 'abandoned']),
  sessions: z.array(text),
  fence: integer.nullable(),
})

/** One item of a task with `forEach`. Only an item that is open has the fields from `task` on. */
export const itemViewSchema = object({
  index: integer,
  state: z.enum(TASK_STATES),
  /** The item's result, once it is done. */
  output: z.unknown().optional(),
  /** The task, or the alternate, that works on the item. */
  task: text.optional(),
  item: z.unknown().optional(),
  attempts: integer.optional(),
  by: text.optional(),
  child: text.optional(),
  /** The cause of the item's incident, or else of its latest failure. */
  cause: text.optional(),
})

export const runViewSchema = object({
  ...runSummarySchema.shape,
  input: z.unknown(),
  /** The output of each task that is done, by the task's name. */
  output: outputsSchema,
  /** Why the run failed, or was cancelled. */
  cause: text.nullable(),
  notUndone: z.array(text).optional().describe('The tasks whose undoing was given up, if there are any.'),
  grant: runGrantViewSchema.optional().describe("The run's hold on its workflow's own `uses`, until it has let go."),
  tasks: z.record(text, taskViewSchema),
  data: dataViewsSchema,
  /** How many signals of each name the run keeps for tasks to consume. It is absent if the run keeps none. */
  signals: z.record(text, integer).optional(),
  history: z.array(runEventSchema),
})

export const taskInputSchema = object({
  runId: text,
  /** The schedule that started the run, if one did. */
  schedule: scheduleOriginSchema.optional(),
  workflow: text,
  /** The version of the workflow that the run follows. */
  version: integer,
  task: text,
  input: z.unknown(),
  /** The outputs of the tasks that this task depends on, however far back. */
  output: outputsSchema.describe('Of the tasks that it depends on, however far back.'),
  data: dataViewsSchema,
  iteration: integer.optional().describe('For a task with `until`, the number of this iteration, from 1.'),
  item: z.unknown().optional().describe('For a task with `forEach`, the element of the list.'),
  index: integer.optional().describe("For a task with `forEach`, the element's place in the list, from 0."),
  parent: parentSchema.optional().describe('The task that started the run, if it is a child run.'),
  /** The names of the data objects that the task may change. */
  writes: z.array(text).describe('Those of `data` that it may change.'),
})

export const workItemViewSchema = object({
  ...taskInputSchema.shape,
  id: integer,
  // /openapi.json gives a field's type as any text, so that a generated client accepts the types of later releases.
  form: (z.record(text, text) as z.ZodType<Fields>).nullable(),
  claimedBy: text.nullable(),
})

/** A job without its id, which is a tuple in the WebSocket protocol and text in HTTP. */
export const assignmentSchema = object({
  ...taskInputSchema.shape,
  duty: z.enum(DUTIES),
  key: text,
  attempt: integer,
  transactional: boolean,
  /** True if the job holds what the task `uses`, so that its handler must stop when the lease ends. */
  holds: boolean.describe('It holds what the task uses, so the work must stop when the lease ends.'),
  rates: z.array(text).optional().describe('The rates that the attempt has spent from, and may charge.'),
  runFence: integer.optional().describe('The fence of the grant that the whole run holds.'),
  traceparent: text.optional().describe('The W3C trace context in which the run was started.'),
  undoable: boolean.optional().describe('The task has an undo task, so a failure should say whether it is `unsure`.'),
  undoes: object({
    task: text,
    key: text,
    outcome: z.enum(['done', 'unknown']),
    output: z.unknown().optional(),
  })
    .optional()
    .describe('For an undo task, the task that it undoes.'),
  timeoutMs: integer.nullable(),
  progress: z.unknown().optional(),
  shared: object({ id: integer, output: z.array(text), data: z.array(text) })
    .optional()
    .describe(
      'The values that all the items share are long, so `input` is null, and `output` and `data` are empty. Read the ' +
        'run once for each distinct `shared`, and take its input and the outputs and data objects that are named here.',
    ),
  /** For a commit, this is what `prepare` returned. */
  prepared: z.unknown().optional(),
})

export const incidentViewSchema = object({
  id: integer,
  runId: text,
  workflow: text,
  /** An incident of the kind `uses` is about the whole run, and has no task. */
  task: text.nullable(),
  /** The item that has the incident, for a task with `forEach`. */
  index: integer.optional(),
  /** Only an incident of the kind `condition` or `outcome` can be skipped. */
  kind: z.enum(INCIDENT_KINDS),
  cause: text,
  at: timestamp,
})

export const backlogSchema = object({
  workflow: text,
  task: text,
  waiting: integer,
  running: integer,
  /** The number of workers that accept at least one of these jobs. */
  workers: integer,
  versions: z
    .array(object({ version: integer, waiting: integer, running: integer, workers: integer }))
    .optional()
    .describe('The counts for each version, if any worker of the task is limited to versions.'),
})

export type Outputs = z.infer<typeof outputsSchema>
/** The data objects of a run, by name. An object that has never been written has version 0 and no value. */
export type DataViews = z.infer<typeof dataViewsSchema>
export type ScheduleOrigin = z.infer<typeof scheduleOriginSchema>
export type WorkflowSummary = z.infer<typeof workflowSummarySchema>
export type WorkflowView = z.infer<typeof workflowViewSchema>
export type RunSummary = z.infer<typeof runSummarySchema>
export type RunEvent = z.infer<typeof runEventSchema>
export type TaskView = z.infer<typeof taskViewSchema>
export type ItemView = z.infer<typeof itemViewSchema>
export type RunParent = z.infer<typeof parentSchema>
export type RunView = z.infer<typeof runViewSchema>
/** What a worker or a person is given in order to do a task. */
export type TaskInput = z.infer<typeof taskInputSchema>
export type WorkItemView = z.infer<typeof workItemViewSchema>
export type IncidentView = z.infer<typeof incidentViewSchema>
/** The counts of the jobs of one task of one workflow. */
export type Backlog = z.infer<typeof backlogSchema>

export interface RunResult extends Pick<RunView, 'output' | 'cause' | 'notUndone'> {
  status: Exclude<RunStatus, 'running'>
}

/** A job, as its worker receives it. */
export interface Assignment extends z.infer<typeof assignmentSchema> {
  id: AttemptId
}
