import type { RaftLog } from './log.js'
import type { Append, RaftSettings, Reject } from './types.js'

type AppendBody = Omit<Append, 'type' | 'term'>

/**
 * What a leader knows of one follower's log, and how much it may send to that follower. Appends are pipelined within a
 * window (thesis §10.2.2). After a rejection, the leader probes for the point where the two logs match.
 */
export class Progress {
  /** The highest index that the follower has synced and that matches the leader's log (`matchIndex` in the paper). */
  match = 0
  /** The latest heartbeat round that the follower has echoed. */
  round = 0
  heardAt = -Infinity
  /** The follower has said that it has no clients, so it need not learn of commits at once. */
  unattended = false
  /** The time by which the entries that `defer` is holding back must be sent. */
  deferredUntil = Infinity
  /** The index of the next entry to send (`nextIndex` in the paper). */
  next: number
  /** While the leader is probing, it sends only empty appends, until the follower accepts one. */
  private probing = false
  private probeDue = false
  private sentCommit = 0
  /** The last index of each append that the follower has not yet acknowledged. */
  private inFlight: number[] = []

  constructor(
    private readonly log: RaftLog,
    private readonly settings: RaftSettings,
  ) {
    this.next = log.last.index + 1
  }

  get needsSnapshot(): boolean {
    return this.next <= this.log.base.index
  }

  /** Whether the follower is alive and has acknowledged all that it was sent, so that it is not busy with a sync. */
  isIdle(now: number): boolean {
    const alive = now - this.heardAt < this.settings.electionTimeoutMs / 3
    return alive && this.inFlight.length === 0 && !this.probing && !this.needsSnapshot
  }

  acknowledge(index: number): void {
    this.match = Math.max(this.match, index)
    if (this.match >= this.next - 1) {
      this.next = this.match + 1
      this.probing = false
    }
    while ((this.inFlight[0] ?? Infinity) <= this.match) this.inFlight.shift()
  }

  reject({ prevIndex, hintIndex, hintTerm }: Reject): void {
    const stale = prevIndex <= this.match || (this.probing && prevIndex !== this.next - 1)
    if (stale) return
    this.next = Math.max(this.match, this.log.lastWithTermAtMost(hintTerm, hintIndex)) + 1
    this.inFlight = []
    this.probing = this.probeDue = true
  }

  probeNow(): void {
    this.probeDue = true
  }

  /**
   * Returns whether the follower's next entries can wait, to be sent in one batch with later ones. Call it only for a
   * follower that no commit is waiting for.
   */
  defer(now: number): boolean {
    const { deferMs, maxAppendBytes } = this.settings
    if (!this.unattended || this.probeDue || !this.maySendEntries()) return false
    this.deferredUntil = Math.min(this.deferredUntil, now + deferMs)
    return now < this.deferredUntil && this.log.bytesBetween(this.next - 1, this.log.last.index) < maxAppendBytes / 4
  }

  /**
   * Returns the appends that the window allows, and records them as sent. A heartbeat names the last entry that was
   * sent. So if a whole window was lost, the follower rejects the heartbeat and replication starts again.
   */
  takeAppends(round: number, heartbeat: boolean): AppendBody[] {
    const appends: AppendBody[] = []
    this.deferredUntil = Infinity
    while (this.maySendEntries()) {
      const append = this.emptyAppend()
      append.entries = this.log.slice(this.next, this.settings.maxAppendBytes)
      this.next += append.entries.length
      this.inFlight.push(this.next - 1)
      appends.push(append)
    }
    if (heartbeat || this.probeDue) appends.push({ ...this.emptyAppend(), round })
    else if (this.awaitsCommit) appends.push(this.emptyAppend())
    this.probeDue = false
    return appends
  }

  private get awaitsCommit(): boolean {
    return this.sentCommit < this.log.commit && !this.unattended && !this.probing && !this.needsSnapshot
  }

  private maySendEntries(): boolean {
    if (this.probing || this.needsSnapshot || this.next > this.log.last.index) return false
    const { maxAppendsInFlight, maxBytesInFlight } = this.settings
    if (this.inFlight.length === 0) return true
    return (
      this.inFlight.length < maxAppendsInFlight && this.log.bytesBetween(this.match, this.next - 1) < maxBytesInFlight
    )
  }

  private emptyAppend(): AppendBody {
    // Every log matches at index 0, so a follower that waits for a snapshot still accepts heartbeats.
    const prevIndex = this.needsSnapshot ? 0 : this.next - 1
    this.sentCommit = this.log.commit
    return { prevIndex, prevTerm: this.log.termAt(prevIndex) ?? 0, entries: [], commit: this.log.commit }
  }
}
