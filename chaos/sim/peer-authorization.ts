// Models the transport's rule for which nodes may open a link. A membership proof is represented by its signers' keys
// alone, without signatures.
import type { Member, MemberId } from '../../src/raft/types.js'

/** The identity of one end of a link, and the membership that it knows. */
export interface LinkEnd {
  id: MemberId
  key: string | undefined
  members: Member[]
  lastId: MemberId
}

const entryOf = ({ members }: LinkEnd, id: MemberId): Member | undefined => members.find((member) => member.id === id)

export const introductionsOf = (end: LinkEnd): string[] => entryOf(end, end.id)?.introductions ?? []

export function knows(end: LinkEnd, other: LinkEnd): boolean {
  return end.members.some(({ id, key }) => id === other.id && key === other.key)
}

export function hasRemoved(end: LinkEnd, { id }: LinkEnd): boolean {
  return id <= end.lastId && !entryOf(end, id)
}

/**
 * Returns whether two nodes can open a link. The node with the higher id dials. The other node accepts a member that it
 * knows, or a newer member whose proof is signed by a member that it knows.
 */
export function canLink(a: LinkEnd, b: LinkEnd): boolean {
  const [dialler, answerer] = a.id > b.id ? [a, b] : [b, a]
  if (!knows(dialler, answerer)) return false
  if (knows(answerer, dialler)) return true
  return dialler.id > answerer.lastId && answerer.members.some(({ key }) => introductionsOf(dialler).includes(key))
}
