// The transport's rule for who may link to whom. An introduction is its signer's key, with no signature.
import type { Member, MemberId } from '../../src/raft/types.js'

/** What one end of a link knows. */
export interface Party {
  id: MemberId
  key: string | undefined
  members: Member[]
  lastId: MemberId
}

const entryOf = ({ members }: Party, id: MemberId): Member | undefined => members.find((member) => member.id === id)

export const introductionsOf = (party: Party): string[] => entryOf(party, party.id)?.introductions ?? []

export function knows(party: Party, other: Party): boolean {
  return party.members.some(({ id, key }) => id === other.id && key === other.key)
}

export function hasRemoved(party: Party, { id }: Party): boolean {
  return id <= party.lastId && !entryOf(party, id)
}

/** The one with the higher id dials, and the other admits a member, or a newcomer that one of its members vouches for. */
export function canLink(a: Party, b: Party): boolean {
  const [dialler, answerer] = a.id > b.id ? [a, b] : [b, a]
  if (!knows(dialler, answerer)) return false
  if (knows(answerer, dialler)) return true
  return dialler.id > answerer.lastId && answerer.members.some(({ key }) => introductionsOf(dialler).includes(key))
}
