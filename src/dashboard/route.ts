// Keeps the current page in the fragment of the address, with its search, filters and pagers, as in
// `#runs?status=failed`. Back, a reload and a copied link therefore show the same list.
import { useEffect, useState } from 'preact/hooks'

/** The browser has no event for `history.replaceState`, so the page sends this one. */
const PARAMS_CHANGED = 'paramschange'

/** A query string can hold any text but a lone surrogate, which a JSON escape keeps intact. */
const encode = (text: string): string => JSON.stringify(text).slice(1, -1)

function decode(written: string): string {
  try {
    return JSON.parse(`"${written}"`) as string
  } catch {
    return written
  }
}

export const hrefOf = (page: string, name?: string): string =>
  `#${page}${name === undefined ? '' : `?${new URLSearchParams({ name: encode(name) })}`}`

function parse(hash: string): { page: string; params: URLSearchParams } {
  const [page = '', ...query] = hash.slice(1).split('?')
  return { page, params: new URLSearchParams(query.join('?')) }
}

function useAddress(): ReturnType<typeof parse> {
  const [hash, setHash] = useState(location.hash)
  useEffect(() => {
    const onChange = (): void => setHash(location.hash)
    const events = ['hashchange', PARAMS_CHANGED]
    for (const event of events) addEventListener(event, onChange)
    // An effect runs after the page is painted, and the address may have changed by then.
    onChange()
    return () => events.forEach((event) => removeEventListener(event, onChange))
  }, [])
  return parse(hash)
}

export function useRoute(): { page: string; name: string | undefined } {
  const { page, params } = useAddress()
  return { page, name: params.getAll('name').map(decode)[0] }
}

/** Changes the address without a new entry in the browser's history, so that Back leaves the page in one step. */
function setParams(key: string, values: string[]): void {
  const { page, params } = parse(location.hash)
  params.delete(key)
  for (const value of values) params.append(key, encode(value))
  history.replaceState(null, '', params.size > 0 ? `#${page}?${params}` : `#${page}`)
  dispatchEvent(new Event(PARAMS_CHANGED))
}

/** Works like `useState`, for a list of texts that is kept in the address under `key`. */
export function useParams(key: string): [string[], (values: string[]) => void] {
  return [useAddress().params.getAll(key).map(decode), (values) => setParams(key, values)]
}

/** Works like `useState`, for a text that is kept in the address. An empty text counts as none. */
export function useParam(key: string): [string | undefined, (value?: string) => void] {
  const [[value], setValues] = useParams(key)
  return [value || undefined, (changed) => setValues(changed ? [changed] : [])]
}
