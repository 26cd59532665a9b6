// Pure functions that say what each membership change does, and when it is complete.
import type { MemberChange } from '../../api/admin.js'
import { PetrelError, quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { Member, MemberId, Membership } from '../../raft/types.js'

export type MemberConfig = Pick<Membership, 'members' | 'voters'>
type Addition = Extract<MemberChange, { type: 'add' }>

/** Whether the change has taken effect in this membership. `leader` is the leader that this node knows of. */
export function isFulfilled(change: MemberChange, { members, lastId }: Membership, leader: MemberId | null): boolean {
  switch (change.type) {
    case 'add':
      return members.some(({ id, key }) => id === change.member.id && key === change.member.key)
    case 'remove':
      return change.member <= lastId && !members.some(({ id }) => id === change.member)
    case 'transfer':
      return change.to === undefined ? leader !== null && leader !== change.from : leader === change.to
  }
}

export function memberWith({ members }: MemberConfig, id: MemberId): Member {
  const member = members.find((candidate) => candidate.id === id)
  if (!member) throw new PetrelError('NOT_FOUND', `there is no member with the id ${id}`)
  return member
}

/** Marks a member as leaving and takes away its vote. A later change removes it, so that it still receives this one. */
export function markRemoving(config: MemberConfig, id: MemberId): MemberConfig {
  const leaver = memberWith(config, id)
  const voters = config.voters.filter((voter) => voter !== id)
  if (voters.length === 0) throw new PetrelError('FORBIDDEN', `${leaver.name} is the only voter, so add another first`)
  return {
    members: config.members.map((member) => (member === leaver ? { ...member, leaving: true } : member)),
    voters,
  }
}

/** Adds a member as a learner, which gets its vote once it has caught up. Throws if the addition is not allowed. */
export function addLearner(current: Membership, { member, replaces }: Addition, introductions: string[]): MemberConfig {
  if (member.id !== current.lastId + 1) {
    throw new PetrelError('UNAVAILABLE', 'another member was added meanwhile, so try again')
  }
  if (replaces !== undefined && memberWith(current, replaces).name !== member.name) {
    throw new PetrelError('INVALID', 'a replacement keeps the name of the member that it replaces')
  }
  const { members, voters } = replaces === undefined ? current : markRemoving(current, replaces)
  const staying = members.filter(({ leaving }) => !leaving)
  if (staying.length >= LIMITS.members)
    throw new PetrelError('LIMIT', `a cluster has at most ${LIMITS.members} members`)
  for (const other of staying) {
    if (other.name === member.name) throw new PetrelError('INVALID', `${other.name} is a member already`)
    const shared = [member.peer, member.endpoint].find((address) => [other.peer, other.endpoint].includes(address))
    if (shared) throw new PetrelError('INVALID', `${other.name} has the address ${quote(shared)} already`)
  }
  if (members.some(({ key }) => key === member.key)) throw new PetrelError('INVALID', 'a member has that key already')
  return { members: [...members, { ...member, introductions }], voters }
}
