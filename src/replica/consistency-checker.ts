import { getOrAdd } from '../base/collections.js'
import { CorruptionError } from '../base/corruption.js'
import { hasQuorum } from '../raft/quorum.js'
import type { Raft } from '../raft/raft.js'
import type { MemberId, LogId } from '../raft/types.js'
import type { StateHashReport, Logger } from './interfaces.js'

/** Hashes are kept for this many log indexes, so that a member that reaches an index later can still be compared. */
const MAX_HASHES_KEPT = 32
/** The next hash counts as near during this last share of an interval. */
const NEAR_SHARE = 0.05

export interface ConsistencyCheckerHost {
  intervalMs: number
  now(): number
  hash(): string
  send(to: MemberId, digest: StateHashReport): void
  logger: Logger
}

/**
 * Detects replicas whose states have diverged, by comparing state hashes with the other members. Every member takes a
 * hash at the first entry of each interval of log time, and again when an interval passes with no entry. So the members
 * hash at the same indexes without having to agree on them.
 */
export class ConsistencyChecker {
  /** How many hashes of other members have matched this node's, and how many have not. A conflict is a mismatch. */
  readonly counts = { agreed: 0, differed: 0 }
  /** The members whose latest hash differed, or whose committed entries have conflicted since. */
  readonly differing = new Set<MemberId>()
  /**
   * How often this process has found committed entries that conflict. Matching hashes never reset the count, because
   * acknowledged writes have been lost all the same.
   */
  conflicts = 0
  /** Set once a majority agrees on a state that differs from this node's. The replica then stops with this error. */
  divergence: CorruptionError | undefined
  private readonly hashes = new Map<number, Map<MemberId, string>>()
  private lastStamp: number | undefined
  private idle: { applied: number; since: number } | undefined

  constructor(
    private readonly raft: Raft,
    private readonly host: ConsistencyCheckerHost,
  ) {}

  /** Whether a hash will soon be taken. Hashing encodes all dirty rows at once, so the replica encodes them ahead. */
  get isNear(): boolean {
    const { intervalMs } = this.host
    const sinceLastEntry = this.idle ? this.host.now() - this.idle.since : 0
    return ((this.lastStamp ?? 0) % intervalMs) + sinceLastEntry >= (1 - NEAR_SHARE) * intervalMs
  }

  onApplied(index: number, stamp: number): void {
    const intervalOf = (time: number): number => Math.floor(time / this.host.intervalMs)
    if (intervalOf(stamp) > intervalOf(this.lastStamp ?? stamp)) this.publish(index)
    this.lastStamp = stamp
  }

  onTurn(applied: number): void {
    const now = this.host.now()
    if (this.idle?.applied !== applied) this.idle = { applied, since: now }
    if (now - this.idle.since < this.host.intervalMs) return
    this.idle.since = now
    this.publish(applied)
  }

  onHashReport(from: MemberId, { index, hash }: StateHashReport): void {
    this.hashesAt(index).set(from, hash)
    this.compare(index, from)
  }

  /**
   * Raises the alarm for a committed entry that conflicts with this node's. `other` is its holder, if that is known.
   */
  onConflict(other: MemberId | null, { index, term }: Pick<LogId, 'index' | 'term'>): void {
    this.conflicts++
    const message = 'committed entries conflict, so acknowledged writes have been lost'
    this.raiseAlarm(other === this.raft.id ? null : other, { index, term }, message)
  }

  private raiseAlarm(other: MemberId | null, details: object, message: string): void {
    this.counts.differed++
    if (other !== null) this.differing.add(other)
    const member = this.raft.log.membership.members.find((candidate) => candidate.id === other)?.name
    this.host.logger.warn({ alarm: 'state-mismatch', member, ...details }, message)
  }

  private publish(index: number): void {
    const { id, log } = this.raft
    const hash = this.host.hash()
    const hashes = this.hashesAt(index).set(id, hash)
    for (const other of log.membership.members) {
      if (other.id !== id) this.host.send(other.id, { type: 'digest', index, hash })
    }
    for (const other of hashes.keys()) if (other !== id) this.compare(index, other)
  }

  private hashesAt(index: number): Map<MemberId, string> {
    const hashes = getOrAdd(this.hashes, index, () => new Map<MemberId, string>())
    if (this.hashes.size > MAX_HASHES_KEPT) this.hashes.delete(Math.min(...this.hashes.keys()))
    return hashes
  }

  private compare(index: number, other: MemberId): void {
    const { id, log } = this.raft
    const hashes = this.hashes.get(index)
    const [own, theirs] = [hashes?.get(id), hashes?.get(other)]
    if (own === undefined) return
    if (own === theirs) {
      this.counts.agreed++
      return void this.differing.delete(other)
    }
    this.raiseAlarm(other, { index, own, theirs }, 'the state of a member differs')
    if (!hasQuorum(log.membership, (voter) => hashes?.get(voter) === theirs)) return
    this.divergence ??= new CorruptionError(
      `at entry ${index} a majority has the state hash ${theirs}, and this node has ${own}`,
    )
  }
}
