import type { MemberChange } from '../api/admin.js'
import { CLUSTER_VERSION } from '../api/versions.js'
import { DeadlineTimer, type Clock } from '../base/clock.js'
import { getOrAdd } from '../base/collections.js'
import { Raft } from '../raft/raft.js'
import { DEFAULT_RAFT_SETTINGS, type MemberId, type Membership, type RaftSettings } from '../raft/types.js'
import { AdmissionQueue } from './admission-queue.js'
import { applyEntry, openVerified, verified } from './apply.js'
import { ApplyStats } from './apply-stats.js'
import { type CheckpointPlan, Checkpoints, type CheckpointSettings } from './checkpoints.js'
import { ConsistencyChecker } from './consistency-checker.js'
import type * as ports from './interfaces.js'
import type { Checkpoint, PeerMessage } from './interfaces.js'
import { MemberVersions } from './member-versions.js'
import { MembershipController } from './membership/controller.js'
import { nameOfMember } from './membership/names.js'
import { type MembershipCallback, MembershipRequests } from './membership/requests.js'
import { type CanWait, Proposer } from './proposer.js'
import { type ReadCallback, ReadIndexQueue } from './read-index.js'
import { ReadScheduler } from './read-scheduler.js'
import { RollbackDetector } from './rollback/detector.js'
import type { Evidence } from './rollback/evidence.js'
import { type Snapshot, SnapshotReceiver } from './snapshot-receiver.js'
import { type SenderHost, SnapshotSender } from './snapshot-sender.js'
import type { StateMachine, StateMachineType } from './state-machine.js'

export interface ReplicaSettings extends RaftSettings, CheckpointSettings {
  snapshotChunkBytes: number
  /** Batches wait in the admission queue while this many bytes are admitted but not yet applied. */
  admissionWindowBytes: number
  /** The longest that a leader holds commands back, so that later ones can share their log entry. */
  gatherMs: number
  /** How often members compare their state hashes. */
  hashIntervalMs: number
}

export const DEFAULT_SETTINGS: ReplicaSettings = {
  ...DEFAULT_RAFT_SETTINGS,
  checkpointEntries: 4096,
  checkpointBytes: 4 * 1024 * 1024,
  retainedLogBytes: 256 * 1024 * 1024,
  snapshotChunkBytes: 128 * 1024,
  admissionWindowBytes: 256 * 1024,
  gatherMs: 5,
  hashIntervalMs: 10_000,
}

/**
 * A replica that is behind applies at most this much in a turn, so that it still answers heartbeats. The time limit is
 * needed because the same bytes take several times as long while V8 marks a large heap, or when they end leases.
 */
const APPLY_PER_TURN = { bytes: 64 * 1024, ms: 5 }

/** How far a follower with no clients lets its machine fall behind the commit index. */
const LAZY_APPLY = { ms: 25, bytes: 16 * 1024 }

/** A turn runs at least this often, so that unanswered reads and snapshot chunks are retried. */
const IDLE_TURN_MS = 100

export interface ReplicaOptions<Machine, Command> {
  id: MemberId
  stored: Omit<ports.StoredState, 'records'>
  /** A machine that has loaded the stored records. The replica calls its `restore`. */
  machine: Machine
  machineType: StateMachineType<Machine, Command>
  settings: ReplicaSettings
  clock: Clock
  random: () => number
  disk: ports.Disk
  evidence: Evidence
  network: ports.Network
  logger: ports.Logger
  /** Called when the replica has stopped after an error. It acknowledges nothing from then on. */
  onFailure(error: unknown): void
  /** Called when the replica has stopped because it is no longer a member. */
  onRemoved(): void
  /** Called when the committed membership has changed, and once at the start. */
  onMembers?(): void
  /** Called after idle compaction has given back the disk space of a burst of work. */
  onCompacted?(): void
}

export interface ReplicaListener<Event> {
  /** Whether any client is connected, and so may be waiting for an entry to be applied here. */
  hasClients(): boolean
  onApplied(events: Event[]): void
  /**
   * Called when the leader or the membership has changed, or a snapshot has skipped entries. Commands and events may
   * have been lost, so clients must send again and catch up.
   */
  onResync(): void
}

/**
 * Drives Raft and a state machine, and connects them to the disk and the network. An input only records what has
 * arrived and schedules a turn. `turn` then acts on all the inputs together, which batches writes and messages.
 */
export class Replica<Machine extends StateMachine<Command, Event>, Command, Event> {
  readonly applyStats = new ApplyStats()
  readonly raft: Raft
  readonly admissionQueue: AdmissionQueue
  readonly consistency: ConsistencyChecker
  readonly rollback: RollbackDetector
  readonly readScheduler: ReadScheduler
  machine: Machine
  /** The index of the last entry that the machine has applied. */
  applied: number
  listener: ReplicaListener<Event> | undefined
  /** The leader calls this before it appends an entry of commands or a tick, and puts the result first in that entry. */
  firstCommand: (() => Command | undefined) | undefined
  /** Receives what another node has passed to `sendNote`. It must not throw. */
  onNote: ((from: MemberId, text: string) => void) | undefined
  /** The options leave out the initial state, so that its memory can be freed after a snapshot or a checkpoint. */
  private readonly options: Omit<ReplicaOptions<Machine, Command>, 'stored' | 'machine'>
  private caughtUpAt = -Infinity
  private writing = false
  /**
   * A snapshot that the machine has adopted but the disk has not yet installed. No new chunk is accepted meanwhile,
   * since it would overwrite the staged records.
   */
  private installing: Checkpoint | undefined
  private turnScheduled = false
  private stopped = false
  private announced: { leader: MemberId | null; term: number; membership?: Membership } = { leader: null, term: 0 }
  private announcedCommitted: Membership | undefined
  private readonly outgoing = new Map<MemberId, PeerMessage[]>()
  private readonly timer: DeadlineTimer
  private readonly checkpoints: Checkpoints
  private readonly proposer: Proposer
  private readonly reads: ReadIndexQueue
  private readonly membershipRequests: MembershipRequests
  private readonly membershipController: MembershipController
  private readonly memberVersions: MemberVersions
  private readonly sender: SnapshotSender
  private readonly receiver: SnapshotReceiver<Machine>

  constructor({ stored, machine, ...options }: ReplicaOptions<Machine, Command>) {
    const { id, machineType, settings, clock, random, disk, network, logger } = (this.options = options)
    this.machine = verified(machine, stored.checkpoint)
    Array.from(this.machine.restore())
    this.applied = stored.checkpoint.index
    this.raft = new Raft({ id, stored, commit: this.applied, settings, now: () => clock.now(), random })
    this.timer = new DeadlineTimer(clock, () => this.wake())
    this.proposer = new Proposer(this.raft, clock, settings.gatherMs, () => {
      const command = this.firstCommand?.()
      return command === undefined ? undefined : JSON.stringify(command)
    })
    this.memberVersions = new MemberVersions(this.raft)
    this.admissionQueue = new AdmissionQueue(settings.admissionWindowBytes, () => {
      const { log } = this.raft
      return this.proposer.pendingBytes + log.bytesBetween(this.applied, log.last.index)
    })
    const incarnation = `${id}.${random().toString(36).slice(2)}`
    this.readScheduler = new ReadScheduler(clock, logger)
    this.reads = new ReadIndexQueue(this.raft, clock, incarnation, this.readScheduler)
    const send = (to: MemberId, message: PeerMessage): void => this.enqueue(to, message)
    const sendOrTake = (to: MemberId, message: PeerMessage): void =>
      to === id ? this.handle(() => this.receive(id, message)) : send(to, message)
    this.membershipRequests = new MembershipRequests(this.raft, clock, incarnation, sendOrTake)
    this.membershipController = new MembershipController(this.raft, {
      clock,
      logger,
      electionTimeoutMs: settings.electionTimeoutMs,
      introduce: (newcomer) => network.signMembershipProof(newcomer),
      refuse: sendOrTake,
      applied: () => this.applied,
      scopeOf: (token) => machineType.scopeOf(this.machine, token),
      entryDataFor: (change, token) => {
        const command = machineType.commandFor(this.machine, change, this.raft.log.membership.members, token)
        return command === undefined ? '' : JSON.stringify([command])
      },
    })
    const hash = (): string => this.machine.store.hash()
    this.consistency = new ConsistencyChecker(this.raft, {
      intervalMs: settings.hashIntervalMs,
      now: () => clock.now(),
      hash,
      send,
      logger,
    })
    this.rollback = new RollbackDetector(this.raft, {
      evidence: options.evidence,
      consistency: this.consistency,
      electionTimeoutMs: settings.electionTimeoutMs,
      now: () => clock.now(),
      whenDone: (work, then) => this.whenDone(work, then),
    })
    const host: SenderHost = {
      clock,
      openCheckpoint: () => this.openCheckpoint(),
      chunkBytes: settings.snapshotChunkBytes,
      send,
      whenDone: (work, then) => this.whenDone(work, then),
    }
    this.sender = new SnapshotSender(host)
    const stage: ports.Disk['stage'] = (records, fresh) => {
      this.raft.beginStaging()
      return disk.stage(records, fresh).then(() => this.raft.finishStaging())
    }
    this.receiver = new SnapshotReceiver({ ...host, disk: { stage }, createMachine: () => machineType.create() })
    this.checkpoints = new Checkpoints(this.applied, this.raft, this.sender, settings, clock)
    network.listen({
      received: (from, messages) => this.handle(() => messages.forEach((message) => this.receive(from, message))),
      reportFor: (peer) => ({ ...this.rollback.reportFor(peer), version: CLUSTER_VERSION }),
      linkOpened: (peer, report) =>
        this.handle(() => {
          this.rollback.onLinkOpened(peer, report)
          this.memberVersions.onLinkOpened(peer, report)
          this.raft.linkOpened(peer)
        }),
      linkClosed: (peer) =>
        this.handle(() => {
          this.memberVersions.onLinkClosed(peer)
          this.raft.linkClosed(peer)
        }),
      removed: () =>
        this.guard(() => {
          this.stop()
          options.onRemoved()
        }),
    })
    this.wake()
  }

  /** How long the replica has been idle. Sending or receiving a snapshot counts as work. */
  get idleForMs(): number {
    if (this.receiver.hasMachine || this.sender.oldestIndex < Infinity) return 0
    return this.options.clock.now() - this.checkpoints.idleCompaction.lastBusyAt
  }

  /**
   * Proposes a command, through the leader if need be. The command may be lost, so its sender must repeat it. While
   * `canWait` returns true, a leader may hold the command back for a few milliseconds.
   */
  submit(command: Command, canWait?: CanWait): void {
    this.handle(() => this.proposer.add(JSON.stringify(command), canWait))
  }

  /** Sends a text to another member, outside the log. The text may be lost. */
  sendNote(to: MemberId, text: string): void {
    this.handle(() => this.enqueue(to, { type: 'note', text }))
  }

  /** Throws unless every member is known to run the cluster version `version`. */
  checkAllMembersRun(version: number): void {
    this.memberVersions.checkAllRun(version)
  }

  /** Calls back once a read of `machine` would be linearizable, or when that could not be confirmed in time. */
  read(callback: ReadCallback): void {
    this.handle(() => this.reads.add(callback))
  }

  /**
   * Calls back without an error once this node has seen the change committed. `token` is the id of the caller's token.
   */
  changeMembers(change: MemberChange, callback: MembershipCallback, token: string | undefined): void {
    this.handle(() => this.membershipRequests.add(change, token, callback))
  }

  /** Writes a checkpoint of all that has been applied, and calls back with a reader of it, which the caller must close. */
  openSnapshot(callback: (reader: ports.SnapshotReader) => void): void {
    this.handle(() => this.checkpoints.awaiting.push(() => this.whenDone(this.openCheckpoint(), callback)))
  }

  /**
   * Returns whether a leadership transfer has begun. The transfer succeeds or is abandoned within an election timeout.
   */
  transferLeadership(to?: MemberId): boolean {
    this.wake()
    return this.raft.transferLeadership(to)
  }

  stop(): void {
    this.stopped = true
    this.readScheduler.stop()
    this.timer.clear()
  }

  private openCheckpoint(): Promise<ports.SnapshotReader> {
    return openVerified(this.options.disk, this.options.machineType.createHasher())
  }

  private handle(input: () => void): void {
    this.guard(input)
    this.wake()
  }

  /** Runs work unless the replica has stopped. Any error stops the replica, since its state may be half changed. */
  private guard(work: () => void): void {
    if (this.stopped) return
    try {
      work()
    } catch (error) {
      this.fail(error)
    }
  }

  private fail(error: unknown): void {
    if (this.stopped) return
    this.stop()
    this.options.onFailure(error)
  }

  private whenDone<T>(work: Promise<T>, then?: (result: T) => void): void {
    work.then(
      (result) => this.handle(() => then?.(result)),
      (error: unknown) => this.fail(error),
    )
  }

  private wake(): void {
    if (this.turnScheduled || this.stopped) return
    this.turnScheduled = true
    this.options.clock.soon(() => {
      this.turnScheduled = false
      this.guard(() => this.turn())
    })
  }

  private receive(from: MemberId, message: PeerMessage): void {
    if (!this.rollback.admits(from, message)) return
    switch (message.type) {
      case 'forward':
        return this.receiveForward(from, message.commands)
      case 'snapshot-ack':
        return this.sender.onAck(from, message)
      case 'snapshot-chunk':
        if (!this.installing && message.term >= this.raft.term) this.receiver.onChunk(from, message)
        return
      case 'petition':
        return this.membershipController.receive(from, message)
      case 'petition-refusal':
        return this.membershipRequests.onRefusal(message)
      case 'note':
        return this.onNote?.(from, message.text)
      case 'digest':
        return this.consistency.onHashReport(from, message)
      default:
        return this.raft.step(from, message)
    }
  }

  private receiveForward(from: MemberId, commands: string[]): void {
    // A command is never forwarded twice, so it cannot loop between two nodes that each take the other for the leader.
    if (this.raft.role !== 'leader') return
    for (const command of commands) {
      const admit = (): void => void (this.raft.role === 'leader' && this.proposer.add(command))
      if (this.options.machineType.needsAdmission(command)) this.admissionQueue.offer(from, command.length, admit)
      else admit()
    }
  }

  private install({ from, term, checkpoint: sent, machine }: Snapshot<Machine>): void {
    // A bad snapshot does not mean that this node's data is corrupt. The leader will resend it, or find its own
    // corrupt.
    if (machine.store.hash() !== sent.hash)
      return this.options.logger.warn({ index: sent.index }, 'dropping a bad snapshot')
    // A new member may be sent a checkpoint from before the change that added it, and must keep its newer membership.
    const { membership } = this.raft.log.base
    const checkpoint = membership.revision > sent.membership.revision ? { ...sent, membership } : sent
    if (!this.raft.restore(from, term, checkpoint)) return
    this.checkpoints.idleCompaction.noteDeletions(this.machine.store.size)
    this.machine = machine
    this.applied = this.checkpoints.intervalStart = checkpoint.index
    this.installing = checkpoint
    this.options.logger.info({ index: checkpoint.index, records: machine.store.size }, 'installing a snapshot')
    this.listener?.onResync()
  }

  /**
   * Acts on all input since the last turn. In order, it proposes, advances Raft, sends messages, begins a disk write,
   * applies committed entries, serves reads, and schedules the next turn.
   */
  private turn(): void {
    const { raft, options } = this
    const snapshot = this.receiver.build()
    if (snapshot) this.install(snapshot)
    this.admissionQueue.admitSome()
    this.membershipRequests.advance()
    this.membershipController.advance()
    if (this.membershipController.pausesProposals) this.proposer.deadline = Infinity
    else this.propose()
    this.reads.requestIndexes()
    this.consistency.onTurn(this.applied)
    const unattended = this.listener?.hasClients() === false
    // A follower with nothing else to do syncs on the main thread, because the round trips through the thread pool
    // would take as long as a fast sync does.
    const keepingUp = raft.log.bytesBetween(this.applied, raft.log.commit) <= APPLY_PER_TURN.bytes
    if (unattended && keepingUp && raft.mayBlock) this.write(true)
    const { messages, reads } = raft.advance(unattended)
    for (const { to, message } of messages) this.enqueue(to, message)
    this.sender.serve(raft.followersNeedingSnapshot(), raft.term)
    this.announceChanges()
    for (const [to, batch] of this.outgoing) if (batch.length > 0) options.network.send(to, batch.splice(0))
    // A diverged node stops only after it has sent its own hash, because the other members must raise the alarm for it.
    if (this.consistency.divergence) throw this.consistency.divergence
    // The messages have already gone out, so the leader syncs in parallel with its followers (Ongaro's thesis,
    // §10.2.1).
    this.write(false)
    this.rollback.advance()

    const applying = !(unattended && raft.role === 'follower' && this.canApplyLater())
    const { store } = this.machine
    const [dirtyBefore, appliedBefore] = [store.dirtyCount, this.applied]
    if (applying) this.applyCommitted()
    if (this.applied > appliedBefore && this.proposer.deadline < Infinity) this.wake()
    this.reads.serve(reads, this.applied)
    const encoding = this.checkpoints.encodeAhead(
      this.applied,
      store,
      store.dirtyCount - dirtyBefore,
      this.consistency.isNear,
    )
    const behind = encoding || (applying && this.applied < raft.log.commit)
    if (this.membershipController.pausesProposals && this.applied === raft.log.last.index) this.wake()
    if (behind || this.admissionQueue.canAdmit || this.receiver.isBuilding || this.planCheckpoint()) this.wake()
    const untilTick = Math.max(1, this.proposer.untilTick(this.machine.nextDue, this.applied))
    const nextTurnAt = options.clock.now() + Math.min(untilTick, IDLE_TURN_MS)
    this.timer.fireBy(Math.min(raft.deadline, this.proposer.deadline, nextTurnAt))
  }

  private propose(): void {
    const { raft } = this
    for (const forward of this.proposer.propose(this.machine.nextDue, this.applied)) {
      if (raft.leader !== null) this.enqueue(raft.leader, forward)
    }
  }

  private enqueue(to: MemberId, message: PeerMessage): void {
    message.mark = this.options.evidence.mark
    getOrAdd(this.outgoing, to, () => []).push(message)
  }

  private announceChanges(): void {
    const { leader, term, role } = this.raft
    const { membership, committedMembership } = this.raft.log
    const before = this.announced
    if (membership !== before.membership || committedMembership !== this.announcedCommitted) this.announceMembers()
    if (leader === before.leader && term === before.term && membership === before.membership) return
    this.announced = { leader, term, membership }
    if (leader !== before.leader) {
      const name = leader === null ? null : nameOfMember(this.raft.log, leader)
      this.options.logger.info({ leader: name, term, role }, name === null ? 'no leader' : 'new leader')
    }
    this.reads.onLeaderChange()
    this.listener?.onResync()
    this.wake()
  }

  /**
   * Tells the network who the members are. A member whose removal is uncommitted keeps its links, as it may yet stay.
   */
  private announceMembers(): void {
    const { membership, committedMembership: committed } = this.raft.log
    const added = membership.members.filter(({ id }) => id > committed.lastId)
    this.options.network.setMembers([...committed.members, ...added], committed.lastId)
    if (committed === this.announcedCommitted) return
    this.announcedCommitted = committed
    this.options.onMembers?.()
    this.wake()
  }

  /**
   * Whether applying can wait, since entries cost less in bulk. The next heartbeat's turn applies the remaining ones.
   */
  private canApplyLater(): boolean {
    const { log } = this.raft
    const recently = this.options.clock.now() - this.caughtUpAt < LAZY_APPLY.ms
    return recently && log.bytesBetween(this.applied, log.commit) < LAZY_APPLY.bytes
  }

  private applyCommitted(): void {
    const { clock, machineType } = this.options
    const began = clock.now()
    const { log } = this.raft
    const { idleCompaction } = this.checkpoints
    const { store } = this.machine
    const [from, deletions] = [this.applied, store.deletionCount]
    while (this.applied < log.commit && log.bytesBetween(from, this.applied) < APPLY_PER_TURN.bytes) {
      const entry = log.entry(this.applied + 1)
      const { commands, events } = applyEntry(this.machine, entry)
      idleCompaction.noteEntry(machineType.countWork(commands), entry.data.length)
      this.applyStats.noteEntry(machineType.countOperations(commands), entry, this.raft)
      this.consistency.onApplied(++this.applied, entry.stamp)
      this.listener?.onApplied(events)
      if (clock.now() - began >= APPLY_PER_TURN.ms) break
    }
    if (this.applied >= log.commit) this.caughtUpAt = began
    idleCompaction.noteDeletions(store.deletionCount - deletions)
    idleCompaction.advance(this.applied)
  }

  private planCheckpoint(): CheckpointPlan | undefined {
    return this.writing ? undefined : this.checkpoints.plan(this.applied, this.machine.store)
  }

  private write(mayBlock: boolean): void {
    const plan = this.planCheckpoint()
    if (this.writing || !(this.raft.needsWrite || plan)) return
    const { disk } = this.options
    const { snapshot, hardState, entries } = this.raft.beginWrite()
    const install = snapshot && this.installing
    const checkpoint = plan && this.checkpoints.take(plan, this.applied, this.machine.store)
    const awaiting = plan ? this.checkpoints.awaiting.splice(0) : []
    const write = { hardState, entries, install, checkpoint }
    const finish = (): void => {
      this.writing = false
      this.options.evidence.countWrite()
      this.raft.finishWrite()
      if (install) this.installing = undefined
      if (plan) this.raft.log.compactThrough(plan.base)
      if (plan?.cause === 'quiet') this.shrink()
      for (const callback of awaiting) callback()
    }
    this.writing = true
    if (mayBlock && disk.writeNow(write)) finish()
    else this.whenDone(disk.write(write), finish)
  }

  private shrink(): void {
    this.whenDone(this.options.disk.compact(), () => {
      const records = this.machine.store.size
      this.options.onCompacted?.()
      this.options.logger.info({ records, base: this.raft.log.base.index }, 'gave back unused space')
    })
  }
}
