// Keeps the current page in the fragment of the address, as in `#runs?name=order-1`.
import { useEffect, useState } from 'preact/hooks'

/** The name goes in a query string, which can hold any name. JSON escapes keep a lone surrogate intact. */
export const hrefOf = (page: string, name?: string): string =>
  `#${page}${name === undefined ? '' : `?${new URLSearchParams({ name: JSON.stringify(name).slice(1, -1) })}`}`

function read(): { page: string; name: string | undefined } {
  const [page = '', query] = location.hash.slice(1).split('?')
  const written = new URLSearchParams(query).get('name')
  try {
    return { page, name: written === null ? undefined : (JSON.parse(`"${written}"`) as string) }
  } catch {
    return { page, name: written ?? undefined }
  }
}

export function useRoute(): ReturnType<typeof read> {
  const [route, setRoute] = useState(read)
  useEffect(() => {
    const onChange = (): void => setRoute(read())
    addEventListener('hashchange', onChange)
    return () => removeEventListener('hashchange', onChange)
  }, [])
  return route
}
