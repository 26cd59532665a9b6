import type { MemberChange } from '../../../src/api/admin.js'
import type { MemberId, Membership } from '../../../src/raft/types.js'
import type { SimCluster } from '../cluster.js'
import type { SimNode } from '../node.js'
import { check } from '../violation.js'

const additionOf = (key: string): string => `the addition of ${key}`
const removalOf = (id: MemberId): string => `the removal of member ${id}`

function effectsOf(change: MemberChange): string[] {
  if (change.type === 'transfer') return []
  if (change.type === 'remove') return [removalOf(change.member)]
  return [additionOf(change.member.key), ...(change.replaces === undefined ? [] : [removalOf(change.replaces)])]
}

/**
 * Checks that the membership changes which happen agree with what clients requested and with the responses that they
 * got.
 */
export class MembershipRequestChecks {
  /**
   * For each addition or removal: how many requests for it have been sent and not refused, and when the first was sent.
   */
  private readonly asked = new Map<string, { outstanding: number; since: number }>()
  private readonly happened = new Set<string>()
  /** The last term in which each node was the leader, by the node's name. */
  private readonly led = new Map<string, number>()

  constructor(private readonly cluster: SimCluster) {
    const founders = cluster.membership.lastId
    const noteLeader = ({ name, replica: { raft } }: SimNode): void => {
      if (raft.leaderState) this.led.set(name, Math.max(raft.term, this.led.get(name) ?? 0))
    }
    // The leader of a one-node cluster sends no messages, so only its disk writes reveal it.
    cluster.on('elected', noteLeader).on('syncing', noteLeader)
    cluster.on('proposed', (leader, next) => this.proposed(leader, next))
    cluster.on('committed', ({ membership }) => {
      for (const { id, key, leaving } of membership?.members ?? []) {
        if (id > founders) this.happen(additionOf(key))
        if (leaving) this.happen(removalOf(id))
      }
    })
  }

  mayBeRemoved(id: MemberId): boolean {
    return this.isOutstanding(removalOf(id))
  }

  /** Records a request. Call this once for each call, however many copies the client sends. */
  sent(change: MemberChange): void {
    for (const effect of effectsOf(change)) {
      const { outstanding, since } = this.asked.get(effect) ?? { outstanding: 0, since: this.cluster.now }
      this.asked.set(effect, { outstanding: outstanding + 1, since })
    }
  }

  refused(change: MemberChange): void {
    for (const effect of effectsOf(change)) {
      const asked = this.asked.get(effect)
      if (asked) asked.outstanding--
      if (this.happened.has(effect)) this.happen(effect)
    }
  }

  acknowledged(change: MemberChange): void {
    const listed = change.type === 'remove' && this.cluster.membership.members.some(({ id }) => id === change.member)
    for (const effect of effectsOf(change)) {
      check(this.happened.has(effect) && !listed, 'no lost write', () => `${effect} was acknowledged before its commit`)
    }
  }

  /** Checks an acknowledged leadership transfer. `term` is the term of an entry that was committed before the call. */
  transferred(to: string, term: number): void {
    const how = (): string => `a transfer to ${to} was acknowledged, and it has not led since term ${term} began`
    check((this.led.get(to) ?? 0) >= term, 'no lost write', how)
  }

  private isOutstanding(effect: string): boolean {
    return (this.asked.get(effect)?.outstanding ?? 0) > 0
  }

  private happen(effect: string): void {
    this.happened.add(effect)
    check(
      this.isOutstanding(effect),
      'a refused change never happens',
      () => `${effect} was both refused and committed`,
    )
  }

  private proposed(leader: SimNode, { members, voters }: Membership): void {
    const before = leader.replica.raft.log.membership.members
    for (const { id, leaving } of members) {
      if (!leaving || before.some((member) => member.id === id && member.leaving)) continue
      const since = this.asked.get(removalOf(id))?.since ?? this.cluster.now
      const heard = voters.filter((voter) => voter === leader.id || this.cluster.node(voter).answeredAt >= since)
      check(
        2 * heard.length > voters.length,
        'a removal leaves a majority that answers',
        () => `${leader.name} began ${removalOf(id)}, and of the voters ${voters.join()} only ${heard.join()} answered`,
      )
    }
  }
}
