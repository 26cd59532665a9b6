import type { HolderView } from '../../api/views/sessions.js'
import { type Calendar, isoOf } from '../core/calendar.js'
import { isTaskRequester } from '../core/leases.js'
import type { Request } from './rows.js'

/** Says what a revoked grant waits for before its tokens move, and until when. `Grants.revoke` has the rules. */
export function revocationOf(
  { lease, hold, since }: Request,
  calendar: Calendar,
): Pick<HolderView, 'revoked' | 'revokedWaitsFor' | 'revokedUntil'> {
  if (hold?.revokedAs == null) return { revoked: false, revokedWaitsFor: null, revokedUntil: null }
  const revokedUntil = hold.due === null || since === undefined ? null : isoOf(calendar.dateOf(hold.due))
  const revokedWaitsFor = hold.orphaned
    ? "the owner's earlier holder to confirm that it has stopped, or to lose its lease"
    : isTaskRequester(lease)
      ? "the run's workers to confirm that they have stopped, or to lose their leases"
      : 'its holder to confirm that it has stopped'
  return { revoked: true, revokedWaitsFor, revokedUntil }
}
