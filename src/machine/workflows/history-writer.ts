import { LIMITS } from '../../api/limits.js'
import type { Calendar } from '../core/calendar.js'
import type { Counters } from '../core/counters.js'
import type { MemoryBudget } from '../memory/budget.js'
import { shortened, textBytes, ERROR_TEXT_BYTES } from '../memory/sizing.js'
import type { EventRow } from './rows.js'

/** When memory is short, a history that has this many events drops its oldest for each new one. */
const FEW_EVENTS = 2

interface History {
  history: EventRow[]
  causeBytes?: number
}

/** A run keeps the event of its start, and the one that says why it is being undone. */
function dropOldest(row: History): void {
  const { history } = row
  if (!('status' in row)) return void history.shift()
  const stop = history.findLast(({ type }) => type === 'undoing')
  const at = history.findIndex((event, index) => index > 0 && event !== stop)
  if (at < history.length - 1) history.splice(at, 1)
}

/** Adds the reason that a person gave, if any. The reason comes first, because a long cause is cut at its end. */
export const withReason = (cause: string, reason: string | undefined): string =>
  reason === undefined ? cause : `${reason} (${cause})`

export type EventInput = Omit<EventRow, 'order' | 'at' | 'given'>

/**
 * Adds events to the histories of runs and tasks, and holds the current time for the rest of the workflow code. An
 * event's date is only for display, and no decision depends on it.
 */
export class HistoryWriter {
  /** The log time of the entry that is being applied. */
  now = 0
  /** The wall-clock time at the node that received the current command. It is undefined while timers are handled. */
  wall: number | undefined
  /** The cause that the caller of the current operation gave. The machine words all other causes itself. */
  givenCause: string | undefined

  constructor(
    private readonly calendar: Calendar,
    private readonly counters: Counters,
    private readonly memory: MemoryBudget,
  ) {}

  /** Converts a log time to the wall-clock time at which it is expected, for display. */
  dateOf(logTime: number): number {
    return this.calendar.dateOf(logTime)
  }

  record(row: History, { type, index, attempt, by, to, token, cause }: EventInput): EventRow {
    this.calendar.setFromCommand(this.wall)
    const at = this.dateOf(this.now)
    const order = this.counters.next('arrival')
    // A field takes memory even if it is undefined, and the events of runs that only wait have few fields.
    const event: EventRow =
      (attempt ?? by ?? cause) === undefined
        ? { order, at, type, token }
        : { order, at, type, attempt, by, token, cause: cause && this.causeToStore(cause, row) }
    if (index !== undefined) event.index = index
    if (to !== undefined) event.to = to
    if (this.memory.isEnforced && cause !== undefined && cause === this.givenCause) event.given = true
    // A first `push` would allocate room for 17 events, and most histories in a large backlog hold only one.
    row.history = row.history.concat(event)
    if (row.history.length > (this.memory.isNearCeiling ? FEW_EVENTS : LIMITS.taskEvents)) dropOldest(row)
    return event
  }

  /** Cuts a cause to the length that may be stored, and records the size of a caller's long cause for the estimates. */
  private causeToStore(cause: string, row: History): string {
    const { memory, givenCause } = this
    if (memory.isNearCeiling) return shortened(cause)
    const causeBytes = memory.isEnforced ? textBytes(givenCause) : 0
    if (causeBytes > Math.max(ERROR_TEXT_BYTES, row.causeBytes ?? 0)) row.causeBytes = causeBytes
    return cause.slice(0, LIMITS.causeLength)
  }
}

export type EventDetails = Omit<EventInput, 'type'>
