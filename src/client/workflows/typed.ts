// Types that let the compiler check the names in a workflow, the handlers of its tasks, and the input of its runs.
import { PetrelError, quote } from '../../api/errors.js'
import type { WorkflowFile } from '../../api/workflow.js'
import type { Frozen } from '../sessions/typed.js'
import type { TaskContext, TransactionalHandler } from './handlers.js'

/** A workflow as it is written in code, where its lists may be read-only. */
export type WorkflowInput = Frozen<WorkflowFile>

/** The names of a workflow's tasks. */
export type TaskOf<W extends WorkflowInput> = keyof W['tasks'] & string

/** A task that has one of these keys is carried out by a person, a timer, a signal or a child run. */
const KEYS_WITHOUT_WORKER = ['user', 'sleep', 'waitFor', 'run'] as const

/** The names of the tasks that workers carry out. */
export type WorkerTaskOf<W extends WorkflowInput> = {
  [Name in TaskOf<W>]: keyof NonNullable<W['tasks'][Name]> & (typeof KEYS_WITHOUT_WORKER)[number] extends never
    ? Name
    : W['tasks'][Name] extends null
      ? Name
      : never
}[TaskOf<W>]

interface FieldValues {
  string: string
  number: number
  integer: number
  boolean: boolean
  date: string
  list: unknown[]
  map: Record<string, unknown>
}

type ValuesOf<Fields> = {
  -readonly [K in keyof Fields as Fields[K] extends keyof FieldValues ? K : never]: FieldValues[Fields[K] &
    keyof FieldValues]
} & {
  -readonly [
    K in keyof Fields as Fields[K] extends keyof FieldValues ? never : K
  ]?: Fields[K] extends `${infer Type extends keyof FieldValues}?` ? FieldValues[Type] : never
}

/** The type of a run's input, or `unknown` if the workflow does not declare its `input`. */
export type InputOf<W extends WorkflowInput> = W extends { input: infer Fields } ? ValuesOf<Fields> : unknown

type OutputOf<W extends WorkflowInput> = Partial<Record<TaskOf<W>, unknown>>

/** A handler for each task of a workflow that workers carry out, and for no other. */
export type HandlersOf<W extends WorkflowInput> = {
  [Name in WorkerTaskOf<W>]: W['tasks'][Name] extends { transactional: true }
    ? TransactionalHandler<InputOf<W>, OutputOf<W>>
    : (context: TaskContext<InputOf<W>, OutputOf<W>>) => unknown
}

type KnownTask = NonNullable<WorkflowFile['tasks'][string]>

type CheckedTask<Given, Name extends string> = {
  [K in keyof Given]: K extends 'after'
    ? Name | readonly Name[]
    : K extends 'alternate' | 'undo'
      ? Name
      : K extends keyof KnownTask
        ? Given[K]
        : never
}

/** This type equals the workflow only if the workflow uses no unknown key and names no task that it does not declare. */
type Checked<W extends WorkflowInput> = {
  [K in keyof W]: K extends 'tasks'
    ? { [Name in keyof W[K]]: CheckedTask<W[K][Name], TaskOf<W>> }
    : K extends keyof WorkflowFile
      ? W[K]
      : never
}

/**
 * Returns the workflow unchanged, with the names of its tasks as types, so that a misspelt name does not compile. Pass
 * the result to `deployWorkflow`, `startRun` and `work`.
 */
export function defineWorkflow<const W extends WorkflowInput>(workflow: W & NoInfer<Checked<W>>): W {
  return workflow
}

/** Tells a workflow from a table of handlers, which cannot have text as the handler of a task. */
export const isWorkflow = (value: unknown): value is WorkflowInput =>
  typeof (value as Partial<WorkflowInput> | null | undefined)?.workflow === 'string'

/** Throws unless the handlers are exactly those of `HandlersOf`, for programs that no compiler checks. */
export function checkHandlerNames({ workflow, tasks }: WorkflowInput, handlers: string[]): void {
  const needed = Object.entries(tasks ?? {}).flatMap(([name, task]) =>
    KEYS_WITHOUT_WORKER.some((key) => task?.[key] !== undefined) ? [] : name,
  )
  const stray = handlers.find((name) => !needed.includes(name))
  if (stray !== undefined)
    throw new PetrelError('INVALID', `work: the workflow ${quote(workflow)} has no task ${quote(stray)} for workers`)
  const missing = needed.find((name) => !handlers.includes(name))
  if (missing !== undefined)
    throw new PetrelError('INVALID', `work: the task ${quote(missing)} of ${quote(workflow)} has no handler`)
}
