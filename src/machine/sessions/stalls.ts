// Keeps `SessionRow.stalledSince`, which tells a queue that stands still from one that is only long.
import type { Request } from './rows.js'
import type { Session } from './session.js'

/**
 * Notes that a request has begun to wait. A stall that earlier waiters began goes on while the session has a holder,
 * even if they have given up. A stuck lock would otherwise look healthy whenever its waiters have short timeouts.
 */
export function noteWait(session: Session, request: Request, date: number): void {
  if (request.since === undefined) return
  const { row, holderCount, waitList } = session
  if (row.stalledSince == null || (holderCount === 0 && waitList?.first === request)) row.stalledSince = date
}

/** Notes that a grant has begun or ended. */
export function noteProgress({ row, waiterCount }: Session, date: number): void {
  if (row.stalledSince != null) row.stalledSince = waiterCount > 0 ? date : null
}
