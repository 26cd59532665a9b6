// The library's side of paged reads: these functions fetch page after page, and put the answer together.
import { assemble, valuesOf } from '../api/assemble.js'
import { PetrelError } from '../api/errors.js'
import { validateQuery } from '../api/queries.js'
import type { CompactWait, ListResults, ListItems, ListQuery, ListQueryOf, Page, PageQuery } from '../api/lists.js'
import type { Sections } from '../api/lists.js'
import type { SessionCounts, SessionView } from '../api/views/sessions.js'
import { assertDefined } from '../base/assert.js'
import { getOrAdd } from '../base/collections.js'
import { checkCount, checkOptions } from './arguments.js'
import type { ClientContext } from './context.js'

const DEFAULT_LIMIT = 1000

type Blocker = ListItems['waits']['blockers'][number]

/** Checks a caller's `limit`, and returns `otherwise` if none was given. */
export const checkLimit = (limit: unknown, otherwise = DEFAULT_LIMIT): number =>
  limit == null ? otherwise : checkCount(limit, 'limit', Number.MAX_SAFE_INTEGER)

interface ReadOptions extends Pick<PageQuery, 'section' | 'compact'> {
  /** The name of the library's call, for error messages. */
  subject: string
  limit?: number
}

async function* pagesOf(context: ClientContext, of: ListQuery, { subject, limit = Infinity, ...options }: ReadOptions) {
  // A node closes the connection on a malformed query, so what a caller gave is checked first.
  validateQuery(of, subject)
  let cursor: string | undefined
  for (let left = limit; left > 0;) {
    const query = { type: 'page', of, ...options, cursor, limit: left < Infinity ? left : undefined } as const
    const { items, next }: Page<unknown> = await context.query(query)
    yield items.slice(0, left)
    if (next === null) return
    left -= items.length
    cursor = next
  }
}

/** Reads the items of a list, or of one of its sections, up to a limit. */
export async function readItems<Query extends ListQuery>(
  context: ClientContext,
  of: Query,
  readOptions: ReadOptions,
): Promise<ListItems[Query['type']][]> {
  const all: unknown[] = []
  for await (const items of pagesOf(context, of, readOptions)) all.push(...items)
  return all as ListItems[Query['type']][]
}

/** Reads a list page by page, and assembles its items into the result of the query. */
export async function readAnswer<Query extends ListQuery>(
  context: ClientContext,
  of: Query,
  readOptions: ReadOptions,
): Promise<ListResults[Query['type']]> {
  return assemble<Query['type']>(of.type, await readItems(context, of, readOptions))
}

/**
 * Reads a list in one piece, and asks for pages only if it is too long for that. The watchdog and changes of members
 * use this, since they run during a rolling upgrade, and a node of release 0.1.0 closes the connection on a query for a
 * page.
 */
export async function readAnswerDuringUpgrade<Query extends ListQuery>(
  context: ClientContext,
  of: Query,
  subject: string,
): Promise<ListResults[Query['type']]> {
  try {
    return await context.queryChecked(of, subject)
  } catch (error) {
    if (error instanceof PetrelError && error.code === 'LIMIT') return readAnswer(context, of, { subject })
    throw error
  }
}

/**
 * Reads the waits. Waits that have the same blocker share one object for it, so that a long queue takes little memory.
 */
export async function readWaits(
  context: ClientContext,
  of: ListQueryOf<'waits'>,
  limit: number,
): Promise<ListResults['waits']> {
  const waits: ListItems['waits'][] = []
  const byText = new Map<string, Blocker>()
  for await (const items of pagesOf(context, of, { subject: 'listWaits', limit, compact: true })) {
    const described: Blocker[] = []
    const expand = (blocker: Blocker | number): Blocker => {
      if (typeof blocker === 'number') return assertDefined(described[blocker], 'the blocker')
      const shared = getOrAdd(byText, JSON.stringify(blocker), () => blocker)
      described.push(shared)
      return shared
    }
    for (const wait of items as CompactWait[]) waits.push({ ...wait, blockers: wait.blockers.map(expand) })
  }
  return assemble('waits', waits)
}

/**
 * How many entries of each of a session's lists `getSession` fetches, oldest first. A list that is not named is fetched
 * whole.
 */
export type SessionLimits = Partial<Record<'participants' | 'holders' | 'waiters' | 'fairKeys', number>>

/** Reads a session with only the start of each list, together with the lists' full lengths. */
export async function readSessionStart(
  context: ClientContext,
  name: string,
  limits: SessionLimits,
): Promise<SessionView & { counts: SessionCounts }> {
  const lists = ['participants', 'holders', 'waiters', 'fairKeys'] as const
  checkOptions(limits, [...lists], 'getSession')
  const read = (section: string, limit = Infinity) =>
    readItems(context, { type: 'session', name }, { subject: 'getSession', section, limit })
  const checked = lists.map((list) =>
    limits[list] === undefined || limits[list] === 0
      ? limits[list]
      : checkCount(limits[list], list, Number.MAX_SAFE_INTEGER),
  )
  const items = (await Promise.all([read('head'), ...lists.map((list, at) => read(list, checked[at]))])).flat()
  const { counts } = assertDefined(valuesOf<Sections['session'], 'head'>(items, 'head')[0], 'the head')
  return { ...assemble('session', items), counts }
}
