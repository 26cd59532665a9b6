import type { FairKeyView, SessionCounts, SessionView } from 'petrel'
import type { ComponentChildren } from 'preact'
import { Table } from '../parts/table.js'
import { Use } from './usage.js'

interface FairKeysProps {
  view: SessionView & { counts: SessionCounts }
  keys: FairKeyView[]
  pager: ComponentChildren
}

/** Shows each fair key's share of what is held and of the queue. It shows nothing if no request has a fair key. */
export function FairKeys({ view: { name, definition, counts }, keys, pager }: FairKeysProps) {
  if (keys.length === 0 && !pager) return null
  const permits = name.startsWith('semaphore/') ? definition.params?.permits : undefined
  return (
    <Table<FairKeyView>
      title="Fair keys"
      rows={keys}
      keyOf={({ key }) => key}
      none="This page has no fair keys."
      columns={{
        Key: ({ key }) => <span class="wraps">{key}</span>,
        ...(typeof permits === 'number'
          ? { Permits: ({ inUse }) => <Use part={inUse} whole={permits} /> }
          : counts.holders > 0 && { Holders: ({ holders }) => <Use part={holders} whole={counts.holders} /> }),
        Waiters: ({ waiters }) => <Use part={waiters} whole={counts.waiters} />,
      }}
    >
      {pager}
    </Table>
  )
}
