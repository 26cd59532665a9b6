// The estimated size of a schedule. `Sizing` has the rules that it must follow.
import { LIMITS } from '../../api/limits.js'
import type { ScheduleRow } from '../schedules/rows.js'
import { type Sizing, textBytes } from './sizing.js'

/**
 * A schedule is charged in advance for its ranges of handled ticks, its latest error and the id of its latest run, so
 * that a tick never needs room for the schedule's own row.
 */
const SCHEDULE_BYTES = 2000 + LIMITS.nameLength

export const SCHEDULE_SIZING: Sizing<ScheduleRow> = {
  kind: 'schedules',
  bytesOf: ({ name, workflow, input, timing: { cron, timezone } }) =>
    SCHEDULE_BYTES +
    2 * textBytes(name) +
    textBytes(workflow) +
    textBytes(input) +
    textBytes(cron) +
    textBytes(timezone),
}
