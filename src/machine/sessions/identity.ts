// Who has made a request, and since when it has waited or held. All of this is only for display.
import { isoOf } from '../core/calendar.js'
import type { Request } from './rows.js'

/** Notes that a request has been granted at this date. The leader's clock may have been set back during the wait. */
export function dateGrant(request: Request, date: number): void {
  if (request.since === undefined) return
  request.waitedMs = Math.max(0, date - request.since)
  request.since = date
}

/** Returns the fields that every view of a holder or a waiter has. */
export const identityOf = ({ client, since }: Request): { client: string | null; since: string | null } => ({
  client: client ?? null,
  since: isoOf(since),
})
