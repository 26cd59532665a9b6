// Reads lists in pages for HTTP callers. A page has the same shape as the whole list, and the header Next-Cursor has
// the cursor of the next page.
import { z } from 'zod'
import { valuesOf } from '../../api/assemble.js'
import { cursorSchema, type ListResults, type ListItems, type ListQuery, type ListQueryOf } from '../../api/lists.js'
import type { Page, Sectioned, Sections } from '../../api/lists.js'
import { assertDefined } from '../../base/assert.js'
import { flag } from './input.js'
import type { Exchange } from './route.js'

export const NEXT_CURSOR = 'next-cursor'
const FIRST_PAGE = 'start'

export const pagingSchema = z.strictObject({
  cursor: cursorSchema
    .optional()
    .describe(`Asks for a page: "${FIRST_PAGE}", and then the Next-Cursor header of each page until one has none.`),
  limit: z.coerce.number().int().min(1).optional().describe('The most items that the page may hold.'),
})

export const listsFlag = (lists: string) => flag(`False leaves out ${lists}, which other routes give in pages.`)

type Paging = z.infer<typeof pagingSchema>
type Call = Pick<Exchange, 'context' | 'response'> & { query: Paging }

export const isPaged = ({ cursor, limit }: Paging): boolean => cursor !== undefined || limit !== undefined

export const cursorOf = ({ cursor }: Paging): string | undefined => (cursor === FIRST_PAGE ? undefined : cursor)

export function itemsOfPage<Item>({ response }: Pick<Call, 'response'>, { items, next }: Page<Item>): Item[] {
  if (next !== null) response.setHeader(NEXT_CURSOR, next)
  return items
}

async function readPage(call: Call, of: ListQuery, section?: string): Promise<unknown[]> {
  const { context, query } = call
  return itemsOfPage(
    call,
    await context.query({ type: 'page', of, section, cursor: cursorOf(query), limit: query.limit }),
  )
}

/** Returns the whole list, or one page of it if the caller has asked for one. */
export async function readList<Query extends ListQuery>(
  call: Call,
  of: Query,
): Promise<ListResults[Query['type']] | ListItems[Query['type']][]> {
  // For sessions, `limit` alone asks for exactly that many and not for a page, which may be shorter.
  const wantsPage = of.type === 'sessions' ? call.query.cursor !== undefined : isPaged(call.query)
  return (wantsPage ? readPage(call, of) : call.context.query(of)) as Promise<ListItems[Query['type']][]>
}

/** Returns one page of one section of a view that has several lists, such as the holders of a session. */
export async function readSection<Type extends keyof Sections, Section extends keyof Sections[Type] & string>(
  call: Call,
  of: ListQueryOf<Type> & { type: Type },
  section: Section,
): Promise<Sections[Type][Section][]> {
  return valuesOf((await readPage(call, of, section)) as Sectioned<Sections[Type]>[], section)
}

/** Returns a view without its lists. */
export async function readHead<Type extends 'session' | 'group' | 'run'>(
  call: Omit<Call, 'query'>,
  of: ListQueryOf<Type> & { type: Type },
): Promise<Sections[Type]['head']> {
  const [head] = await readSection<Type, 'head'>({ ...call, query: {} }, of, 'head')
  return assertDefined(head, 'the head')
}
