import { isDeepStrictEqual } from 'node:util'
import type { Entry, MemberId, Membership } from '../../../src/raft/types.js'
import type { SimNode } from '../node.js'
import { check } from '../violation.js'

/**
 * A learner may be one election timeout behind when it is promoted. The extra tenth allows for the slowest clock in a
 * run.
 */
const CATCH_UP_TIMEOUTS = 1.1

const sameIds = (a: MemberId[], b: MemberId[]): boolean => a.length === b.length && a.every((id) => b.includes(id))

/** Checks each membership change when a leader proposes it, and again when it is committed. */
export class MembershipChecks {
  /** The memberships that some leader has proposed after the committed one. Any of them may still take effect. */
  pending: Membership[] = []
  private highestId: MemberId
  private readonly admittedAt = new Map<MemberId, number>()
  private readonly commits: { entry: Entry; at: number }[] = []

  constructor(
    public committed: Membership,
    private readonly nodes: Map<MemberId, SimNode>,
    private readonly electionTimeoutMs: number,
    private readonly now: () => number,
  ) {
    this.highestId = committed.lastId
  }

  /** Checks a membership just before the leader appends it to its log. */
  proposed(leader: SimNode, next: Membership): void {
    const { log, term } = leader.replica.raft
    const settled = log.snapshotMetaAt(log.commit)
    const began = `${leader.name} proposed membership ${next.revision} in term ${term}`
    check(
      settled.term === term && settled.membership.revision === next.revision - 1,
      'one change at a time',
      () => `${began}, and has committed only membership ${settled.membership.revision} and term ${settled.term}`,
    )
    for (const id of next.voters) if (!settled.membership.voters.includes(id)) this.promoted(leader, id)
    this.pending.push(next)
  }

  /** Checks an entry when the first node applies it. */
  commit(entry: Entry): void {
    this.commits.push({ entry, at: this.now() })
    const { membership: next, index } = entry
    if (!next) return
    const last = this.committed
    const kept = sameIds(last.voters, next.voters)
    const leavesJoint = kept && next.outgoing.length === 0
    const entersJoint = last.outgoing.length === 0 && !kept && sameIds(last.voters, next.outgoing)
    check(
      next.revision === last.revision + 1 && (leavesJoint || entersJoint),
      'voters change through a joint membership',
      () => `entry ${index} went from ${describe(last)} to ${describe(next)}`,
    )
    for (const { id, key } of next.members) {
      if (last.members.some((member) => member.id === id && member.key === key)) continue
      check(id > this.highestId, 'ids are never reused', () => `entry ${index} gave out the id ${id} again`)
      this.highestId = id
      this.admittedAt.set(id, index)
    }
    this.committed = next
    this.pending = this.pending.filter(({ revision }) => revision > next.revision)
  }

  /**
   * Returns the voter lists for the entry that has just been committed. A majority of each list must hold the entry.
   */
  electorateOf({ membership }: Entry): MemberId[][] {
    const { voters, outgoing } = this.committed
    // Once a leader has appended the entry that leaves a joint membership, it counts only the new voters, even for
    // earlier entries.
    const left = !membership && this.pending.length > 0
    return left || outgoing.length === 0 ? [voters] : [voters, outgoing]
  }

  written({ name, replica, disk: { confirmed } }: SimNode): void {
    const { last, membership } = replica.raft.log
    if (last.index !== confirmed.last.index || last.term !== confirmed.last.term) return
    check(
      membership === confirmed.membership || isDeepStrictEqual(membership, confirmed.membership),
      'a node goes by the latest membership that it holds',
      () => `${name} goes by ${describe(membership)}, and holds ${describe(confirmed.membership)}`,
    )
  }

  private promoted(leader: SimNode, id: MemberId): void {
    const { log, term } = leader.replica.raft
    const longAgo = this.now() - CATCH_UP_TIMEOUTS * this.electionTimeoutMs
    const isDue = ({ entry, at }: { entry: Entry; at: number }): boolean =>
      entry.index <= log.commit && entry.term <= term && (at < longAgo || entry.index === this.admittedAt.get(id))
    const due = this.commits.findLast(isDue)?.entry
    check(
      !due || this.nodes.get(id)?.disk.confirmed.holds(due),
      'a newcomer votes only once it has caught up',
      () => `${leader.name} promoted member ${id}, which lacks entry ${due?.index}`,
    )
  }
}

export function describe({ revision, members, voters, outgoing }: Membership): string {
  const listed = members.map(({ id, name, leaving }) => `${name}=${id}${leaving ? ' leaving' : ''}`).join(', ')
  const joint = outgoing.length > 0 ? ` and ${outgoing.join()}` : ''
  return `membership ${revision} (${listed}; voters ${voters.join()}${joint})`
}
