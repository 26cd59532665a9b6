import type { RaftLog } from '../../raft/log.js'
import type { MemberId } from '../../raft/types.js'

/**
 * Returns the name by which operators know a member. A member whose removal has not yet committed is only in the
 * committed membership, and may even be the leader, so both memberships are searched.
 */
export function nameOfMember({ membership, committedMembership }: RaftLog, id: MemberId): string {
  const known = [...membership.members, ...committedMembership.members]
  return known.find((member) => member.id === id)?.name ?? `member ${id}`
}
