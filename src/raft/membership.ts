import type { MemberId, Membership } from './types.js'

type Electorate = Pick<Membership, 'voters' | 'outgoing'>

export function isVoter({ voters, outgoing }: Electorate, id: MemberId): boolean {
  return voters.includes(id) || outgoing.includes(id)
}

/** The highest value that a majority has reached, in both halves of a joint membership. */
export function quorumValue({ voters, outgoing }: Electorate, valueOf: (id: MemberId) => number): number {
  const majorityValue = (ids: MemberId[]): number => ids.map(valueOf).sort((a, b) => b - a)[ids.length >> 1] ?? 0
  return outgoing.length === 0 ? majorityValue(voters) : Math.min(majorityValue(voters), majorityValue(outgoing))
}

export function hasQuorum(membership: Electorate, agrees: (id: MemberId) => boolean): boolean {
  return quorumValue(membership, (id) => Number(agrees(id))) === 1
}
