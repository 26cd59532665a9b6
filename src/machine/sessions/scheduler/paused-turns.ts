// A key can run out of waiters in the middle of its turn although it is not idle:
//
// 1. A key of weight 4 has two workers, and each asks for a lock again as soon as it has released it.
// 2. One worker releases the lock, and the other is granted it. For a moment, the key has no waiter.
// 3. If the turn ended here, the key would get one grant in each round, as if its weight were 1.
//
// The rest of the turn is therefore kept in the session's row, but only until the round ends.
import type { Turn } from '../../core/turns.js'
import type { PausedTurn, SessionRow } from '../rows.js'

/** The most paused turns that a session keeps. One more replaces the oldest. */
const MAX_PAUSED_TURNS = 16

export function pauseTurn(row: SessionRow, paused: PausedTurn): void {
  const others = row.pausedTurns?.filter(({ key, priority }) => key !== paused.key || priority !== paused.priority)
  row.pausedTurns = [...(others ?? []), paused].slice(-MAX_PAUSED_TURNS)
}

/** Removes and returns the key's paused turn, if it has one. */
export function resumeTurn(row: SessionRow, key: string, priority: number): Turn | undefined {
  const paused = row.pausedTurns?.find((one) => one.key === key && one.priority === priority)
  if (paused) keepOnly(row, (one) => one !== paused)
  return paused?.turn
}

/** Forgets the turns whose round has ended, now that a waiter at this position has been granted. */
export function expireTurns(row: SessionRow, position: number): void {
  if (row.pausedTurns) keepOnly(row, ({ roundEnd }) => position <= roundEnd)
}

function keepOnly(row: SessionRow, isKept: (paused: PausedTurn) => boolean): void {
  const kept = row.pausedTurns?.filter(isKept) ?? []
  if (kept.length > 0) row.pausedTurns = kept
  else delete row.pausedTurns
}
