// Checks and plans the keys with which a task repeats, `until`, `every` and `maxRepeats`, and a task's timeouts.
import type { Task } from '../../api/workflow.js'
import { type Duration, DURATION_FORMS, toMilliseconds, toWaitMs, WAIT_FORMS } from '../../base/duration.js'
import { DefinitionError } from '../definition-error.js'
import type { Formula } from './bindings.js'
import { checkExpression, type Site } from './check-expression.js'
import { formulaOf } from './expression.js'
import { pathOf, type TaskNode } from './graph.js'

export interface RepeatPlan {
  until: Formula<boolean>
  everyMs: number
  maxRepeats: number
  /** The time that all the iterations together may take. */
  timeoutMs: number | null
}

export function repeatPlanOf({ until, every, maxRepeats = Infinity, timeout }: Task): RepeatPlan | undefined {
  if (until === undefined) return undefined
  const timeoutMs = toWaitMs(timeout) ?? null
  return { until: formulaOf(until, 'boolean'), everyMs: toWaitMs(every) ?? 0, maxRepeats, timeoutMs }
}

export function checkRepeat({ step, steps, input }: Omit<Site, 'path'>): void {
  const { until, every, forEach, sleep } = step.task
  const path = pathOf(step, 'until')
  if (until === undefined) {
    const stray = (['every', 'maxRepeats', 'attemptTimeout'] as const).find((key) => key in step.task)
    if (stray) throw new DefinitionError(pathOf(step, stray), 'it needs until, the condition that ends the repeats')
    return
  }
  if (forEach !== undefined)
    throw new DefinitionError(
      path,
      'one task cannot have both forEach and until; put one of them in a child workflow, and start that with run',
    )
  if (sleep !== undefined)
    throw new DefinitionError(
      path,
      'a sleep has no output to test; to sleep until a time, write sleep: { until: TIME }',
    )
  if (every !== undefined && toWaitMs(every) !== 0) checkSpan(step, 'every', every, true)
  // Unlike any other expression, `until` may read the output of its own task.
  const withOwnOutput = { ...step, ancestors: new Set([...step.ancestors, step]) }
  checkExpression(until, 'boolean', { step: withOwnOutput, steps, input, path })
}

/** A wait for a signal or a whole repetition may last for years. Any other timeout must fit a worker's timer. */
export function checkTimeout(step: TaskNode): void {
  const { timeout, attemptTimeout, waitFor, until } = step.task
  if (timeout !== undefined) checkSpan(step, 'timeout', timeout, (waitFor ?? until) !== undefined)
  if (attemptTimeout !== undefined) checkSpan(step, 'attemptTimeout', attemptTimeout, waitFor !== undefined)
}

function checkSpan(step: TaskNode, key: string, span: Duration, mayBeLong: boolean): void {
  const ms = mayBeLong ? toWaitMs(span) : toMilliseconds(span)
  if (ms === undefined)
    throw new DefinitionError(pathOf(step, key), `expected a duration: ${mayBeLong ? WAIT_FORMS : DURATION_FORMS}`)
  if (ms === 0) throw new DefinitionError(pathOf(step, key), 'must be at least 1ms')
}
