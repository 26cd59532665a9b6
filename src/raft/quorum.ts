// The arithmetic of majorities.

import type { MemberId, Membership } from './types.js'

type VoterSets = Pick<Membership, 'voters' | 'outgoing'>

export function isVoter({ voters, outgoing }: VoterSets, id: MemberId): boolean {
  return voters.includes(id) || outgoing.includes(id)
}

/**
 * Returns the highest value that a majority of the voters has reached. During joint consensus, that takes a majority of
 * the old voters and a majority of the new ones (Raft paper §6).
 */
export function quorumValue({ voters, outgoing }: VoterSets, valueOf: (id: MemberId) => number): number {
  const majorityValue = (ids: MemberId[]): number => ids.map(valueOf).sort((a, b) => b - a)[ids.length >> 1] ?? 0
  return outgoing.length === 0 ? majorityValue(voters) : Math.min(majorityValue(voters), majorityValue(outgoing))
}

export function hasQuorum(membership: VoterSets, agrees: (id: MemberId) => boolean): boolean {
  return quorumValue(membership, (id) => Number(agrees(id))) === 1
}
