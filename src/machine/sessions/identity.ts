// Who has made a request, and since when it has waited or held. All of this is only for display.
import { quote } from '../../api/errors.js'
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

/**
 * Names a request's sender by its participant, label or owner, or else by its client or its lease. The details follow in
 * brackets. These texts go into replicated replies, so they give a date and never an age.
 */
function describe({ parts, label, owner, client, lease }: Request, details: (string | false)[]): string {
  const name = parts.find(({ participant }) => participant !== null)?.participant ?? label ?? owner
  const names = [name !== null && quote(name), client != null && `client ${quote(client)}`]
  if (!names.some(Boolean)) names.push(`lease ${lease}`)
  const [first, ...rest] = [...names, ...details].filter((text) => text !== false)
  return rest.length > 0 ? `${first} (${rest.join(', ')})` : `${first}`
}

export function describeHolder(grant: Request): string {
  const { fence, state, since } = grant
  return describe(grant, [
    `fence ${fence}`,
    state === 'parked' && 'parked',
    since !== undefined && `since ${isoOf(since)}`,
  ])
}

export function describeWaiter(waiter: Request): string {
  return describe(waiter, [waiter.since !== undefined && `waiting since ${isoOf(waiter.since)}`])
}
