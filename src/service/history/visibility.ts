// Decides which records a token may read.
import { covers, coversSession, type Scope } from '../../api/admin.js'
import type { Activity } from '../../api/history.js'

/** Only an admin may list the tokens, so only an admin may read how they were made. */
const ADMINS_ONLY = new Set(['create-token', 'revoke-token'])

export const coversEverything = (scope: Scope): boolean =>
  scope.kind === 'admin' || (scope.kind !== 'node' && scope.prefixes === undefined)

/**
 * Returns as much of a record as the scope may read. A token with prefixes reads only the records about its own
 * sessions, groups and workflows, and does not learn which other sessions a request has named.
 */
export function visiblePartOf<Record extends Activity>(record: Record, scope: Scope): Record | undefined {
  if (scope.kind !== 'admin' && ADMINS_ONLY.has(record.operation ?? '')) return undefined
  if (coversEverything(scope)) return record
  if (record.sessions.length === 0) return coversSubjectOf(record, scope) ? record : undefined
  const isCovered = record.sessions.map((session) => coversSession(scope, session))
  const covered = (names: string[]): string[] => names.filter((_, at) => isCovered[at])
  if (!isCovered.includes(true)) return undefined
  return { ...record, sessions: covered(record.sessions), actions: covered(record.actions) }
}

function coversSubjectOf({ operation, details }: Activity, scope: Scope): boolean {
  const { group, workflow, name } = details ?? {}
  if (typeof group === 'string') return coversSession(scope, group)
  if (typeof workflow !== 'string' || !covers(scope, workflow)) return false
  return !operation?.endsWith('-schedule') || (typeof name === 'string' && covers(scope, name))
}
