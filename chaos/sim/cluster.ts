import { EventEmitter } from 'node:events'
import { CLUSTER_VERSION } from '../../src/api/versions.js'
import { assertDefined } from '../../src/base/assert.js'
import type { Client } from '../../src/client/client.js'
import { connectOn, type ConnectOptions } from '../../src/client/connect.js'
import { Machine, type ClientEvent } from '../../src/machine/machine.js'
import type { Entry, MemberId, Membership, LogId } from '../../src/raft/types.js'
import type { DiskWrite, RecordChange, StateRecord, StoredState } from '../../src/replica/interfaces.js'
import { DEFAULT_SETTINGS, type ReplicaSettings } from '../../src/replica/replica.js'
import { bootstrapState, joiningMemberState } from '../../src/setup/initial-state.js'
import { Prng } from '../random.js'
import { ConsensusChecks } from './checks/consensus.js'
import { LogTimeChecks } from './checks/log-time.js'
import { MembershipChecks } from './checks/membership.js'
import { ReadIndexChecks } from './checks/read-index.js'
import { ReplicationChecks, type ReplicationOptions } from './checks/replication.js'
import { ClientHost } from './client-host.js'
import { EventLoop } from './event-loop.js'
import { type Packet, SimNetwork } from './network.js'
import { addressesOf, SimNode, type SimContext } from './node.js'
import { check } from './violation.js'
import type { JournalFolder } from './worker-journal.js'

const DEFAULT_LIMIT_MS = 30_000

export interface SimOptions extends Partial<ReplicaSettings & ReplicationOptions> {
  size?: number
  seed?: number
  /** Each process's clock runs fast or slow by up to this fraction. */
  drift?: number
  quickSyncs?: number
  /** The records with which the cluster is bootstrapped. */
  from?: Parameters<typeof bootstrapState>[1]
  /** The cluster version at which the cluster is bootstrapped. The default is the newest. */
  version?: number
  /** Reads a node's wall clock. Without it, schedules follow the simulated time, and histories follow log time. */
  wallClock?: (node: MemberId) => number
}

/** Returns the initial records for a cluster version. A cluster of version 1 started without any record. */
function firstStateAt(version: number): SimOptions['from'] {
  if (version === 1) return undefined
  const { changes, hash } = Machine.forNewCluster().store.takeChanges()
  return { records: changes as StateRecord[], hash, stamp: 0 }
}

/** The points in a node's work at which a fault does the most harm. */
export type Moment = 'syncing' | 'voted' | 'elected' | 'snapshot' | 'changing'

type ClusterEvents = Record<Moment | 'started' | 'ended', [SimNode]> & {
  proposed: [SimNode, Membership]
  committed: [Entry, RecordChange[]]
  logged: [SimNode, string]
}

/**
 * Simulates a whole cluster and its clients in one process, and checks its invariants as it runs. The same seed always
 * gives the same run.
 */
export class SimCluster extends EventEmitter<ClusterEvents> {
  /** The nodes that have been created, and have not ended through damage or removal. Crashed nodes are included. */
  readonly nodes: SimNode[] = []
  readonly network: SimNetwork
  readonly prng: Prng
  readonly eventLoop = new EventLoop()
  latencyMs: () => number = () => 0.25
  diskLatencyMs: (node: number) => number = () => 0.5
  lastCommitted: LogId
  private readonly everyNode = new Map<MemberId, SimNode>()
  private readonly journals = new Map<string, JournalFolder>()
  private readonly context: SimContext
  private readonly members: MembershipChecks
  readonly drift: number
  private readonly consensus: ConsensusChecks
  private readonly replication: ReplicationChecks
  private readonly logTime = new LogTimeChecks()
  private readonly readIndex = new ReadIndexChecks(this.everyNode)
  private hosts = 0

  constructor({
    size = 3,
    seed = 1,
    drift = 0,
    quickSyncs = 0,
    restores = 0.1,
    hashes = 1,
    from,
    version = CLUSTER_VERSION,
    wallClock,
    ...overrides
  }: SimOptions = {}) {
    super()
    this.setMaxListeners(0)
    this.drift = drift
    const prng = (this.prng = new Prng(seed))
    const latencyMs = (): number => this.latencyMs()
    this.network = new SimNetwork(prng, () => this.now, latencyMs)
    this.network.onSend = (packet) => this.onSend(packet)
    this.context = {
      eventLoop: this.eventLoop,
      network: this.network,
      prng,
      settings: { ...DEFAULT_SETTINGS, ...overrides },
      latencyMs,
      diskLatencyMs: (node) => this.diskLatencyMs(node),
      quickSyncs,
      wallClock,
      clockRate: () => 1 + drift * prng.pick([-1, 1, prng.between(-1, 1)]),
      events: {
        syncing: (node) => this.emit('syncing', node),
        written: (node, write) => this.onWritten(node, write),
        applied: (node, notices) => this.onApplied(node, notices),
        logged: (node, message) => this.emit('logged', node, message),
        proposed: (node, membership) => this.onProposed(node, membership),
        started: (node) => this.emit('started', node),
        ended: (node) => this.onEnded(node),
      },
    }
    const ids = Array.from({ length: size }, (_, at) => at + 1)
    const initialMembers = ids.map((id) => ({ id, name: `n${id}`, key: `founder-${id}`, ...addressesOf(`n${id}`) }))
    const state = bootstrapState(initialMembers, from ?? firstStateAt(version))
    const { electionTimeoutMs } = this.context.settings
    this.lastCommitted = state.base
    this.members = new MembershipChecks(state.base.membership, this.everyNode, electionTimeoutMs, () => this.now)
    this.consensus = new ConsensusChecks(this.everyNode)
    this.replication = new ReplicationChecks(prng, { restores, hashes }, state)
    for (const id of ids) this.createNode(id, state)
  }

  /** The latest membership that any node has applied. */
  get membership(): Membership {
    return this.members.committed
  }

  /** The committed membership, and each membership that has been proposed to follow it. */
  get possibleMemberships(): Membership[] {
    return [this.membership, ...this.members.pending]
  }

  /** The reference machine, which holds the state after every entry that any node has applied. */
  get reference(): Machine {
    return this.replication.reference
  }

  get committed(): number {
    return this.replication.committed
  }

  get now(): number {
    return this.eventLoop.now
  }

  /** The running leader with the highest term, if there is one. */
  get leader(): SimNode | undefined {
    const leaders = this.nodes.filter((node) => node.up && node.replica.raft.role === 'leader')
    return leaders.sort((a, b) => b.replica.raft.term - a.replica.raft.term)[0]
  }

  get followers(): SimNode[] {
    return this.nodes.filter((node) => node !== this.leader)
  }

  /** Returns the node with this member id, even if it has ended. */
  node(id: MemberId): SimNode {
    return assertDefined(this.everyNode.get(id), `the node of member ${id}`)
  }

  /** Returns whether the member has stopped because of damage, or may still do so. */
  isLost(id: MemberId): boolean {
    const node = this.everyNode.get(id)
    return node !== undefined && (node.isSuspect || node.verdict === 'damaged')
  }

  /** Creates and starts the node of a member that has just been added. */
  join(id: MemberId, admission: string): SimNode {
    return this.createNode(id, joiningMemberState(JSON.parse(admission) as Membership))
  }

  async run(ms: number): Promise<void> {
    await this.eventLoop.runUntil(() => false, ms)
  }

  async until(condition: () => unknown, limitMs = DEFAULT_LIMIT_MS): Promise<void> {
    if (await this.eventLoop.runUntil(() => Boolean(condition()), limitMs)) return
    throw new Error(`not within ${limitMs} simulated ms: ${condition.toString()}`)
  }

  /** Runs the simulation until the promise settles, and then resolves or rejects as the promise did. */
  async await<T>(promise: Promise<T>, limitMs = DEFAULT_LIMIT_MS): Promise<T> {
    let settled = false
    const note = (): boolean => (settled = true)
    promise.then(note, note)
    await this.until(() => settled, limitMs)
    return promise
  }

  /** Waits for a leader, other than `except`, that has applied all of its log. */
  async elected(except?: SimNode): Promise<SimNode> {
    await this.until(() => {
      const { leader } = this
      return leader && leader !== except && leader.replica.applied === leader.replica.raft.log.last.index
    })
    return assertDefined(this.leader, 'a leader')
  }

  /**
   * Waits until every running node has caught up with the leader. The replication checks ensure that their states are
   * equal.
   */
  async converged(): Promise<void> {
    const { replica } = await this.elected()
    const goal = replica.applied
    await this.until(() => this.nodes.every((node) => !node.up || node.replica.applied >= goal))
  }

  checkHashes(): void {
    for (const node of this.nodes)
      this.replication.hashed(node, node.replica.applied, node.replica.machine.store.hash())
  }

  newHost(): ClientHost {
    return new ClientHost(this.context, this.nodes, ++this.hosts, this.journals)
  }

  async connect(options: ConnectOptions = {}, host = this.newHost()): Promise<Client> {
    await this.run(0)
    return this.await(connectOn(host, { endpoints: this.nodes.map(({ endpoint }) => endpoint), ...options }))
  }

  private createNode(id: MemberId, state: StoredState): SimNode {
    check(!this.everyNode.has(id), 'ids are never reused', () => `two newcomers were given the id ${id}`)
    const member = state.base.membership.members.find((candidate) => candidate.id === id)
    const node = new SimNode(id, assertDefined(member, 'the member in its first membership').name, state, this.context)
    this.everyNode.set(id, node)
    this.nodes.push(node)
    void node.start()
    return node
  }

  private onEnded(node: SimNode): void {
    const listed = node.verdict === 'removed' && this.membership.members.some(({ id }) => id === node.id)
    check(!listed, 'only a removed node is told to stop', () => `${node.name} is still a member`)
    this.nodes.splice(this.nodes.indexOf(node), 1)
    this.emit('ended', node)
  }

  private onProposed(leader: SimNode, membership: Membership): void {
    this.members.proposed(leader, membership)
    this.emit('proposed', leader, membership)
    this.emit('changing', leader)
  }

  private onSend(packet: Packet): void {
    const { from, to, message } = packet
    const sender = this.node(from)
    this.logTime.sent(sender, packet)
    this.readIndex.sent(sender, packet, this.now)
    if (this.consensus.sent(sender, packet)) this.emit('elected', sender)
    if (message.type === 'ack' || message.type === 'reject') sender.answeredAt = this.now
    if (message.type === 'vote-reply' && message.granted && !message.pre) this.emit('voted', sender)
    if (message.type === 'snapshot-chunk') this.emit('snapshot', message.records.length > 0 ? sender : this.node(to))
  }

  private onWritten(node: SimNode, write: DiskWrite): void {
    const { entries, checkpoint, install } = write
    this.logTime.written(node, write)
    this.consensus.written(node, entries)
    this.members.written(node)
    for (const state of [checkpoint?.at, install]) if (state) this.replication.hashed(node, state.index, state.hash)
  }

  private onApplied(node: SimNode, notices: ClientEvent[]): void {
    const { raft, applied } = node.replica
    const entry = raft.log.entry(applied)
    if (applied > this.replication.committed) {
      this.lastCommitted = entry
      this.members.commit(entry)
      this.consensus.committed(entry, this.members.electorateOf(entry))
      this.emit('committed', entry, this.replication.commit(entry))
    }
    this.replication.applied(node, entry, notices)
  }
}
