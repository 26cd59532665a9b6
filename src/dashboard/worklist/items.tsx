import type { WorkItem } from 'petrel'
import { useEffect, useState } from 'preact/hooks'
import { discardDraft, draftOf, draftsUnder } from '../drafts.js'
import { READ_EVERY_MS, useClient, useLive } from '../live.js'
import { PAGE_SIZE, usePager } from '../parts/pager.js'
import { Empty, Reading } from '../parts/reading.js'
import { ItemCard } from './item-card.js'
import { draftKeyOf, draftPrefixOf, hasUnsavedText, type ItemDraft, type ItemHeading } from './item-draft.js'

/** This many items stay on the page after they have left the list. Those with unsaved text stay in any case. */
const MAX_DEPARTED = 20

interface Listing {
  /** The page begins after the item with this id. */
  after?: number
  /** The page's items, and then the first item of the next page. */
  items?: WorkItem[]
  /** The items that have left the list, in the order in which they left. */
  departed: ItemHeading[]
  error?: unknown
}

/** Moves the items that are no longer listed to `departed`. At first, those are the ones opened earlier in this tab. */
function updated(role: string, earlier: Listing, after: number, items: WorkItem[]): Listing {
  const before: Listing = earlier.after === after ? earlier : { departed: [] }
  const isOnPage = ({ id }: ItemHeading): boolean => id > after && id < (items[PAGE_SIZE]?.id ?? Infinity)
  const keyOf = (heading: ItemHeading): string => draftKeyOf(role, heading)
  const listed = new Set(items.map(keyOf))
  const known = before.items ?? draftsUnder<ItemDraft>(draftPrefixOf(role)).map(({ heading }) => heading)
  const gone = [...before.departed, ...known].filter((heading) => isOnPage(heading) && !listed.has(keyOf(heading)))
  const dropped = gone.filter((heading) => !hasUnsavedText(draftOf(keyOf(heading)))).slice(0, -MAX_DEPARTED)
  for (const heading of dropped) discardDraft(keyOf(heading))
  return { after, items, departed: gone.filter((heading) => !dropped.includes(heading)) }
}

/** Shows the work items of one role, including opened items that have since left the worklist. */
export function Items({ role }: { role: string }) {
  const client = useClient()
  const pager = usePager('after', Number)
  const after = pager.cursor ?? 0
  const [{ items, departed, error }, setListing] = useState<Listing>({ departed: [] })
  useEffect(() => {
    let retry: ReturnType<typeof setTimeout> | undefined
    let stop: (() => void) | undefined
    function onError(thrown: unknown): void {
      setListing((before) => ({ ...before, error: thrown }))
      retry = setTimeout(watch, READ_EVERY_MS)
    }
    function watch(): void {
      const onItems = (latest: WorkItem[]): void => setListing((before) => updated(role, before, after, latest))
      try {
        stop = client.watchWorklist(role, onItems, { after, limit: PAGE_SIZE + 1, onError })
      } catch (thrown) {
        onError(thrown)
      }
    }
    watch()
    return () => {
      clearTimeout(retry)
      stop?.()
    }
  }, [client, after])
  // A watch waits through an outage in silence. This read fails instead, and so shows that the list is out of date.
  const check = useLive((reader) => reader.worklist(role, { limit: 1 }), [])
  const freshness = { ...check, error: error ?? check.error, readAt: items && check.readAt }

  function clearDeparted(): void {
    for (const heading of departed) discardDraft(draftKeyOf(role, heading))
    setListing((before) => ({ ...before, departed: before.departed.filter((one) => !departed.includes(one)) }))
  }
  const cards = [
    ...(items ?? []).slice(0, PAGE_SIZE).map((item) => ({ heading: item, item })),
    ...departed.map((heading) => ({ heading, item: undefined })),
  ].sort((a, b) => a.heading.id - b.heading.id)
  const count = Math.min(items?.length ?? 0, PAGE_SIZE)
  const pageButtons = pager.buttons(items ?? [], ({ id }) => id)
  return (
    <Reading of={freshness}>
      <div class="bar list-head">
        <div role="status">
          {count === 0 ? (
            <Empty>
              {after === 0 ? 'Nothing waits. New items appear here as they come.' : 'This page has no items.'}
            </Empty>
          ) : (
            <p class="faint">
              {count} item{count === 1 ? '' : 's'}
              {pageButtons && ' on this page, oldest first'}
            </p>
          )}
        </div>
        {departed.length > 0 && <button onClick={clearDeparted}>Clear ended items</button>}
        {pageButtons}
      </div>
      <div class="reading">
        {cards.map(({ heading, item }) => (
          <ItemCard key={draftKeyOf(role, heading)} role={role} heading={heading} item={item} />
        ))}
      </div>
    </Reading>
  )
}
