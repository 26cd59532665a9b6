import { hasQuorum } from '../../../src/raft/quorum.js'
import type { MemberId } from '../../../src/raft/types.js'
import type { Packet } from '../network.js'
import type { SimNode } from '../node.js'
import { check } from '../violation.js'

/**
 * Checks that a leader confirms a follower's read only after a majority has answered it since the read began (Raft thesis
 * §6.4). Older answers give a stale read only if another leader has taken over meanwhile, which few runs would show.
 */
export class ReadIndexChecks {
  /** When each read was first sent to a leader, by the read's id. */
  private readonly askedAt = new Map<string, number>()

  constructor(private readonly nodes: Map<MemberId, SimNode>) {}

  sent(sender: SimNode, { message }: Packet, now: number): void {
    if (message.type === 'read' && !this.askedAt.has(message.id)) this.askedAt.set(message.id, now)
    if (message.type !== 'read-reply') return
    const askedAt = this.askedAt.get(message.id) ?? now
    const hasAnswered = (id: MemberId): boolean =>
      id === sender.id || (this.nodes.get(id)?.answeredAt ?? -Infinity) >= askedAt
    check(
      hasQuorum(sender.replica.raft.log.membership, hasAnswered),
      'a majority confirms each read',
      () => `${sender.name} confirmed a read, though no majority has answered since the read began`,
    )
  }
}
