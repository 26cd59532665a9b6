import { createContext } from 'preact'
import { useContext, useState } from 'preact/hooks'

const NAME_KEY = 'petrel.person'

/** Holds the name under which the user's changes appear in histories. It is always the name in this tab's box. */
export const PersonContext = createContext('')

export const usePerson = (): string => useContext(PersonContext)

/** Each tab has its own name, so typing in one never changes another. A new tab starts with the name last typed. */
export function useTypedName(): [string, (name: string) => void] {
  const [name, setName] = useState(() => {
    const initial = sessionStorage.getItem(NAME_KEY) ?? localStorage.getItem(NAME_KEY) ?? ''
    sessionStorage.setItem(NAME_KEY, initial)
    return initial
  })
  const rename = (typed: string): void => {
    setName(typed)
    for (const storage of [sessionStorage, localStorage]) storage.setItem(NAME_KEY, typed)
  }
  return [name, rename]
}
