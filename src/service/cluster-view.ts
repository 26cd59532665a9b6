import type { ClusterNotice } from '../api/frames.js'
import { CLUSTER_VERSION } from '../api/versions.js'
import type { MemberDetails, MembersView, MemberView, NodeStatus, Recoveries } from '../api/views/cluster.js'
import { isVoter } from '../raft/quorum.js'
import type { Member, Membership } from '../raft/types.js'
import { nameOfMember } from '../replica/membership/names.js'
import type { NodeReplica } from './state-machine.js'

export type Addresses = Pick<Member, 'endpoint' | 'peer'>

/** Describes the cluster, as this node sees it, to clients and operators, who know members by name and not by id. */
export class ClusterView {
  constructor(
    private readonly replica: NodeReplica,
    private readonly cluster: string,
    /** `addresses` lists, by name, the members that are no longer at the addresses with which they joined. */
    private readonly addresses = new Map<string, Partial<Addresses>>(),
    private readonly recoveries: () => Recoveries | undefined = () => undefined,
  ) {}

  notice(): ClusterNotice {
    const { raft, machine } = this.replica
    const { frameBytes } = machine.settings.limits
    const names = { node: nameOfMember(raft.log, raft.id), leader: this.leader() }
    return { type: 'cluster', cluster: this.cluster, ...names, term: raft.term, members: this.brief(), frameBytes }
  }

  /** Returns the node's status. The state hash is optional, because it must encode every row that is still dirty. */
  status(withHash = true): NodeStatus {
    const { raft, applied, machine, consistency, applyStats } = this.replica
    const { members } = raft.log.membership
    const { sessions, leases, waiters } = machine.counts
    const { runs, incidents } = machine.workflows.views.counts()
    return {
      id: nameOfMember(raft.log, raft.id),
      role: raft.role,
      term: raft.term,
      applied,
      stateHash: withHash ? machine.store.hash() : null,
      differsFrom: members.filter(({ id }) => consistency.differing.has(id)).map(({ name }) => name),
      version: CLUSTER_VERSION,
      clusterVersion: machine.settings.version,
      members: this.brief(),
      vitals: {
        diskStalled: raft.diskStalled,
        conflicts: consistency.conflicts,
        traffic: { ...applyStats.traffic },
        counts: { sessions, leases, waiters, runs, incidents },
        memory: machine.memory.view(),
        recoveries: this.recoveries() ?? null,
      },
    }
  }

  /** Returns the committed members. The leader is null unless it is one of them, since callers look it up by name. */
  committed(): MembersView {
    const { leader, log } = this.replica.raft
    const membership = log.committedMembership
    return {
      cluster: this.cluster,
      leader: membership.members.find(({ id }) => id === leader)?.name ?? null,
      lastId: membership.lastId,
      members: this.details(membership),
    }
  }

  /** Lists the members. A member and its replacement have the same name, and only the replacement is listed. */
  private details(membership: Membership): MemberDetails[] {
    return [...new Map(membership.members.map((member) => [member.name, member])).values()].map((member) => {
      const { endpoint, peer } = { ...member, ...this.addresses.get(member.name) }
      const voter = isVoter(membership, member.id)
      const state = member.leaving ? 'leaving' : voter ? 'voter' : 'joining'
      return { id: member.name, memberId: member.id, endpoint, peer, voter, state }
    })
  }

  private brief(): MemberView[] {
    return this.details(this.replica.raft.log.membership).map(({ id, endpoint, voter }) => ({ id, endpoint, voter }))
  }

  private leader(): string | null {
    const { leader, log } = this.replica.raft
    return leader === null ? null : nameOfMember(log, leader)
  }
}
