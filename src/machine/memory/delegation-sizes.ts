// The estimated sizes of fan-outs and of the links to child runs. `Sizing` has the rules that they must follow.
import { MIN_SHARED_LENGTH } from '../../spec/workflow/bindings.js'
import type { TaskPlan } from '../../spec/workflow/plan.js'
import type { ChildRow, ChunkRow, FanOutRow, ListRow } from '../workflows/delegation/rows.js'
import type { Run } from '../workflows/run.js'
import { type Sizing, sumOf, textBytes } from './sizing.js'

/** What an open item takes besides its rows, and roughly what it takes with them. */
export const ITEM_BYTES = 600
export const OPEN_ITEM_BYTES = 3000
/** A parsed value takes about this much for each character of its JSON, if it consists of many small parts. */
const PARSED_BYTES_PER_CHARACTER = 24

export const listBytes = (elements: string[]): number => 200 + sumOf(elements, textBytes)

/** Estimates the parsed values that a fan-out keeps, which are the long ones that its items' expressions may name. */
export function sharedBytesOf(run: Run, { fallbackChain, ancestors }: TaskPlan): number {
  const expressions = JSON.stringify(
    fallbackChain.map(({ task: { uses, fair, priority, input, sleep } }) => [uses, fair, priority, input, sleep]),
  )
  const outputs = expressions.includes('output') ? ancestors.map(({ index }) => run.tasks[index]?.output) : []
  const texts = expressions.includes('input') ? [run.row.input, ...outputs] : outputs
  return sumOf(texts, (text) =>
    text && text.length > MIN_SHARED_LENGTH ? PARSED_BYTES_PER_CHARACTER * text.length : 0,
  )
}

export const FAN_OUT_SIZING: Sizing<FanOutRow> = {
  kind: 'runs',
  bytesOf: ({ task, sharedBytes }) => 900 + 2 * textBytes(task) + sharedBytes,
}

export const LIST_SIZING: Sizing<ListRow> = {
  kind: 'runs',
  bytesOf: ({ task, elements }) => 2 * textBytes(task) + listBytes(elements),
}

export const CHUNK_SIZING: Sizing<ChunkRow> = {
  kind: 'runs',
  bytesOf: ({ task, results, doubtful, alternates }) =>
    400 +
    sumOf(alternates, (one) => 50 + textBytes(one.task)) +
    2 * textBytes(task) +
    16 * (results.length + doubtful.length) +
    sumOf(results, textBytes),
}

export const CHILD_SIZING: Sizing<ChildRow> = {
  kind: 'runs',
  bytesOf: ({ parentId, task }) => 500 + textBytes(parentId) + textBytes(task),
}
