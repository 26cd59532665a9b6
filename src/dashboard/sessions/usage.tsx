// The parts of the tables that show how much of each limit is in use.
import type { LimitUsage } from 'petrel'
import type { ComponentChildren } from 'preact'
import { counted } from '../format.js'
import { Age } from '../parts/age.js'
import { Badge } from '../parts/badge.js'
import { hrefOf } from '../route.js'
import { Who } from './requester.js'

/** Shows a number as a part of a whole, or alone if there is no whole. */
export function Use({ part, whole }: { part: number; whole: number | null }) {
  if (!whole) return <>{counted(part)}</>
  return (
    <span class="use">
      <progress aria-hidden max={whole} value={part} /> {counted(part)} of {counted(whole)}
    </span>
  )
}

export const USAGE_COLUMNS: Record<string, (row: LimitUsage) => ComponentChildren> = {
  Session: ({ name }) => <a href={hrefOf('cluster', name)}>{name}</a>,
  'In use': ({ inUse, capacity }) => <Use part={inUse} whole={capacity} />,
  Waiters: ({ waiters }) => waiters,
  'Stalled for': ({ stalledSince }) => <Age since={stalledSince} />,
  'Longest wait': ({ waitingSince }) => <Age since={waitingSince} />,
  'Longest hold': ({ holder }) => <Age since={holder?.since} />,
  'Held by': ({ holder }) =>
    holder && (
      <>
        <Who of={holder} />
        {holder.parked ? (
          <Badge tone="bad">parked</Badge>
        ) : (
          holder.revoked && <Badge tone="waiting">being revoked</Badge>
        )}
      </>
    ),
}
