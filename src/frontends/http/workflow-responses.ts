// The shapes of the answers about workflows. They join those of answers.ts.
import { z } from 'zod'
import { DUTIES, EVENT_TYPES, INCIDENT_KINDS, RUN_STATUSES, TASK_STATES } from '../../api/runs.js'
import { workflowSchema } from '../../api/workflow.js'
import { VERDICTS } from '../../api/workflow-operations.js'

const [text, whole, flag] = [z.string(), z.int(), z.boolean()]
const moment = whole.describe('Milliseconds since 1970.')
const outputs = z.record(text, z.unknown())
const data = z.record(text, z.object({ version: whole, value: z.unknown().optional() }))
const workflow = z.object({ name: text, version: whole, running: whole, ended: whole, retired: flag })
const run = z.object({
  id: text,
  number: whole,
  workflow: text,
  version: whole,
  status: z.enum(RUN_STATUSES),
  startedAt: moment,
  endedAt: moment.nullable(),
  incidents: whole,
})
const briefing = z.object({
  runId: text,
  workflow: text,
  task: text,
  input: z.unknown(),
  output: outputs.describe('Of the tasks that it depends on, however far back.'),
  data,
  writes: z.array(text).describe('Those of `data` that it may change.'),
})

const history = z.array(
  z
    .object({ task: text, attempt: whole, by: text, token: text, cause: text })
    .partial()
    .extend({ at: moment, type: z.enum(EVENT_TYPES) }),
)

export const WORKFLOW_RESPONSES = {
  Deployed: z.object({ name: text, version: whole }),
  Workflows: z.array(workflow),
  Workflow: workflow.extend({ definition: workflowSchema }),
  Started: z.object({ id: text }),
  Removed: z.object({ count: whole, next: whole.nullable().describe('Give it as `after` in the next call.') }),
  Runs: z.array(run),
  Run: run.extend({
    input: z.unknown(),
    output: outputs,
    cause: text.nullable(),
    tasks: z.record(
      text,
      z.object({
        state: z.enum(TASK_STATES),
        after: z.array(text),
        standsInFor: text.nullable(),
        attempts: whole,
        by: text.nullable(),
        rollbacks: whole,
      }),
    ),
    data,
    history: history.optional().describe('Left out with `lists=false`.'),
  }),
  History: history,
  Worklist: z.array(briefing.extend({ id: whole, form: z.record(text, text).nullable(), claimedBy: text.nullable() })),
  Incidents: z.array(
    z.object({
      id: whole,
      runId: text,
      workflow: text,
      task: text,
      kind: z.enum(INCIDENT_KINDS),
      cause: text,
      at: moment,
    }),
  ),
  Backlog: z.array(z.object({ workflow: text, task: text, waiting: whole, running: whole, workers: whole })),
  Worker: z.object({
    id: text,
    unwanted: z.array(whole).describe('The positions of those that it has whose results could no longer be adopted.'),
  }),
  Jobs: z.object({
    jobs: z.array(
      briefing.extend({
        id: text.describe('Of the attempt.'),
        position: whole.describe('A recall in the answer to a renewal has this as its `fence`.'),
        duty: z.enum(DUTIES),
        key: text,
        attempt: whole,
        fence: whole,
        transactional: flag,
        holds: flag.describe('It holds what the task uses, so the work must stop when the lease ends.'),
        timeoutMs: whole.nullable(),
        progress: z.unknown().optional(),
        prepared: z.unknown().optional(),
      }),
    ),
    cursor: whole.describe('Give it as `ack` in the next call.'),
  }),
  Verdict: z.object({
    verdict: z
      .enum(VERDICTS)
      .describe('After `commit` or `rollback`, do that and confirm. After `refused`, roll back.'),
    reason: text.optional(),
  }),
}
