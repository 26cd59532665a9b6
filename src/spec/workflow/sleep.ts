// Checks and plans a task's `sleep`.
import { PetrelError, quote } from '../../api/errors.js'
import type { Task } from '../../api/workflow.js'
import { type Duration, toWaitMs, WAIT_FORMS } from '../../base/duration.js'
import { parseIsoTime, TIME_FORMS } from '../../base/iso-time.js'
import { DefinitionError, type Path } from '../definition-error.js'
import type { Formula } from './bindings.js'
import { formulaOf } from './expression.js'
import { pathOf, type TaskNode } from './graph.js'
import type { ResultKind } from './syntax.js'

/** A sleep lasts for some milliseconds of log time, or until a wall-clock time in milliseconds since 1970. */
export type Sleep = { forMs: number } | { until: number }

const OTHER_KINDS = ['user', 'waitFor', 'run'] as const
const KEYS_FOR_WORK = [
  ...(['uses', 'fair', 'priority', 'reads', 'writes', 'transactional', 'recoverWithin'] as const),
  ...(['retry', 'timeout', 'alternate'] as const),
]
/** Longer text is refused unread, so that the cost of reading a computed duration is bounded. */
const MAX_TEXT_LENGTH = 64

export function checkSleep(step: TaskNode, check: (text: string, type: ResultKind, path: Path) => void): void {
  const { task } = step
  const { sleep } = task
  if (sleep === undefined) return
  const kind = OTHER_KINDS.find((key) => key in task)
  if (kind) throw new DefinitionError(pathOf(step, kind), `a task cannot have both sleep and ${kind}; use two tasks`)
  const stray = KEYS_FOR_WORK.find((key) => key in task)
  if (stray) throw new DefinitionError(pathOf(step, stray), `a task with sleep only waits, so it takes no ${stray}`)
  const path = pathOf(step, 'sleep')
  if (typeof sleep !== 'object') {
    if (toWaitMs(sleep) === undefined) throw new DefinitionError(path, explainBadSleep(String(sleep)))
  } else if ('cel' in sleep) check(sleep.cel, 'duration', [...path, 'cel'])
  else if (typeof sleep.until === 'object') check(sleep.until.cel, 'time', [...path, 'until', 'cel'])
  else if (parseIsoTime(sleep.until) === undefined)
    throw new DefinitionError([...path, 'until'], `expected ${TIME_FORMS}; or { cel: EXPRESSION }`)
}

function explainBadSleep(text: string): string {
  if (parseIsoTime(text) !== undefined) return `to sleep until a time, write { until: ${text} }`
  if (/^(input|output|item)\b/.test(text))
    return `to compute the duration, write { cel: ${text.slice(0, MAX_TEXT_LENGTH)} }`
  if (/^[\d.]+ *(M|mo|months?|y|years?)$/.test(text))
    return 'months and years differ in length, so give days, as in 30d, or write { until: TIME }'
  return 'expected a duration such as 30d, in the units ms, s, m, h and d, up to ten years (3653d); or { cel: EXPRESSION }, or { until: TIME }'
}

export function sleepFormulaOf({ sleep }: Task): Formula<Sleep> | undefined {
  if (sleep === undefined) return undefined
  if (typeof sleep !== 'object') return () => sleepFor(sleep)
  if ('cel' in sleep) {
    const durationFor = formulaOf(sleep.cel, 'duration')
    return (bindings) => sleepFor(durationFor(bindings))
  }
  const { until } = sleep
  const timeFor = typeof until === 'string' ? () => until : formulaOf(until.cel, 'time')
  return (bindings) => sleepUntil(timeFor(bindings))
}

function sleepFor(duration: Duration): Sleep {
  const forMs = String(duration).length > MAX_TEXT_LENGTH ? undefined : toWaitMs(duration)
  if (forMs === undefined) throw refusal(duration, `a duration: ${WAIT_FORMS}`)
  return { forMs }
}

function sleepUntil(time: string): Sleep {
  const until = parseIsoTime(time)
  if (until === undefined) throw refusal(time, TIME_FORMS)
  return { until }
}

const refusal = (value: Duration, expected: string): PetrelError =>
  new PetrelError('INVALID', `${typeof value === 'string' ? quote(value) : value} is not ${expected}`)
