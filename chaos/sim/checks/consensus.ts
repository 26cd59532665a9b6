import type { Entry, HardState, MemberId, LogId } from '../../../src/raft/types.js'
import { headsIn } from '../../../src/storage/head-copy.js'
import type { DiskModel } from '../disk-model.js'
import type { Packet } from '../network.js'
import type { SimNode } from '../node.js'
import { check } from '../violation.js'

const isAtLeast = (a: LogId, b: LogId): boolean => (a.term - b.term || a.index - b.index) >= 0
const isMajority = (ids: MemberId[], counts: (id: MemberId) => boolean): boolean =>
  2 * ids.filter(counts).length > ids.length

/**
 * Checks Raft's safety properties (Raft paper, figure 3) against what the nodes send and what their disks have
 * confirmed. Most checks fail as soon as a loss becomes possible, without waiting for the rare crash that would cause
 * it.
 */
export class ConsensusChecks {
  private readonly leaders = new Map<number, MemberId>()
  /** The candidate that each node voted for, keyed by term and voter. */
  private readonly votes = new Map<string, MemberId>()
  /** The first copy of each entry that any node wrote, keyed by term and index. */
  private readonly entries = new Map<string, Entry & { prevTerm: number }>()

  /** `nodes` includes the nodes that have ended, because what a node has acknowledged still counts after it is gone. */
  constructor(private readonly nodes: Map<MemberId, SimNode>) {}

  /** Checks a message as it is sent. Returns whether it is the first append from the leader of its term. */
  sent(sender: SimNode, { from, to, message }: Packet): boolean {
    if (message.type === 'vote' && message.ballot !== 'pre') this.voted(sender, message.term, from)
    if (message.type === 'vote-reply' && message.granted && !message.pre) this.voted(sender, message.term, to)
    if (message.type !== 'append') return false
    const leader = this.leaders.get(message.term)
    check(
      (leader ?? from) === from,
      'a term has one leader',
      () => `members ${leader} and ${from} both led in term ${message.term}`,
    )
    this.leaders.set(message.term, from)
    return leader === undefined
  }

  /**
   * Checks the Log Matching property. If logs agree on each entry and on the term of the entry before it, then by
   * induction they agree on all earlier entries.
   */
  written(node: SimNode, entries: Entry[]): void {
    for (const entry of entries) {
      const key = `${entry.term}/${entry.index}`
      const prevTerm = node.disk.confirmed.termBefore(entry)
      const first = this.entries.get(key)
      if (!first) this.entries.set(key, { ...entry, prevTerm })
      else {
        const same = first.data === entry.data && first.stamp === entry.stamp && first.prevTerm === prevTerm
        check(same, 'logs match', () => `${node.name} has another entry ${entry.index} of term ${entry.term}`)
      }
    }
  }

  /**
   * Checks an entry when the first node applies it. A majority of each voter list in `electorate` must have synced it.
   */
  committed(entry: Entry, electorate: MemberId[][]): void {
    const diskOf = (id: MemberId): DiskModel | undefined => this.nodes.get(id)?.disk.confirmed
    const holds = (id: MemberId): boolean => diskOf(id)?.holds(entry) ?? false
    const subject = `entry ${entry.index} of term ${entry.term}`
    for (const voters of electorate) {
      check(
        isMajority(voters, holds),
        'a committed entry is synced on a majority',
        () => `${subject} was applied, and of the voters ${voters.join()} is synced on ${voters.filter(holds).join()}`,
      )
    }
    for (const { id, name, disk } of this.nodes.values()) {
      if (holds(id)) continue
      // A candidate counts votes by the membership in its own log, however old that is.
      const { last, membership } = disk.confirmed
      const backs = (voter: MemberId): boolean => isAtLeast(last, diskOf(voter)?.last ?? last)
      const { voters, outgoing } = membership
      check(
        !isMajority(voters, backs) || (outgoing.length > 0 && !isMajority(outgoing, backs)),
        'no node can win an election without a committed entry',
        () => `${name} lacks ${subject}, and a majority would vote for it`,
      )
    }
  }

  private voted(voter: SimNode, term: number, candidate: MemberId): void {
    const key = `${term}/${voter.id}`
    const ballot = `${voter.name} voted for member ${candidate} in term ${term}`
    const earlier = this.votes.get(key) ?? candidate
    check(earlier === candidate, 'a node votes once a term', () => `${ballot}, and before that for member ${earlier}`)
    this.votes.set(key, candidate)
    const covers = (stored?: HardState): boolean =>
      stored !== undefined && (stored.term > term || (stored.term === term && stored.vote === candidate))
    const { confirmed, backend, harmed } = voter.disk
    const stored = harmed ? confirmed.hardState : backend.syncedHead
    check(covers(stored), 'a vote is synced first', () => `${ballot}, which its database may yet lose`)
    const witnessed = headsIn(backend.files.witness.synced).some(covers)
    check(witnessed, 'a vote is synced first', () => `${ballot}, which its witness file may yet lose`)
  }
}
