// Describes history's records and gaps in words, for the command line and the dashboard.
import { describePeriod } from '../base/duration.js'
import { type HistoryGap, type HistoryRecord, RECORD_KINDS } from './history.js'

const CAUSES: Record<HistoryGap['reason'], string> = {
  trimmed: "they were beyond the history's age or size",
  snapshot: 'the node caught up from a snapshot',
  restored: 'the cluster was restored from a backup or recovered',
  'not-recorded': 'the node was not recording',
  overloaded: "the node's disk was too slow, or failing",
  'disk-full': "the node's disk was nearly full",
  damaged: 'a file is damaged or missing',
}

const KINDS = { grants: 'grants', changes: 'changes that clients may make', admin: 'acts that need an admin' }

export function eventOf({ type, outcome, operation }: HistoryRecord): string {
  if (operation !== null) return operation === 'resolve' ? 'force release' : operation
  return outcome === null ? type : `${type} (${outcome})`
}

export function detailsOf({ type, sessions, actions, lease, waitedMs, heldMs, details }: HistoryRecord): string {
  if (type === 'lease-lost') return `lease ${lease}`
  const fields = Object.entries(details ?? {}).filter(([field]) => field !== 'fence')
  return [
    ...(sessions.length > 0 && actions.length > 0 ? [actions.join(' + ')] : []),
    ...(heldMs !== null ? [`held ${describePeriod(heldMs)}`] : waitedMs ? [`waited ${describePeriod(waitedMs)}`] : []),
    ...fields.map(([field, value]) => `${field}=${typeof value === 'string' ? value : JSON.stringify(value)}`),
  ].join(', ')
}

export function describeGap(
  { since, until, reason, kinds }: HistoryGap,
  formatTime = (iso: string): string => iso,
): string {
  const what =
    kinds.length === RECORD_KINDS.length ? 'records' : `records of ${kinds.map((kind) => KINDS[kind]).join(' and ')}`
  const period = since === null ? `before ${formatTime(until)}` : `from ${formatTime(since)} to ${formatTime(until)}`
  return `${what} may be missing ${period}, because ${CAUSES[reason]}`
}
