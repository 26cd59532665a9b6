// Reads one of a session's lists a page at a time, for `client.getSessionPage`.
import { inOrderOfService } from '../api/assemble.js'
import { PetrelError } from '../api/errors.js'
import type { Page, Sections } from '../api/lists.js'
import type { SessionView } from '../api/views/sessions.js'
import { checkOptions } from './arguments.js'
import type { ClientContext } from './context.js'
import { checkLimit } from './pages.js'

const LISTS = ['participants', 'holders', 'waiters', 'fairKeys'] as const
const DEFAULT_LIMIT = 100

export type SessionList = (typeof LISTS)[number]

export interface SessionPageOptions {
  /** The `next` of the previous page. */
  cursor?: string
  /** The length of the page, which is 100 by default. A request with several actions is never split, so it may add more. */
  limit?: number
}

export interface SessionPage<List extends SessionList> {
  items: SessionView[List]
  /** This is null on the last page. */
  next: string | null
}

export async function readSessionPage<List extends SessionList>(
  context: ClientContext,
  name: string,
  section: List,
  options: SessionPageOptions,
): Promise<SessionPage<List>> {
  if (!LISTS.includes(section))
    throw new PetrelError('INVALID', `getSessionPage: the list must be one of ${LISTS.join(', ')}`)
  checkOptions(options, ['cursor', 'limit'], 'getSessionPage')
  const limit = checkLimit(options.limit, DEFAULT_LIMIT)
  const values: unknown[] = []
  let next = options.cursor ?? null
  // A node also ends a page at bounds of its own, so one answer may not fill the caller's page.
  do {
    const query = { type: 'page', of: { type: 'session', name }, section, cursor: next ?? undefined } as const
    const page: Page<unknown> = await context.queryChecked({ ...query, limit: limit - values.length }, 'getSessionPage')
    for (const item of page.items) values.push((item as { value: unknown }).value)
    next = page.next
  } while (next !== null && values.length < limit)
  const items = section === 'waiters' ? inOrderOfService(values as Sections['session']['waiters'][]) : values
  return { items: items as SessionView[List], next }
}
