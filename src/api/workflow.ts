// The schema of a workflow's definition.
import { z } from 'zod'
import { MAX_FAIR_WEIGHT, MAX_REQUEST_PRIORITY } from './fair-shares.js'
import { LIMITS } from './limits.js'
import { durationSchema, expressionSchema, namesSchema, nameSchema, tableOf } from './protocol.js'

const FORM_TYPES = ['string', 'number', 'integer', 'boolean', 'date'] as const
const DATA_TYPES = [...FORM_TYPES, 'list', 'map'] as const

export type FieldType = (typeof DATA_TYPES)[number]
/** A field whose type ends in `?` may be left out. */
export type Fields = Record<string, FieldType | `${FieldType}?`>

const fieldsOf = <Type extends FieldType>(types: readonly Type[]) =>
  tableOf(z.enum([...types, ...types.map((type) => `${type}?` as const)]))

const computed = z.strictObject({
  cel: z.string().max(LIMITS.expressionLength).describe('CEL over input and output that gives the value.'),
})
const computedName = z.union([nameSchema, computed], 'expected a name, or { cel: EXPRESSION }')
const usedName = computedName.optional()
const computedNumber = (min: number, max: number) =>
  z
    .union(
      [z.int().min(min).max(max), computed],
      `expected a whole number from ${min} to ${max}, or { cel: EXPRESSION }`,
    )
    .optional()
const amount = computedNumber(1, LIMITS.initialTokens)

export const useSchema = z.strictObject({
  lock: usedName.describe('A lock.'),
  semaphore: usedName.describe('A semaphore. It needs permits, unless a quota gives them.'),
  rwLock: usedName.describe('A readers-writer lock. It needs the action read or write.'),
  rate: usedName.describe('A rate. It needs limit and per, unless a quota gives them.'),
  session: usedName.describe('A session without roles. It needs an action.'),
  action: nameSchema.optional().describe('Of the session or the readers-writer lock.'),
  permits: amount.describe('How many the semaphore has.'),
  count: amount.describe('How many permits the task takes. The default is 1.'),
  limit: amount.describe('The most that may be spent from the rate in any window of per.'),
  per: z
    .union([z.number(), z.string().max(64)], 'expected a duration such as 1s')
    .optional()
    .describe("The length of the rate's window, such as 1s."),
  cost: amount.describe('How much each attempt spends from the rate. The default is 1.'),
})

/** The keys of a use whose values are numbers, which expressions may compute. */
export const USE_NUMBERS = ['permits', 'count', 'limit', 'cost'] as const

/** Returns the name of the recipe or session that a task uses, or the expression that computes the name. */
export const usedNameOf = ({ lock, semaphore, rwLock, rate, session }: Use): Use['session'] =>
  lock ?? semaphore ?? rwLock ?? rate ?? session

export const weightedKeySchema = z.strictObject({
  key: computedName.describe('The key, such as a tenant.'),
  weight: computedNumber(1, MAX_FAIR_WEIGHT).describe("The size of the key's share. The default is 1."),
})

/** Expands the short form of a task's `fair`, which is a key alone. */
export const fairPartsOf = (fair: NonNullable<Task['fair']>): z.infer<typeof weightedKeySchema> =>
  typeof fair === 'object' && 'key' in fair ? fair : { key: fair }

export const retrySchema = z.strictObject({
  attempts: z
    .int()
    .min(1)
    .max(1000)
    .optional()
    .describe("How often it is tried. The default is 3, and 1 for a person's task."),
  backoff: durationSchema.optional().describe('The pause after the first failure, which then doubles.'),
})

const celSchema = (example: string) =>
  z.string(`expected an expression such as ${example}, without { cel: } around it`).max(LIMITS.expressionLength)

/** A duration whose range is checked when the workflow is read, because a wait may last for years. */
const waitSchema = z.union([z.number(), z.string().max(64)], 'expected a duration such as 1h')

export const sleepSchema = z.union(
  [waitSchema, computed, z.strictObject({ until: z.union([z.string().max(64), computed]) })],
  'expected a duration such as 30d, { cel: EXPRESSION }, or { until: TIME }',
)

export const taskSchema = z.strictObject({
  after: namesSchema.optional().describe('The tasks that it depends on.'),
  join: z
    .enum(['all', 'any', 'settled'])
    .optional()
    .describe(
      'It starts when all of those are done, which is the default, when any is, or when each is done or skipped.',
    ),
  when: z
    .union(expressionSchema.options, 'expected an expression such as input.amount > 100, without { cel: } around it')
    .optional()
    .describe('CEL over input, output.TASK and skipped.TASK. False skips the task, and an error makes an incident.'),
  retry: retrySchema.optional().describe('Its attempts. Crashes and timeouts count.'),
  timeout: waitSchema
    .optional()
    .describe('An attempt that takes longer has failed. With `until`, it bounds all the repeats together.'),
  alternate: nameSchema
    .optional()
    .describe("A task that runs when the attempts are spent, and supplies this one's output."),
  recoverWithin: durationSchema
    .optional()
    .describe('How long a worker that has vanished has to return with its journal.'),
  transactional: z.boolean().optional().describe('Its handler prepares, and the log commits one attempt.'),
  user: nameSchema.optional().describe('The role on whose worklist it goes.'),
  form: fieldsOf(FORM_TYPES).optional().describe('What that person fills in: a type for each field.'),
  claimFor: durationSchema.optional().describe("How long a person's claim lasts. The default is 30m."),
  reads: namesSchema.optional().describe('Data objects of the run that nothing writes while it runs.'),
  writes: namesSchema.optional().describe('Data objects of the run that it alone has while it runs.'),
  uses: z
    .array(useSchema)
    .min(1)
    .max(LIMITS.targets)
    .optional()
    .describe('Recipes and actions that are held while it runs.'),
  fair: z
    .union(
      [nameSchema, computed, weightedKeySchema],
      `expected a key, { cel: EXPRESSION }, or { key, weight } with a whole weight from 1 to ${MAX_FAIR_WEIGHT}`,
    )
    .optional()
    .describe('Keys that have tasks waiting share the workers, and what the task uses, by weight.'),
  priority: computedNumber(-MAX_REQUEST_PRIORITY, MAX_REQUEST_PRIORITY).describe(
    'A task with a higher priority gets a worker, and what it uses, first. The default is 0.',
  ),
  sleep: sleepSchema.optional().describe('The task only waits, for a duration or until a time.'),
  waitFor: nameSchema
    .optional()
    .describe("The task waits for the signal of this name. The signal's body is its output."),
  until: celSchema('output.poll.ready')
    .optional()
    .describe('The task is repeated until this CEL condition, which may read its own output, is true.'),
  every: waitSchema.optional().describe('The pause between two repeats.'),
  maxRepeats: z.int().min(1).optional().describe('The most times that the task runs before `until` must be true.'),
  attemptTimeout: waitSchema.optional().describe('With `until`, an attempt that takes longer has failed.'),
  forEach: celSchema('input.items').optional().describe('The task runs once for each element of this CEL list.'),
  concurrency: z
    .int()
    .min(1)
    .max(LIMITS.items)
    .optional()
    .describe('The most elements of `forEach` that are in progress at once. The default is 16.'),
  run: nameSchema.optional().describe("The task starts a run of this workflow. That run's output is its output."),
  input: z
    .union(
      [celSchema('item'), tableOf(celSchema('input.id'))],
      "expected an expression, or one for each field, without { cel: } around it; put a fixed number or truth value in quotes, as in '5'",
    )
    .optional()
    .describe("CEL that gives the input of the child run. The default is this run's input."),
  undo: nameSchema.optional().describe('The task that compensates for this one if the run fails or is cancelled.'),
})

export const dataSchema = z.strictObject({
  schema: fieldsOf(DATA_TYPES).optional().describe('A type for each field. Without it, any JSON fits.'),
})

export const workflowSchema = z.strictObject({
  workflow: nameSchema.describe('The name of the workflow.'),
  input: fieldsOf(DATA_TYPES).optional().describe("A type for each field of a run's input. Without it, any JSON fits."),
  uses: taskSchema.shape.uses.describe('Recipes and actions that are held for the whole run.'),
  tasks: tableOf(taskSchema).describe('Its steps, by name.'),
  data: tableOf(dataSchema).optional().describe('Data objects that have a schema.'),
  retention: durationSchema.optional().describe('How long a run is kept after it has ended. The default is 7d.'),
})

/**
 * A workflow as a user may write it, where a task may be blank, `retry` may be a number, and `uses` need not be a list.
 */
export const workflowFileSchema = workflowSchema.extend({
  uses: z.union([useSchema, taskSchema.shape.uses.unwrap()]).optional(),
  tasks: tableOf(
    taskSchema
      .extend({
        retry: z.union([retrySchema.shape.attempts.unwrap(), retrySchema]).optional(),
        uses: z.union([useSchema, taskSchema.shape.uses.unwrap()]).optional(),
      })
      .nullable(),
  ).describe('Its steps, by name.'),
  data: tableOf(dataSchema.nullable()).nullish().describe('Data objects that have a schema.'),
})

export type WorkflowFile = z.infer<typeof workflowFileSchema>
export type Workflow = z.infer<typeof workflowSchema>
export type Task = z.infer<typeof taskSchema>
export type Computed = z.infer<typeof computed>
export type Use = z.infer<typeof useSchema>
