// Turns a checked workflow into the plan that its runs follow, with defaults filled in and expressions ready to
// evaluate.
import type { Target } from '../../api/commands.js'
import type { Task, Workflow } from '../../api/workflow.js'
import { assertDefined } from '../../base/assert.js'
import { toMilliseconds, toWaitMs } from '../../base/duration.js'
import { listOf } from '../values.js'
import type { Formula } from './bindings.js'
import { childInputOf } from './child.js'
import { formulaOf } from './expression.js'
import { type FanOutPlan, fanOutPlanOf } from './fan-out.js'
import { fanOutOf, originalOf, type TaskNode, stepsOf } from './graph.js'
import { type RepeatPlan, repeatPlanOf } from './repeat.js'
import { type Sleep, sleepFormulaOf } from './sleep.js'
import { orderFormulaOf, targetFormulaOf, type TaskOrder } from './task-options.js'

/** Replicas must agree on these, so changing one needs a new cluster version. */
const DEFAULTS = { attempts: 3, backoffMs: 500, claimMs: 30 * 60_000, retentionMs: 7 * 86_400_000 }
const MAX_BACKOFF_MS = 60_000

export interface WorkflowPlan {
  definition: Workflow
  /** Each task comes after the tasks that it depends on. */
  taskPlans: TaskPlan[]
  byName: Map<string, TaskPlan>
  /** The number of tasks that must be done or skipped for a run to be done. Alternates and undo tasks do not count. */
  needed: number
  retentionMs: number
  /** What a run holds from before its first task until it has ended. */
  uses: Formula<Target>[]
  /** Whether a run that is stopped stays live until its attempts have stopped and its tasks have been undone. */
  endsInOrder: boolean
}

/** What carries a task out: a worker, a person, a timer, a signal from outside, or a child run. */
export type TaskKind = 'worker' | 'person' | 'sleep' | 'signal' | 'child'

export function kindOf({ user, sleep, waitFor, run }: Task): TaskKind {
  if (user !== undefined) return 'person'
  if (sleep !== undefined) return 'sleep'
  if (waitFor !== undefined) return 'signal'
  return run === undefined ? 'worker' : 'child'
}

/** Holds the settings of one task, and its links to the other tasks of the plan. */
export class TaskPlan {
  readonly name: string
  readonly task: Task
  readonly kind: TaskKind
  readonly attempts: number
  /** The time that one attempt may take. The `timeout` of a task with `until` is in `repeat` instead. */
  readonly timeoutMs: number | null
  readonly repeat: RepeatPlan | undefined
  /** It is set if the task runs for each item of a list: it has `forEach`, or undoes or stands in for such a task. */
  readonly fanOut: FanOutPlan | undefined
  /** Gives the input of the task's child run, unless that is the parent's input. */
  readonly childInput: Formula<string> | undefined
  readonly recoverWithinMs: number
  readonly claimMs: number
  readonly when: Formula<boolean> | undefined
  readonly uses: Formula<Target>[]
  /** Gives the task's `fair` and `priority`, if it has either. */
  readonly order: Formula<TaskOrder> | undefined
  readonly sleep: Formula<Sleep> | undefined
  readonly writes: string[]
  /** All the data objects that the task reads or writes. */
  readonly objects: string[]
  after: TaskPlan[] = []
  ancestors: TaskPlan[] = []
  readonly successors: TaskPlan[] = []
  /**
   * The original task followed by its alternates. All of them share this list, and they have one output between them.
   */
  fallbackChain: TaskPlan[] = [this]
  /** The task that this task's `undo` names. */
  undo: TaskPlan | undefined
  /** The task that undoes this one. An alternate without `undo` has that of the task for which it stands in. */
  undoneBy: TaskPlan | undefined
  /** The task whose `undo` names this task. */
  undoes: TaskPlan | undefined

  constructor(
    readonly index: number,
    step: TaskNode,
  ) {
    const { name, task } = step
    this.name = name
    this.task = task
    this.kind = kindOf(task)
    // A person's task has one attempt by default, because putting the item back on the same worklist would only stretch
    // its timeout.
    this.attempts = task.retry?.attempts ?? (this.kind === 'worker' ? DEFAULTS.attempts : 1)
    this.repeat = repeatPlanOf(task)
    this.timeoutMs = toWaitMs(this.repeat ? task.attemptTimeout : task.timeout) ?? null
    this.fanOut = fanOutPlanOf(fanOutOf(step)?.task ?? task)
    this.childInput = childInputOf(task)
    this.recoverWithinMs = toMilliseconds(task.recoverWithin) ?? 0
    this.claimMs = toMilliseconds(task.claimFor) ?? DEFAULTS.claimMs
    this.when = task.when === undefined ? undefined : formulaOf(String(task.when), 'boolean')
    this.uses = (task.uses ?? []).map(targetFormulaOf)
    this.order = orderFormulaOf(task)
    this.sleep = sleepFormulaOf(task)
    this.writes = [...new Set(listOf(task.writes))]
    this.objects = [...new Set([...listOf(task.reads), ...this.writes])]
  }

  /** Whether an expression gives any name or number in the task's `uses`. */
  get hasComputedUses(): boolean {
    return (this.task.uses ?? []).some((use) => Object.values(use).some((value) => typeof value === 'object'))
  }

  get usesRate(): boolean {
    return this.task.uses?.some(({ rate }) => rate !== undefined) ?? false
  }

  get original(): TaskPlan {
    return this.fallbackChain[0] ?? this
  }

  /** Whether the task runs only while its run is being undone: it is an undo task, or an alternate of one. */
  get isUndoTask(): boolean {
    return this.original.undoes !== undefined
  }

  /** Whether the task must be done or skipped for its run to be done. Alternates and undo tasks need not be. */
  get isNeeded(): boolean {
    return this.original === this && !this.undoes
  }

  get alternate(): TaskPlan | undefined {
    return this.fallbackChain[this.fallbackChain.indexOf(this) + 1]
  }

  pauseAfter(failures: number): number {
    const first = toMilliseconds(this.task.retry?.backoff) ?? DEFAULTS.backoffMs
    return Math.min(first * 2 ** Math.min(failures - 1, 32), Math.max(first, MAX_BACKOFF_MS))
  }

  /** Whether one of the two tasks writes a data object that the other reads or writes. */
  excludes(other: TaskPlan): boolean {
    const spoils = (writer: TaskPlan, { objects }: TaskPlan): boolean =>
      writer.writes.some((name) => objects.includes(name))
    return spoils(this, other) || spoils(other, this)
  }
}

/** Builds the plan of a definition that has already been checked. */
export function planOf(definition: Workflow): WorkflowPlan {
  const steps = stepsOf(definition)
  const byName = new Map(steps.map((step, index) => [step.name, new TaskPlan(index, step)]))
  const taskPlanOf = ({ name }: TaskNode): TaskPlan => assertDefined(byName.get(name), 'the stage')
  for (const step of steps) {
    const taskPlan = taskPlanOf(step)
    taskPlan.after = step.after.map(taskPlanOf)
    taskPlan.ancestors = [...step.ancestors].map(taskPlanOf).sort((a, b) => a.index - b.index)
    for (const earlier of taskPlan.after) earlier.successors.push(taskPlan)
    if (step.undoes) (taskPlan.undoes = taskPlanOf(step.undoes)).undo = taskPlan
    if (step.standsInFor) (taskPlan.fallbackChain = taskPlanOf(originalOf(step)).fallbackChain).push(taskPlan)
  }
  for (const taskPlan of byName.values()) {
    taskPlan.undoneBy = taskPlan.undo ?? taskPlan.undoneBy
    if (taskPlan.alternate) taskPlan.alternate.undoneBy = taskPlan.undoneBy
  }
  const uses = (definition.uses ?? []).map(targetFormulaOf)
  const endsInOrder = uses.length > 0 || steps.some(({ undoes, task }) => undoes ?? task.forEach ?? task.run)
  const needed = [...byName.values()].filter(({ isNeeded }) => isNeeded).length
  const retentionMs = toMilliseconds(definition.retention) ?? DEFAULTS.retentionMs
  return { definition, taskPlans: [...byName.values()], byName, needed, retentionMs, uses, endsInOrder }
}
