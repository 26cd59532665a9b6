// What a user has typed is kept in the tab's session storage, so that it survives navigation, a reload and a new sign-in.
import { useState } from 'preact/hooks'

const PREFIX = 'petrel.draft.'

const storedKeys = Object.keys(sessionStorage).filter((key) => key.startsWith(PREFIX))
/** This copy is the one that is read, so a draft that does not fit in the storage still lasts until a reload. */
const drafts = new Map<string, unknown>(
  storedKeys.map((key) => [key.slice(PREFIX.length), JSON.parse(sessionStorage.getItem(key) ?? 'null')]),
)

export const draftsUnder = <T>(prefix: string): T[] =>
  [...drafts].flatMap(([key, draft]) => (key.startsWith(prefix) ? [draft as T] : []))

export const draftOf = <T>(key: string): T | undefined => drafts.get(key) as T | undefined

export function discardDraft(key: string): void {
  drafts.delete(key)
  sessionStorage.removeItem(PREFIX + key)
}

export const discardAllDrafts = (): void => [...drafts.keys()].forEach(discardDraft)

function saveDraft(key: string, draft: unknown): void {
  drafts.set(key, draft)
  try {
    sessionStorage.setItem(PREFIX + key, JSON.stringify(draft))
  } catch {
    // The storage is full. A reload must not bring back an older version of the draft.
    sessionStorage.removeItem(PREFIX + key)
  }
}

/** Works like `useState`, for a value that is kept under `key`. */
export function useDraft<T>(key: string, initial: T): [T, (draft: T) => void] {
  const [, setLatest] = useState<T>()
  const change = (draft: T): void => {
    saveDraft(key, draft)
    setLatest(draft)
  }
  return [draftOf<T>(key) ?? initial, change]
}

/** Returns the properties of a text input whose content is kept under `key`. */
export function useTextDraft(key: string): { value: string; onInput: (event: Event) => void } {
  const [value, change] = useDraft(key, '')
  return { value, onInput: (event) => change((event.currentTarget as HTMLInputElement).value) }
}
