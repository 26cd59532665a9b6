import type { Clock } from '../base/clock.js'
import type { Raft } from '../raft/raft.js'
import { IdleCompactionPolicy } from './idle-compaction.js'
import type { DiskWrite } from './interfaces.js'
import type { SnapshotSender } from './snapshot-sender.js'
import type { StateStore } from './state-machine.js'

export interface CheckpointSettings {
  /** A checkpoint is written after this many entries or bytes. As much log is kept behind it, for slow followers. */
  checkpointEntries: number
  checkpointBytes: number
  /** The most log that is kept for the sake of a follower that is receiving a snapshot or catching up. */
  retainedLogBytes: number
}

/** Log that was kept for a follower is deleted gradually: at most this many extra entries with each checkpoint. */
const MAX_EXTRA_DROPPED = 16_384
/** A checkpoint is due once this many rows have changed. Appends wait while it is written, so it must stay small. */
const MAX_CHANGES = 8192
/** The most dirty rows that a checkpoint encodes itself. Encoding blocks the node, so any more are encoded ahead. */
const MAX_DIRTY_AT_CHECKPOINT = 1024
/**
 * The most dirty rows that are left unencoded between checkpoints. Message rows are usually deleted before the next
 * checkpoint, so encoding them early would be wasted.
 */
const MAX_DIRTY_ROWS = 6144
/** A turn encodes more rows than its entries changed, so that a backlog shrinks. It then goes on for `msPerTurn`. */
const ENCODING = { rowsPerStep: 256, msPerTurn: 5 }
/** The most rows that one turn encodes. The end of a lease can change more, but on average a turn changes fewer. */
const MAX_ROWS_PER_TURN = 4096
/**
 * An idle leader keeps its log this long for a silent follower, so that the follower can restart without a snapshot.
 */
const RESTART_GRACE_MS = 15_000
/** The size of an empty entry. Idle compaction must reclaim at least as much as a checkpoint interval of them takes. */
const EMPTY_ENTRY_BYTES = 64

export interface CheckpointPlan {
  /** The checkpoint deletes the log up to and including this index. */
  base: number
  /**
   * Why the checkpoint is due. `interval` is the regular case. `changes` saves the changed records and leaves the log
   * as it is. `quiet` reclaims space on an idle node.
   */
  cause: 'interval' | 'changes' | 'quiet'
}

/** Decides when to write a checkpoint of the state, and how much of the log to keep behind it (Raft paper §7). */
export class Checkpoints {
  readonly idleCompaction: IdleCompactionPolicy
  /** Callbacks to run once the next checkpoint is on the disk. While there are any, a checkpoint is due. */
  readonly awaiting: (() => void)[] = []

  /** `intervalStart` is the index of the checkpoint that began the current interval. */
  constructor(
    public intervalStart: number,
    private readonly raft: Raft,
    private readonly sender: SnapshotSender,
    private readonly settings: CheckpointSettings,
    private readonly clock: Clock,
  ) {
    const behind = raft.log.bytesBetween(raft.log.base.index, intervalStart)
    this.idleCompaction = new IdleCompactionPolicy(
      clock,
      intervalStart,
      behind,
      settings.checkpointEntries * EMPTY_ENTRY_BYTES,
    )
  }

  /**
   * Encodes some dirty rows now, so that no checkpoint or hash has to encode many at once. `changed` is how many rows
   * this turn has made dirty. Returns whether more remain to be encoded.
   */
  encodeAhead(applied: number, store: StateStore, changed: number, hashIsNear: boolean): boolean {
    const { dirtyCount } = store
    if (dirtyCount <= MAX_DIRTY_AT_CHECKPOINT) return false
    const excess = dirtyCount - (hashIsNear || this.due(applied, store) ? MAX_DIRTY_AT_CHECKPOINT : MAX_DIRTY_ROWS)
    const [maxRows, deadline] = [Math.min(excess, MAX_ROWS_PER_TURN), this.clock.now() + ENCODING.msPerTurn]
    let encoded = 0
    while (encoded < maxRows && (encoded <= Math.max(0, changed) || this.clock.now() < deadline)) {
      const step = Math.min(maxRows - encoded, ENCODING.rowsPerStep)
      store.encode(step)
      encoded += step
    }
    return encoded < excess
  }

  /** Returns the checkpoint to write now. Returns undefined if none is due, or if too many rows are still unencoded. */
  plan(applied: number, store: StateStore): CheckpointPlan | undefined {
    return store.dirtyCount > MAX_DIRTY_AT_CHECKPOINT ? undefined : this.due(applied, store)
  }

  private due(applied: number, store: StateStore): CheckpointPlan | undefined {
    const { log } = this.raft
    const { quietSince } = this.idleCompaction
    // The entries of the last window are kept, in case this node becomes leader while a follower is slightly behind.
    if (quietSince !== undefined && this.idleCompaction.isWorthCompacting(store.size) && this.nobodyNeeds(quietSince)) {
      return { base: Math.max(log.base.index, quietSince), cause: 'quiet' }
    }
    const { checkpointEntries, checkpointBytes, retainedLogBytes } = this.settings
    const start = this.intervalStart
    if (applied - start >= checkpointEntries || log.bytesBetween(start, applied) >= checkpointBytes) {
      const needed = Math.max(log.base.index, Math.min(start, this.sender.oldestIndex, this.raft.slowestLiveSent()))
      const base = log.bytesBetween(needed, applied) <= retainedLogBytes ? needed : start
      return { base: Math.min(base, log.base.index + checkpointEntries + MAX_EXTRA_DROPPED), cause: 'interval' }
    }
    return store.changeCount >= MAX_CHANGES || this.awaiting.length > 0
      ? { base: log.base.index, cause: 'changes' }
      : undefined
  }

  /**
   * Builds the checkpoint. The records, the applied index and the log compaction share one atomic write, so a crash
   * keeps all of them or none.
   */
  take({ base, cause }: CheckpointPlan, applied: number, store: StateStore): DiskWrite['checkpoint'] {
    const { log } = this.raft
    const { changes, hash } = store.takeChanges()
    if (cause !== 'changes') this.intervalStart = applied
    if (cause === 'quiet') this.idleCompaction.clear()
    return { at: { ...log.snapshotMetaAt(applied), hash }, changes, base: log.snapshotMetaAt(base) }
  }

  /**
   * Whether the log up to `through` can go, because the followers and this node's own disk all have it. No snapshot may
   * be in transfer either, since its reader would keep the old files on the disk.
   */
  private nobodyNeeds(through: number): boolean {
    const { raft, sender } = this
    return sender.oldestIndex === Infinity && Math.min(raft.log.stable, raft.slowestMatch(RESTART_GRACE_MS)) >= through
  }
}
