// Finds sessions by a text in their names, or in the labels and clients of their holders and waiters.
import type { SortedList } from '../../base/sorted-list.js'
import { above, keyAt, type ListEntry, type Listing, type ListPosition, merged } from '../core/listing.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'

/** The second key of a position says how far the search of a session has come. */
const STAGE = { holders: 0, waiters: 1, done: 2 }

/** Yields a session's holders and then its waiters, from a position on, each with its own position. */
function* requestsOf(session: Session, after: ListPosition): Generator<[Request, ListPosition], undefined> {
  const { name } = session
  const [stage, key] = [keyAt(after, 1, STAGE.holders), keyAt(after, 2, -Infinity)]
  if (stage === STAGE.holders) {
    const fenceOf = ({ fence }: Request): number => fence
    const lists = session.holders().map(([, grants]) => above(grants, key, fenceOf))
    for (const grant of lists.length === 1 && lists[0] ? lists[0] : merged(lists, fenceOf))
      yield [grant, [name, STAGE.holders, grant.fence]]
  }
  for (const waiter of session.waitList?.from(({ arrival }) => stage === STAGE.waiters && arrival <= key) ?? [])
    yield [waiter, [name, STAGE.waiters, waiter.arrival]]
}

const noItems = (): never[] => []

/**
 * Lists by name the sessions that match a search, which ignores case and outer spaces. `select` returns the function that
 * describes a session, or undefined to leave the session out without searching it. A search yields an empty entry for
 * each request that it examines, so a reader can pause in the middle of a session that has a long queue.
 */
export function searchSessions<Item>(
  sessions: SortedList<Session>,
  text: string | undefined,
  select: (session: Session) => (() => Item[]) | undefined,
): Listing<Item> {
  const search = text?.trim().toLowerCase() ?? ''
  const matches = (field: string | null | undefined): boolean => field?.toLowerCase().includes(search) === true

  function* searchRequests(session: Session, after: ListPosition): Generator<ListEntry<never>, boolean> {
    for (const [request, position] of requestsOf(session, after)) {
      if (matches(request.label) || matches(request.client)) return true
      yield { position, items: noItems }
    }
    return false
  }

  return function* (after) {
    const last = keyAt(after, 0, '')
    const isLastDone = keyAt(after, 1, STAGE.done) === STAGE.done
    for (const session of sessions.from(({ name }) => (isLastDone ? name <= last : name < last))) {
      const { name } = session
      const items = select(session)
      const isListed =
        items && (search === '' || matches(name) || (yield* searchRequests(session, name === last ? after : [])))
      yield { position: [name, STAGE.done], items: isListed ? items : noItems }
    }
  }
}
