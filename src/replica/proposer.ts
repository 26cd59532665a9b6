import type { Clock } from '../base/clock.js'
import type { Raft } from '../raft/raft.js'
import type { PeerMessage } from './interfaces.js'

/**
 * While timers are running, the leader appends an entry at least this often. After a restart, log time resumes from the
 * last entry, so this bounds how much time the timers lose.
 */
const TICK_MS = 1000
const MAX_ENTRY_BYTES = 64 * 1024
const MAX_PENDING_BYTES = 16 * 1024 * 1024
/** Commands wait to share an entry only while there are fewer than this many bytes of them. */
const MAX_GATHERED_BYTES = 16 * 1024

/** Tells whether nobody would gain from a command being applied before some later command is. It is only a hint. */
export type CanWait = () => boolean

/**
 * Batches commands into log entries, or forwards them to the leader. Commands that cannot be proposed
 * are dropped. That is safe, because a client repeats each command until it is answered, and repeats have no effect.
 */
export class Proposer {
  pendingBytes = 0
  /** The time by which the commands that the leader is holding back must be proposed, or Infinity. */
  deadline = Infinity
  private pending: string[] = []
  /** The hint of each pending command that has one. */
  private hints: CanWait[] = []

  constructor(
    private readonly raft: Raft,
    private readonly clock: Pick<Clock, 'now'>,
    private readonly gatherMs: number,
    /** Returns an encoded command that the leader must put first in the entry that it is about to append, if any. */
    private readonly firstCommand: () => string | undefined,
  ) {}

  add(encoded: string, canWait?: CanWait): void {
    if (this.pendingBytes > MAX_PENDING_BYTES) return
    this.pending.push(encoded)
    this.pendingBytes += encoded.length
    if (canWait) this.hints.push(canWait)
  }

  /**
   * Proposes the pending commands, and a tick if one is due. `nextDue` is the log time of the machine's next timer.
   * Returns the messages to forward if this node is not the leader.
   */
  propose(nextDue: number, applied: number): PeerMessage[] {
    const forwards: PeerMessage[] = []
    if (this.pending.length > 0 && this.gathers(nextDue, applied)) return forwards
    this.deadline = Infinity
    this.hints.length = 0
    while (this.pending.length > 0) {
      const { count, bytes } = this.nextEntrySize()
      const commands = this.pending.slice(0, count)
      const outcome = this.append(commands)
      if (outcome === 'transferring') break
      if (outcome === 'not-leader') forwards.push({ type: 'forward', commands })
      this.pending.splice(0, count)
      this.pendingBytes -= bytes
    }
    if (this.untilTick(nextDue, applied) <= 0) this.append([])
    return forwards
  }

  /**
   * Returns the milliseconds until the leader must append an empty entry, so that timers fire in an idle cluster too.
   */
  untilTick(nextDue: number, applied: number): number {
    const { raft } = this
    if (raft.role !== 'leader' || nextDue === Infinity || applied < raft.log.last.index) return Infinity
    return Math.min(nextDue, raft.log.last.stamp + TICK_MS) - raft.logTime()
  }

  /**
   * Returns whether the leader holds the pending commands back, so that later ones can join their entry. An entry costs
   * the cluster far more than a command does. Commands wait in two cases, in which they lose little or nothing:
   * - An earlier entry is still being committed. Each disk makes one write at a time, so on a fast network they would
   *   wait for that entry anyway.
   * - All of them can wait, as a request for a lock that is held can. The release then takes the request along.
   */
  private gathers(nextDue: number, applied: number): boolean {
    const { raft, hints, pending } = this
    if (raft.role !== 'leader' || this.pendingBytes >= MAX_GATHERED_BYTES) return false
    const now = this.clock.now()
    this.deadline = Math.min(this.deadline, now + this.gatherMs)
    if (now >= this.deadline) return false
    if (applied < raft.log.last.index) return true
    return (
      hints.length === pending.length && this.untilTick(nextDue, applied) > 0 && hints.every((canWait) => canWait())
    )
  }

  private append(commands: string[]): ReturnType<Raft['propose']> {
    const first = this.raft.role === 'leader' ? this.firstCommand() : undefined
    const all = first === undefined ? commands : [first, ...commands]
    return this.raft.propose(all.length === 0 ? '' : `[${all.join(',')}]`)
  }

  private nextEntrySize(): { count: number; bytes: number } {
    let count = 0
    let bytes = 0
    while (count < this.pending.length && bytes < MAX_ENTRY_BYTES) bytes += this.pending[count++]?.length ?? 0
    return { count, bytes }
  }
}
