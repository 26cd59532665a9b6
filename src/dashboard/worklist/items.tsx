import type { WorkItem } from 'petrel'
import { useEffect, useState } from 'preact/hooks'
import { discardDraft, draftOf, draftsUnder } from '../drafts.js'
import { READ_EVERY_MS, useClient, useLive } from '../live.js'
import { Empty, Reading } from '../parts/reading.js'
import { ItemCard } from './item-card.js'
import { draftKeyOf, draftPrefixOf, hasUnsavedText, type ItemDraft, type ItemHeading } from './item-draft.js'

const MAX_ITEMS = 100
/** This many items stay on the page after they have left the list. Those with unsaved text stay in any case. */
const MAX_DEPARTED = 20

interface Listing {
  items?: WorkItem[]
  /** The items that have left the list, in the order in which they left. */
  departed: ItemHeading[]
  error?: unknown
}

/** Moves the items that are no longer listed to `departed`. At first, those are the ones opened earlier in this tab. */
function updated(role: string, before: Listing, items: WorkItem[]): Listing {
  const keyOf = (heading: ItemHeading): string => draftKeyOf(role, heading)
  const listed = new Set(items.map(keyOf))
  const known = before.items ?? draftsUnder<ItemDraft>(draftPrefixOf(role)).map(({ heading }) => heading)
  const gone = [...before.departed, ...known].filter((heading) => !listed.has(keyOf(heading)))
  const dropped = gone.filter((heading) => !hasUnsavedText(draftOf(keyOf(heading)))).slice(0, -MAX_DEPARTED)
  for (const heading of dropped) discardDraft(keyOf(heading))
  return { items, departed: gone.filter((heading) => !dropped.includes(heading)) }
}

/** Shows the work items of one role, including opened items that have since left the worklist. */
export function Items({ role }: { role: string }) {
  const client = useClient()
  const [{ items, departed, error }, setListing] = useState<Listing>({ departed: [] })
  useEffect(() => {
    let retry: ReturnType<typeof setTimeout> | undefined
    let stop: (() => void) | undefined
    function onError(thrown: unknown): void {
      setListing((before) => ({ ...before, error: thrown }))
      retry = setTimeout(watch, READ_EVERY_MS)
    }
    function watch(): void {
      const onItems = (latest: WorkItem[]): void => setListing((before) => updated(role, before, latest))
      try {
        stop = client.watchWorklist(role, onItems, { limit: MAX_ITEMS, onError })
      } catch (thrown) {
        onError(thrown)
      }
    }
    watch()
    return () => {
      clearTimeout(retry)
      stop?.()
    }
  }, [client])
  // A watch waits through an outage in silence. This read fails instead, and so shows that the list is out of date.
  const check = useLive((reader) => reader.worklist(role, { limit: 1 }), [])
  const freshness = { ...check, error: error ?? check.error, readAt: items && check.readAt }

  function clearDeparted(): void {
    for (const heading of departed) discardDraft(draftKeyOf(role, heading))
    setListing((before) => ({ ...before, departed: before.departed.filter((one) => !departed.includes(one)) }))
  }
  const cards = [
    ...(items ?? []).map((item) => ({ heading: item, item })),
    ...departed.map((heading) => ({ heading, item: undefined })),
  ].sort((a, b) => a.heading.id - b.heading.id)
  const count = items?.length ?? 0
  return (
    <Reading of={freshness}>
      <div class="bar list-head">
        <div role="status">
          {count === 0 ? (
            <Empty>Nothing waits. New items appear here as they come.</Empty>
          ) : (
            <p class="faint">
              {count === MAX_ITEMS ? `The oldest ${count} items` : `${count} item${count === 1 ? '' : 's'}`}
            </p>
          )}
        </div>
        {departed.length > 0 && <button onClick={clearDeparted}>Clear ended items</button>}
      </div>
      <div class="reading">
        {cards.map(({ heading, item }) => (
          <ItemCard key={draftKeyOf(role, heading)} role={role} heading={heading} item={item} />
        ))}
      </div>
    </Reading>
  )
}
