import { useEffect, useState } from 'preact/hooks'
import { useParam } from '../route.js'

/** A search may pass over every session, so it begins only when the user has stopped typing for this long. */
const TYPING_PAUSE_MS = 250

/** Returns a search field whose text is kept in the address, and the text to search for, without its outer spaces. */
export function useSearch(label: string, onChange: () => void) {
  const [typed = '', setTyped] = useParam('search')
  const [search, setSearch] = useState(typed.trim())
  useEffect(() => {
    const timer = setTimeout(() => setSearch(typed.trim()), TYPING_PAUSE_MS)
    return () => clearTimeout(timer)
  }, [typed])
  const field = (
    <input
      type="search"
      value={typed}
      aria-label={label}
      placeholder="Name, label or client"
      onInput={(event) => {
        setTyped(event.currentTarget.value)
        onChange()
      }}
    />
  )
  return { search, field }
}
