import { PetrelError } from '../api/errors.js'
import { CLUSTER_VERSION } from '../api/versions.js'
import type { Raft } from '../raft/raft.js'
import type { MemberId } from '../raft/types.js'
import type { LinkReport } from './interfaces.js'

/**
 * Tracks the newest cluster version that each member can run, as reported in its handshake. Only an open link counts,
 * because a member whose link has closed may have been restarted with another release.
 */
export class MemberVersions {
  private readonly byMember = new Map<MemberId, number>()

  constructor(private readonly raft: Raft) {
    this.byMember.set(raft.id, CLUSTER_VERSION)
  }

  /** Records the peer's version. A node of the first release sends no report, and runs version 1. */
  onLinkOpened(peer: MemberId, report: LinkReport | undefined): void {
    this.byMember.set(peer, report?.version ?? 1)
  }

  onLinkClosed(peer: MemberId): void {
    this.byMember.delete(peer)
  }

  /**
   * Throws unless every member is known to run `version`. A member that cannot run it stops at the entry that turns it
   * on, and such members may be the majority. A member whose removal is not yet committed counts too, since it may
   * stay.
   */
  checkAllRun(version: number): void {
    const { membership, committedMembership } = this.raft.log
    const names = new Map([...committedMembership.members, ...membership.members].map(({ id, name }) => [id, name]))
    const problems = [...names].flatMap(([id, name]) => {
      const runs = this.byMember.get(id)
      if (runs === undefined) return `${name} is not connected to this node`
      return runs < version ? `${name} runs version ${runs}` : []
    })
    if (problems.length === 0) return
    throw new PetrelError(
      'UNAVAILABLE',
      `version ${version} can be turned on only when every member is known to run it, but ${problems.join(' and ')}`,
    )
  }
}
