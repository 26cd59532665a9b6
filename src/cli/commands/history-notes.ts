// Adds to the output of `petrel history` what its records alone would leave an operator to misread.
import { PetrelError, quote } from '../../api/errors.js'
import { HISTORY_PAGE, type HistoryPage, type HistoryRecord } from '../../api/history.js'
import { RECIPE_NAMES, recipeOf } from '../../api/recipes.js'
import type { HistoryOptions } from '../../client/history.js'
import type { Client } from '../../client/index.js'
import { table } from '../output.js'

type Reader = Pick<Client, 'history'>

/** Returns the grants that have no later release among these records, which are newest first. */
function openGrants(records: HistoryRecord[]): HistoryRecord[] {
  const seen = new Set<number | null>()
  return records.filter(({ type, fence, outcome }) => {
    if ((type !== 'granted' && type !== 'released') || seen.has(fence)) return false
    seen.add(fence)
    return type === 'granted' && outcome === null
  })
}

/** A grant that lasts through a whole period has no record in it, so the session would seem to have been free. */
export async function describeEarlierGrants(reader: Reader, session: string, since: Date): Promise<string[]> {
  const { records, gaps, next } = await reader.history({ session, until: since, limit: HISTORY_PAGE.most })
  const grants = openGrants(records)
  const rows = grants.map(({ at, client, label, fence }) => [at, client, label, fence])
  const lines = rows.length > 0 ? table(['GRANTED', 'CLIENT', 'LABEL', 'FENCE'], rows, '  ') : []
  const oldest = grants.at(-1)?.at
  if (oldest !== undefined) {
    const isUnsure = gaps.some(({ until, kinds }) => kinds.includes('grants') && until >= oldest)
    lines.unshift(`held when the period began${isUnsure ? ', unless the release is in a gap of the history' : ''}:`)
  }
  // The latest grant or release of a lock or an election settles who held it, because it has only one holder.
  const recipe = recipeOf(session)
  const isSettled =
    (recipe === 'lock' || recipe === 'election') &&
    records.some(({ type }) => type === 'granted' || type === 'released')
  if (next !== null && !isSettled)
    lines.push(`a grant from before ${records.at(-1)?.at} may have been held when the period began, and is not shown`)
  return lines
}

async function hasRecords(reader: Reader, session: string): Promise<boolean> {
  try {
    return (await reader.history({ session, limit: 1 })).records.length > 0
  } catch (error) {
    // The longer name may be beyond the token's prefixes, or too long to be a name.
    if (error instanceof PetrelError && (error.code === 'FORBIDDEN' || error.code === 'INVALID')) return false
    throw error
  }
}

/** Names the likely mistakes in a query that has found nothing. */
export async function explainEmpty(reader: Reader, options: HistoryOptions, page: HistoryPage): Promise<string[]> {
  const { session, client, label, token } = options
  if (page.records.length > 0) return []
  if (session !== undefined && !(await hasRecords(reader, session))) {
    const meant: string[] = []
    for (const recipe of recipeOf(session) ? [] : RECIPE_NAMES)
      if (await hasRecords(reader, `${recipe}/${session}`)) meant.push(quote(`${recipe}/${session}`))
    const advice =
      meant.length > 0
        ? `Did you mean ${meant.join(' or ')}?`
        : 'Give the full name in its exact case, such as lock/NAME.'
    return [`history has nothing about a session ${quote(session)}. ${advice}`]
  }
  if ((client ?? label ?? token) === undefined) return []
  return ['--client, --label and --token-name must match the whole name, in its exact case']
}
