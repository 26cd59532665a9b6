// The view of how much of each limit is in use, which `petrel top` and the dashboard show.
import type { z } from 'zod'
import { boolean, integer, object, text } from './fields.js'
import { identityFields } from './sessions.js'

export const limitUsageSchema = object({
  /** The name of the session, such as `lock/report`. */
  name: text,
  protocol: text,
  /** The permits that are held, or the tokens of a rate that are spent. For other sessions it is the number of holders. */
  inUse: integer.describe('Permits held, or tokens of a rate spent. For other sessions, the number of holders.'),
  /** The most that can be in use. Null for a readers-writer lock, a barrier and a protocol of your own. */
  capacity: integer.nullable().describe('Null unless the session is a lock, a semaphore, a rate or an election.'),
  holders: integer,
  waiters: integer,
  /** When the oldest waiter began to wait, as an ISO 8601 time. */
  waitingSince: text.nullable().describe('When the oldest waiter began to wait, in ISO 8601.'),
  /**
   * Since when requests have waited here without any grant beginning or ending, as an ISO 8601 time. Waiters that have
   * given up count too. Null if nobody waits, and for an election that has a leader, whose candidates are meant to wait.
   */
  stalledSince: text.nullable().describe('Since when requests have waited without any grant beginning or ending.'),
  /** The holder of the oldest grant, or null if nothing is held. */
  holder: object({
    ...identityFields,
    label: text.nullable(),
    participant: text.nullable(),
    /** Null once a parked or owned grant has outlived its lease. */
    lease: integer.nullable(),
    fence: integer,
    parked: boolean,
    revoked: boolean,
  })
    .nullable()
    .describe('The holder of the oldest grant.'),
})

/** How much of one session is in use, and how long its oldest waiter and holder have been there. */
export type LimitUsage = z.infer<typeof limitUsageSchema>
