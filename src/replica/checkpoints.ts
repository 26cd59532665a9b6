import type { Clock } from '../base/clock.js'
import type { Store } from '../machine/store.js'
import type { Raft } from '../raft/raft.js'
import type { DiskWrite } from './ports.js'
import { Slack } from './slack.js'
import type { SnapshotSender } from './snapshot-sender.js'

export interface CheckpointSettings {
  /** A checkpoint is written after this many entries or bytes, and as many are kept behind it for slow followers. */
  checkpointEntries: number
  checkpointBytes: number
  /** The most log that is kept for the sake of a follower that is receiving a snapshot or catching up. */
  retainedLogBytes: number
}

/** The log that was kept for a follower goes over several checkpoints, this many entries with each. */
const MAX_EXTRA_DROPPED = 16_384
/** Appends wait while a checkpoint is written, so it is kept small. */
const MAX_CHANGES = 8192
/** The node stands still while it encodes rows. A checkpoint takes this many with it, and others are encoded before. */
const LAST_ROWS = 1024
/** Until one is due this many may wait. The rows of messages in flight are mostly gone again by then. */
const FLEETING_ROWS = 6144
/** A turn encodes more rows than its entries changed, so that a backlog shrinks, and then goes on while it has time. */
const ENCODING = { rowsPerStep: 256, msPerTurn: 5 }
/** The end of one lease can change any number of rows, but in the long run a turn's entries change fewer than this. */
const MOST_ROWS_PER_TURN = 4096
/** A quiet leader keeps the log for a follower that has been silent for less than this, so a restart needs no snapshot. */
const RESTART_GRACE_MS = 15_000
/** Less slack than an interval of empty entries would take is not worth giving back. */
const EMPTY_ENTRY_BYTES = 64

export interface CheckpointPlan {
  /** The log is dropped through here. */
  base: number
  /** `changes` saves the records and leaves the log as it is. `quiet` gives back the slack. */
  cause: 'interval' | 'changes' | 'quiet'
}

/** When to write a checkpoint, and how much of the log to keep behind it. */
export class Checkpoints {
  readonly slack: Slack
  /** Called once the next checkpoint is on the disk. It is due at once. */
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
    this.slack = new Slack(clock, intervalStart, behind, settings.checkpointEntries * EMPTY_ENTRY_BYTES)
  }

  /** `changed` is how many rows this turn has added to the backlog. Returns whether there is more to do. */
  encodeAhead(applied: number, store: Store, changed: number, hashIsNear: boolean): boolean {
    const { dirtyCount } = store
    if (dirtyCount <= LAST_ROWS) return false
    const excess = dirtyCount - (hashIsNear || this.due(applied, store) ? LAST_ROWS : FLEETING_ROWS)
    const [most, deadline] = [Math.min(excess, MOST_ROWS_PER_TURN), this.clock.now() + ENCODING.msPerTurn]
    let encoded = 0
    while (encoded < most && (encoded <= Math.max(0, changed) || this.clock.now() < deadline)) {
      const step = Math.min(most - encoded, ENCODING.rowsPerStep)
      store.encode(step)
      encoded += step
    }
    return encoded < excess
  }

  /** Undefined unless one is due. */
  plan(applied: number, store: Store): CheckpointPlan | undefined {
    return store.dirtyCount > LAST_ROWS ? undefined : this.due(applied, store)
  }

  private due(applied: number, store: Store): CheckpointPlan | undefined {
    const { log } = this.raft
    const { quietSince } = this.slack
    // The last window's entries stay, for a follower that is a moment behind when this node comes to lead.
    if (quietSince !== undefined && this.slack.outweighs(store.size) && this.nobodyNeeds(quietSince)) {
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

  /** The records, the applied index and the compaction share one write, so a crash keeps all of them or none. */
  take({ base, cause }: CheckpointPlan, applied: number, store: Store): DiskWrite['checkpoint'] {
    const { log } = this.raft
    const { changes, hash } = store.takeChanges()
    if (cause !== 'changes') this.intervalStart = applied
    if (cause === 'quiet') this.slack.clear()
    return { at: { ...log.prefixAt(applied), hash }, changes, base: log.prefixAt(base) }
  }

  /** Neither a follower nor this node's own disk. A snapshot that is being read would pin the disk's files. */
  private nobodyNeeds(through: number): boolean {
    const { raft, sender } = this
    return sender.oldestIndex === Infinity && Math.min(raft.log.stable, raft.slowestMatch(RESTART_GRACE_MS)) >= through
  }
}
