// What a client is told about a request that spends from a rate, so that it can tell whether the grant is late.
import type { Spending } from '../../api/grant-age.js'
import type { Request } from './rows.js'
import type { SessionTable } from './session-table.js'

/**
 * Returns undefined for a request that spends nothing. So it does for a member of a `together` group, whose grant cannot
 * be replaced without those of the other members.
 */
export function spendingOf(sessionTable: SessionTable, { parts }: Request, now: number): Spending | undefined {
  let per = Infinity
  for (const { session, action } of parts) {
    const { spend, group } = sessionTable.find(session).action(action)
    if (spend && !group) per = Math.min(per, spend.ms)
  }
  return per === Infinity ? undefined : { at: now, per }
}

/** Replies are stored and compared, so the reply to a request that spends nothing must not even have the key. */
export const spendingField = (spending: Spending | undefined): { spending: Spending } | undefined =>
  spending && { spending }
