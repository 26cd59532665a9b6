import type { HistoryRecord } from 'petrel'
import { describeGap, detailsOf, eventOf } from '../../api/history-text.js'
import { timeOf } from '../format.js'
import { SCAN, useLive } from '../live.js'
import { Badge, type Tone } from '../parts/badge.js'
import { usePager } from '../parts/pager.js'
import { Reading } from '../parts/reading.js'
import { Table } from '../parts/table.js'
import { LongText } from '../parts/value.js'
import { Who } from './requester.js'

const RECORDS_PER_PAGE = 20

const localTimeOf = (iso: string): string => timeOf(Date.parse(iso))

function toneOf({ type, outcome }: HistoryRecord): Tone {
  if (type === 'admin') return 'waiting'
  if (outcome === 'forced' || outcome === 'revoked' || outcome === 'lease-lost') return 'bad'
  return type === 'granted' ? 'busy' : 'plain'
}

/**
 * Shows what has happened in a session, and the periods for which records may be missing. `acts` counts the user's own
 * changes, so that each is shown without the usual pause.
 */
export function SessionHistory({ session, acts }: { session: string; acts: number }) {
  const pager = usePager('history', String)
  const before = pager.cursor
  const live = useLive((client) => client.history({ session, before, limit: RECORDS_PER_PAGE }), [before, acts], SCAN)
  const { records = [], gaps = [], next = null } = live.value ?? {}
  return (
    <Reading of={live}>
      <Table<HistoryRecord>
        title="History, newest first"
        rows={records}
        keyOf={({ id }) => id}
        none="There are no records."
        columns={{
          When: ({ at }) => localTimeOf(at),
          Event: (record) => <Badge tone={toneOf(record)}>{eventOf(record)}</Badge>,
          Who: (record) =>
            (record.client ?? record.label ?? record.lease) !== null && <Who of={{ ...record, participant: null }} />,
          Fence: ({ fence }) => fence !== null && `${fence}`,
          ...(records.some(({ token }) => token !== null) && { Token: ({ token }) => token }),
          Details: (record) => <LongText text={detailsOf(record)} />,
        }}
      >
        {pager.buttonsTo(next)}
        {gaps.map((gap) => (
          <p class="note waiting">Gap: {describeGap(gap, localTimeOf)}.</p>
        ))}
      </Table>
    </Reading>
  )
}
