// Remembers which attempts won before a restart. Such an attempt must never be answered as refused:
//
// 1. A transaction's result is accepted, and its worker crashes before it gets the reply.
// 2. Another worker carries out the commit. The run fails, is undone and is restarted, and the task runs again.
// 3. The first worker returns and reports again. If it were refused, it would roll back what has been committed.
import type { TaskRow } from '../rows.js'

const MAX_FORMER_WINNERS = 4

/** Returns the change to the row of a task that a restart resets. */
export function withFormerWinner({ winner, formerWinners = [] }: TaskRow): Partial<TaskRow> {
  if (winner === null || formerWinners.includes(winner)) return {}
  return { formerWinners: [...formerWinners, winner].slice(-MAX_FORMER_WINNERS) }
}

/** Tells whether an attempt won before a restart, or is so old that the task no longer knows. */
export function outcomeBeforeRestart({ formerWinners = [] }: TaskRow, fence: number): 'won' | 'forgotten' | undefined {
  if (formerWinners.includes(fence)) return 'won'
  return fence < (formerWinners.at(-MAX_FORMER_WINNERS) ?? 0) ? 'forgotten' : undefined
}
