import { CorruptionError } from '../../base/corruption.js'
import type { Raft } from '../../raft/raft.js'
import type { MemberId } from '../../raft/types.js'
import { nameOfMember } from '../membership/names.js'
import type { ConsistencyChecker } from '../consistency-checker.js'
import type { LinkReport, PeerMessage, WriteMark } from '../interfaces.js'
import { CommitConflicts } from './conflicts.js'
import type { Evidence } from './evidence.js'

/** For this many election timeouts after a start, a node takes no part in elections until every voter has reported. */
const REPORT_WAIT_TIMEOUTS = 5
/** The evidence is synced this often. A power cut loses what has been observed since the last sync. */
const SYNC_EVERY_MS = 1000

export interface DetectorHost {
  evidence: Evidence
  consistency: ConsistencyChecker
  electionTimeoutMs: number
  now(): number
  whenDone(work: Promise<void>, then: () => void): void
}

/**
 * Stops this node if its data folder has been rolled back, as when it is restored from a copy. Such a node has
 * forgotten votes and entries that it acknowledged, so it could help to lose committed writes.
 *
 * 1. Every term, vote and entry that a node acknowledges is part of a synced write.
 * 2. Each message carries a mark: the count of those writes, and the id of the node's incarnation, which lasts from one
 *    start of its process to the next.
 * 3. Each member keeps the latest mark of every other, and reports it back when a link opens, before any message.
 * 4. A node that is told of a mark with more writes than its folder has must have been rolled back.
 *
 * An intact folder has the writes of every mark that it ever sent, however late the mark arrives and whatever a crash
 * has lost. So only a folder that has lost synced writes can fail the check.
 */
export class RollbackDetector {
  private readonly marks: Map<MemberId, WriteMark>
  private readonly conflicts: CommitConflicts
  private readonly reported = new Set<MemberId>()
  private waitsUntil: number
  private marksChanged = false
  private savedCommit: number
  private unsynced = false
  /** The earliest time for the next sync. It is Infinity while a sync is under way. */
  private nextSyncAt = -Infinity

  constructor(
    private readonly raft: Raft,
    private readonly host: DetectorHost,
  ) {
    const { marks, committed } = host.evidence.observed
    this.marks = new Map(marks)
    this.conflicts = new CommitConflicts(raft, committed, (member, entry) => host.consistency.onConflict(member, entry))
    this.savedCommit = raft.log.commit
    this.waitsUntil = host.now() + REPORT_WAIT_TIMEOUTS * host.electionTimeoutMs
  }

  reportFor(peer: MemberId): LinkReport {
    return { seen: this.marks.get(peer), committed: this.conflicts.committed }
  }

  /**
   * Throws a `CorruptionError` if the peer has seen writes that this node no longer has. An old release sends no
   * report.
   */
  onLinkOpened(peer: MemberId, report: LinkReport | undefined): void {
    this.reported.add(peer)
    if (!report) return
    const { seen, committed } = report
    this.conflicts.onReport(peer, committed)
    if (!seen || seen.writes <= this.host.evidence.writesThrough(seen.incarnation)) return
    const name = nameOfMember(this.raft.log, peer)
    throw new CorruptionError(
      `${name} has seen this node confirm write ${seen.writes}, which it no longer has, so its data was put back ` +
        'from a copy or its disk lost synced writes',
    )
  }

  /** Takes note of a message from another member, and returns whether the node may act on it. */
  admits(from: MemberId, message: PeerMessage): boolean {
    if (message.mark) this.observe(from, message.mark)
    if (message.type === 'append') this.conflicts.checkAppend(from, message)
    // A leader transfers only to a node that has its whole log, so that election cannot lose a committed entry.
    const isTransfer = message.type === 'timeout-now' || (message.type === 'vote' && message.ballot === 'transfer')
    if (isTransfer) this.waitsUntil = -Infinity
    return (message.type !== 'vote' && message.type !== 'vote-reply') || !this.awaitsReports
  }

  /**
   * Saves new evidence. Call it in each turn before entries are applied, so that it is stored before clients are
   * answered.
   */
  advance(): void {
    const { evidence } = this.host
    this.conflicts.advance()
    if (this.marksChanged || this.savedCommit !== this.raft.log.commit) this.save()
    if (!this.unsynced || this.host.now() < this.nextSyncAt) return
    this.unsynced = false
    this.nextSyncAt = Infinity
    this.host.whenDone(evidence.sync(), () => (this.nextSyncAt = this.host.now() + SYNC_EVERY_MS))
  }

  /**
   * Whether the node must still stay out of elections, which prevents this race when all nodes start together:
   * 1. A rolled-back node connects to a node that is behind, and has no evidence against it.
   * 2. The two elect a leader that lacks committed entries.
   * 3. The member with the evidence connects too late.
   * The wait is bounded, because that member may be down for good.
   */
  private get awaitsReports(): boolean {
    if (this.host.now() >= this.waitsUntil) return false
    const { voters, outgoing } = this.raft.log.membership
    return [...voters, ...outgoing].some((voter) => voter !== this.raft.id && !this.reported.has(voter))
  }

  /**
   * Records a member's mark. A mark of a new incarnation may replace the old one, because the sender checked the old
   * one when the link opened. A delayed mark has no higher count, so it changes nothing.
   */
  private observe(from: MemberId, mark: WriteMark): void {
    if (mark.writes <= (this.marks.get(from)?.writes ?? 0)) return
    this.marks.set(from, mark)
    this.marksChanged = true
  }

  private save(): void {
    const { commit, committedMembership } = this.raft.log
    const { members, lastId } = committedMembership
    for (const peer of this.marks.keys()) {
      if (peer <= lastId && !members.some(({ id }) => id === peer)) this.marks.delete(peer)
    }
    this.host.evidence.save({ marks: [...this.marks], committed: this.conflicts.committed })
    this.marksChanged = false
    this.savedCommit = commit
    this.unsynced = true
  }
}
