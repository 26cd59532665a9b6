// Translates a workflow into a protocol. Each task has a token that moves from its place `waiting` to `done` or
// `skipped`.
import type { ActionDefinition, Protocol } from '../../api/protocol.js'
import { type CompiledProtocol, compileProtocol } from '../compile.js'
import { listOf } from '../values.js'
import { inheritsSkips, isUndoTask, originalOf, type TaskNode } from './graph.js'
import { joinRuleOf } from './joins.js'
import { allOf, dataPlaceOf, placeOf, runningOf, sumOf, tokensIn } from './net-terms.js'
import { UndoModel } from './net-undo.js'
import type { CheckedWorkflow } from './read.js'

/** Describes the marking in which a task's dependencies allow it to start. */
interface JoinCondition {
  need?: string[]
  when?: string
}

const doneAmong = (steps: TaskNode[]): string[] => steps.map((step) => tokensIn(placeOf(step, 'done')))
const skippedAmong = (steps: TaskNode[]): string[] =>
  steps.filter(({ maySkip }) => maySkip).map((step) => tokensIn(placeOf(step, 'skipped')))
const settledAmong = (steps: TaskNode[]): string[] => [...doneAmong(steps), ...skippedAmong(steps)]

/** A join that needs every dependency is written with arcs, which the picture shows, and any other with a guard. */
function joinConditionOf({ task, after }: TaskNode): JoinCondition {
  const { done, settled } = joinRuleOf(task, after.length)
  if (settled > 0) return { when: `${sumOf(settledAmong(after))} >= ${settled}` }
  if (done < after.length) return { when: `${sumOf(doneAmong(after))} >= ${done}` }
  return done > 0 ? { need: after.map((earlier) => placeOf(earlier, 'done')) } : {}
}

/**
 * Returns the condition under which a task may be skipped. The net has no values, so a task's own `when` may turn out
 * either way.
 */
function skipGuardOf(step: TaskNode): string | undefined {
  const { task, after } = step
  if (task.when !== undefined && after.length === 0) return undefined
  const ready = joinConditionOf(step).when ?? `${sumOf(doneAmong(after))} == ${after.length}`
  const doomed = `${sumOf(skippedAmong(after))} >= ${joinRuleOf(task, after.length).skipped}`
  return [...(task.when === undefined ? [] : [ready]), ...(inheritsSkips(step) ? [doomed] : [])].join(' || ')
}

export function compileWorkflow({ name, steps, dataObjects }: CheckedWorkflow): CompiledProtocol {
  const taken = new Set(steps.map((step) => step.name))
  const places: NonNullable<Protocol['places']> = {}
  const actions: NonNullable<Protocol['actions']> = {}
  /** Adds an action that is not a task. A task may have any name, so primes are appended until the name is free. */
  const addInstant = (wanted: string, action: ActionDefinition): void => {
    let free = wanted
    while (taken.has(free)) free += "'"
    taken.add(free)
    actions[free] = { ...action, instant: true }
  }
  const undo = steps.some(isUndoTask) ? new UndoModel(steps) : undefined
  /** An undo task takes the token of the result that it undoes. Any other task has a token of its own. */
  const startOf = (step: TaskNode): JoinCondition & { take: string } => {
    const undone = step.undoes && originalOf(step.undoes)
    if (undo && undone) return { take: placeOf(undone, 'done'), ...undo.conditionFor(undone) }
    const { need, when } = joinConditionOf(step)
    return { take: placeOf(step, 'waiting'), need, when: isUndoTask(step) ? when : allOf(when, undo?.isNotStopped) }
  }
  for (const step of steps) {
    const { task, standsInFor, undoes, maySkip } = step
    const start = startOf(step)
    const { take } = start
    if (!undoes) places[take] = standsInFor ? 0 : 1
    if (!standsInFor) places[placeOf(step, 'done')] = 0
    actions[step.name] = { take, give: placeOf(originalOf(step), 'done'), ...withLocks(start, step, steps) }
    if (maySkip) {
      places[placeOf(step, 'skipped')] = 0
      const when = allOf(skipGuardOf(step), undo?.isNotStopped)
      addInstant(`skip ${step.name}`, { take, give: placeOf(step, 'skipped'), when })
    }
    if (task.until !== undefined) addInstant(`repeat ${step.name}`, { ...start, give: take })
    if (task.alternate !== undefined)
      addInstant(`give up ${step.name}`, { ...start, give: `${task.alternate}.waiting` })
  }
  for (const object of dataObjects) places[dataPlaceOf(object)] = 1
  const needed = steps.filter((step) => !step.standsInFor && !step.undoes)
  const isDone = `${sumOf(settledAmong(needed))} == ${needed.length}`
  for (const [wanted, action] of Object.entries(undo?.stoppingActions(isDone) ?? {})) addInstant(wanted, action)
  const final = undo ? `(${isDone}) || (${undo.isUndone})` : isDone
  return compileProtocol({ protocol: name, places: { ...places, ...undo?.places }, actions, final })
}

/**
 * Adds the locks on a task's data. A writer holds its data objects, and waits until none of their readers is running.
 */
function withLocks({ need, when }: JoinCondition, step: TaskNode, steps: TaskNode[]): ActionDefinition {
  const writes = [...new Set(listOf(step.task.writes))]
  const reads = [...new Set(listOf(step.task.reads))].filter((object) => !writes.includes(object))
  const readers = steps.filter(
    (other) => other !== step && listOf(other.task.reads).some((object) => writes.includes(object)),
  )
  const noReader = readers.length > 0 ? `${sumOf(readers.map(runningOf))} == 0` : undefined
  return {
    hold: writes.map(dataPlaceOf),
    need: [...listOf(need), ...reads.map(dataPlaceOf)],
    when: allOf(when, noReader),
  }
}
