// The name under which this browser's user appears in histories.
const PERSON = 'petrel.person'

export const savedPerson = (): string => localStorage.getItem(PERSON) ?? ''
export const savePerson = (name: string): void => localStorage.setItem(PERSON, name)
