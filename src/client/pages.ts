import { checkCount } from './arguments.js'

const DEFAULT_LIMIT = 1000

/** Asks for page after page, up to a limit that a caller gave. */
export async function gather<T>(limit: unknown, pageAfter: (last: T | undefined) => Promise<T[]>): Promise<T[]> {
  const most = checkCount(limit ?? DEFAULT_LIMIT, 'limit', Number.MAX_SAFE_INTEGER)
  const all: T[] = []
  for (let page; all.length < most && (page = await pageAfter(all.at(-1))).length > 0;) all.push(...page)
  return all.slice(0, most)
}
