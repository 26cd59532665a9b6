// The rules that end a wait early or keep a request out of a queue: superseding, cancelling and `maxWaiters`.
import { hash } from 'node:crypto'
import { type Failure, PetrelError, quote } from '../../api/errors.js'
import type { AuthToken } from '../core/auth-tokens.js'
import type { Leases } from '../core/leases.js'
import type { QuotaTable } from './quota-table.js'
import type { RequestTable } from './request-table.js'
import type { Request } from './rows.js'
import type { Authorized } from './targets.js'

export const SUPERSEDED: Failure = {
  code: 'SUPERSEDED',
  message: 'a later request with the same supersede key has replaced this one',
}

export const CANCELLED: Failure = { code: 'REVOKED', message: 'an operator cancelled the wait' }

/**
 * Returns a digest that is equal for requests of which the later supersedes the earlier. The token's name is a part of
 * it, so that one tenant cannot end another's wait by choosing the same key.
 */
export function supersedeDigestOf(key: string, tokenName: string | undefined, { parts }: Request): string {
  const things = parts.map(({ session, action }) => JSON.stringify([session, action])).sort()
  return hash('sha256', JSON.stringify([key, tokenName ?? null, things]), 'base64url')
}

/** Returns the error for a request that has to wait, if one of its sessions has as many waiters as its quota allows. */
export function fullQueueError(quotaTable: QuotaTable, targets: Authorized[]): PetrelError | undefined {
  for (const { session } of targets) {
    const most = quotaTable.settingFor(session.name, 'maxWaiters')
    if (most === undefined || (session.waitList?.size ?? 0) < most) continue
    const quota = `the quota of ${quote(session.name)} has maxWaiters ${most}`
    return new PetrelError('LIMIT', `the request would have to wait, and the queue is full: ${quota}`)
  }
  return undefined
}

/** Finds the waiter that is to be cancelled. A token that is not an admin's may cancel only the requests made with it. */
export function findCancellable(
  requestTable: RequestTable,
  leases: Leases,
  { session, id }: { session: string; id: string },
  token: AuthToken | undefined,
): Request {
  const [lease = 0, seq = 0] = id.split('/').map(Number)
  const request = requestTable.get(lease, seq)
  if (request?.state !== 'waiting' || !request.parts.some((part) => part.session === session)) {
    const hint = 'it may have been granted or withdrawn'
    throw new PetrelError('NOT_FOUND', `the session ${quote(session)} has no waiter with the id ${id}; ${hint}`)
  }
  if (!token || token.scope.kind === 'admin' || leases.get(lease)?.token === token.id) return request
  throw new PetrelError('FORBIDDEN', `the token ${quote(token.name)} is not an admin's, and did not make that request`)
}
