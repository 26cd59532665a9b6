import { type ErrorCode, PetrelError } from '../../api/errors.js'
import type { ClusterNotice, ServerMessage } from '../../api/frames.js'
import { LIMITS } from '../../api/limits.js'
import type { Cancel, Clock } from '../../base/clock.js'
import { leaseTiming } from '../lease/timing.js'
import type { Access } from './access.js'
import { Backoff, seededRandom } from './backoff.js'
import type { Dial } from './dial.js'
import { NodeSocket } from './node-socket.js'
import { TICK_MS } from './stall-free-clock.js'

const DIAL_TIMEOUT_MS = 3000
/** The client pings a node that has been silent for this long, depending on whether the client awaits an answer. */
const PING_AFTER_MS = { awaiting: 100, idle: 1000 }
/** A client of a busy node pings at least this often, because only a pong tells it whether `spreadMs` has changed. */
const RECOUNT_MS = 30_000
/** The client looks for a better node once a ping has gone unanswered, or its node has had no leader, for this long. */
const FAILOVER_AFTER_MS = 190
const MAX_FAILOVER_AFTER_MS = 8000
/** After every node has refused the client, it waits this long before it dials again. */
const REFUSED_PAUSE_MS = 1000
/** A client that could not move to the leader tries again, less and less often, since the leader may be out of its reach. */
const MOVE_RETRY_MS = { first: 2000, max: 300_000 }

/**
 * These messages do not show that the client's commands get through. A follower that hears its leader but cannot send
 * to it still passes them on.
 */
const NON_RESPONSES = new Set<ServerMessage['type']>(['cluster', 'picture', 'events', 'busy', 'deliveries', 'cast'])

export interface ConnectionOptions {
  endpoints: string[]
  /** How long the platform may hold a dial back before it begins. */
  dialDelayMs?: number
  discover: boolean
  clientKey: string
  ttlMs: number
  access: Access
  clock: Clock
  dial: Dial
  /** The only cluster to accept. The default is the first that answers. */
  cluster?: string
  /**
   * Marks the connection of a `LeaseKeeper`, which a node accepts beside the client's own connection instead of
   * replacing it.
   */
  standby?: boolean
}

export interface ConnectionEvents {
  message(message: Exclude<ServerMessage, ClusterNotice>): void
  /**
   * The node or its view of the cluster has changed, so whatever was sent before may be lost. `moved` means a new
   * socket.
   */
  changed(moved: boolean): void
  /** Every node has failed, and at least one has refused the client with a reason. The connection goes on trying. */
  refused?(error: PetrelError): void
  /** Returns whether a caller is waiting for an answer. If the method is missing, a caller is assumed to be waiting. */
  isUrgent?(): boolean
  isRenewalDue?(): boolean
}

/**
 * Keeps the client connected to a node that answers, and to the leader if possible. On every tick the connection checks
 * its node, and dials others if the node is gone, silent or without a leader. It leaves a node only once it has
 * another.
 */
export class Connection {
  node: NodeSocket | undefined
  cluster: string | undefined
  frameBytes: number = LIMITS.frameBytes
  /** The dials that are under way. */
  private readonly attempts = new Map<NodeSocket, { beganAt: number; awaitedLookup: boolean }>()
  /** The latest reason why each endpoint failed, for error messages. */
  private readonly problems = new Map<string, string>()
  /** The endpoints that have failed since the client last had a node or was refused, and the refusal if there was one. */
  private round: { failed: Set<string>; refusal?: PetrelError } = { failed: new Set() }
  private pausedUntil = -Infinity
  private endpoints: string[]
  private nextEndpoint = 0
  private lastEndpoint = ''
  /** The latest term in which the client has decided to move to the leader. */
  private followedTerm = 0
  /** The client's next attempt to move to the leader, and the pause that follows if it fails. */
  private move: { endpoint: string; at: number; retryMs: number } | undefined
  private readonly backoff: Backoff
  private heardAt = 0
  private awaiting = false
  private pingedAt = Infinity
  private countedAt = 0
  private leaderlessSince = Infinity
  private unansweredSince = Infinity
  /**
   * How long the client waits for a follower's answer before it looks for another node. The timeout grows while answers
   * are slow wherever the client goes, since moving then only adds load.
   */
  private responseTimeoutMs = FAILOVER_AFTER_MS
  /** How many more dials may follow a failure at once, without waiting for the next tick. */
  private quickDials = 0
  private cancelTick: Cancel | undefined

  constructor(
    private readonly options: ConnectionOptions,
    private readonly events: ConnectionEvents,
  ) {
    this.endpoints = options.endpoints
    this.cluster = options.cluster
    this.backoff = new Backoff(leaseTiming(options.ttlMs).slackMs, seededRandom(options.clientKey), options.dialDelayMs)
    this.tick()
  }

  /** Whether the client has a node that knows a leader, so that a command can be sent. */
  get usable(): boolean {
    return this.node?.notice?.leader != null
  }

  /** Whether the client is on a follower and is dialling that follower's leader. */
  get isMovingToLeader(): boolean {
    const notice = this.node?.notice
    const leader = notice?.members.find(({ id }) => id === notice.leader)
    return [...this.attempts.keys()].some(({ endpoint }) => endpoint === leader?.endpoint)
  }

  /** Whether a first dial to some endpoint is still under way after being held up by a DNS lookup. */
  get isDelayedByLookup(): boolean {
    return [...this.attempts].some(([{ endpoint }, { awaitedLookup }]) => awaitedLookup && !this.problems.has(endpoint))
  }

  /** How much longer than a lone client this client should wait for an answer before it asks again. */
  get allowanceMs(): number {
    return this.backoff.allowanceMs
  }

  get knownEndpoints(): string[] {
    return this.endpoints
  }

  /** Says why calls are not being answered, for error messages. */
  get problem(): string {
    if (this.node && this.unresponsive) return `the node at ${this.node.endpoint} does not answer`
    if (this.node)
      return this.usable
        ? 'no majority of the cluster answered'
        : 'the cluster has no leader, so most of its nodes may be down'
    const resolving = [...this.attempts.keys()].filter((socket) => socket.resolving).map(({ endpoint }) => endpoint)
    const reasons = this.endpoints.map((endpoint) => {
      const silence = resolving.includes(endpoint) ? 'its name is still being looked up' : 'no answer'
      return `${endpoint} (${this.problems.get(endpoint) ?? silence})`
    })
    return `no node can be reached: ${reasons.join(', ')}`
  }

  sendEncoded(message: string): void {
    this.expectAnswer()
    this.node?.sendEncoded(message)
  }

  expectAnswer(): void {
    this.awaiting = true
    this.unansweredSince = Math.min(this.unansweredSince, this.options.clock.now())
  }

  close(): void {
    this.cancelTick?.()
    for (const socket of [this.node, ...this.attempts.keys()]) socket?.close()
    this.node = undefined
    this.attempts.clear()
  }

  private get unresponsive(): boolean {
    return this.options.clock.now() - this.pingedAt > FAILOVER_AFTER_MS
  }

  /**
   * Whether the node is a follower that has left a command unanswered for too long. A follower that hears its leader
   * but cannot send to it looks healthy in every other way.
   */
  private get stalled(): boolean {
    const notice = this.node?.notice
    return notice?.leader !== notice?.node && this.options.clock.now() - this.unansweredSince > this.responseTimeoutMs
  }

  private tick(): void {
    const { clock, dialDelayMs = 0 } = this.options
    const now = clock.now()
    this.cancelTick = clock.after(TICK_MS, () => this.tick())
    for (const [socket, { beganAt }] of this.attempts) {
      if (socket.resolving) this.attempts.set(socket, { beganAt: now, awaitedLookup: true })
      else if (now - beganAt > DIAL_TIMEOUT_MS + dialDelayMs + this.allowanceMs) socket.fail('no answer')
    }
    this.quickDials = this.endpoints.length - 1
    if (this.node && this.pingedAt === Infinity && this.isPingDue(now)) {
      this.pingedAt = now
      this.node.send({ type: 'ping' })
    }
    if (!this.node || this.unresponsive || this.stalled || now - this.leaderlessSince > FAILOVER_AFTER_MS) {
      return this.dialIfDue()
    }
    this.backoff.endSearch()
    this.moveIfDue()
  }

  /**
   * The clients of a busy node ping less often. Their pings would cost the node several times as much as their
   * renewals, and an unanswered renewal reveals a silent node just as well.
   */
  private isPingDue(now: number): boolean {
    const { allowanceMs } = this
    const silentMs = now - this.heardAt
    if (allowanceMs === 0) return silentMs > PING_AFTER_MS[this.awaiting ? 'awaiting' : 'idle']
    const isAnswerLate = Math.min(silentMs, now - this.unansweredSince) > PING_AFTER_MS.awaiting
    if (this.awaiting && isAnswerLate) return true
    return silentMs > PING_AFTER_MS.idle + allowanceMs || now - this.countedAt > RECOUNT_MS
  }

  /** Until the first node has answered, the caller of `connect` is waiting. */
  private get isUrgent(): boolean {
    return this.cluster === undefined || (this.events.isUrgent?.() ?? true)
  }

  private dialIfDue(): void {
    const renewalDue = this.events.isRenewalDue?.() ?? false
    const need = { urgent: this.isUrgent, lost: !this.node, renewalDue, dialling: this.attempts.size > 0 }
    if (this.backoff.mayDial(this.options.clock.now(), need)) this.dialNext()
  }

  private moveIfDue(): void {
    if (!this.move || this.options.clock.now() < this.move.at) return
    // An idle client of a busy node stays where it is. It gains nothing by moving, and while the clients are divided
    // among the nodes, one node's failure affects only some of them.
    if (this.backoff.spreadMs > 0 && !this.isUrgent) return
    this.dial(this.move.endpoint)
    this.move.at = this.options.clock.now() + this.move.retryMs
    this.move.retryMs = Math.min(2 * this.move.retryMs, MOVE_RETRY_MS.max)
  }

  private dialNext(): void {
    if (this.options.clock.now() < this.pausedUntil) return
    if (this.allowanceMs > 0 && !this.backoff.hasDialled) {
      // The search skips the node that has just failed. If that host is down, a dial to it is a long wait for nothing.
      this.nextEndpoint = this.endpoints.indexOf(this.lastEndpoint) + 1 + this.backoff.pick(this.endpoints.length - 1)
    }
    for (let tried = 0; tried < this.endpoints.length; tried++) {
      const endpoint = this.endpoints[this.nextEndpoint++ % this.endpoints.length]
      if (endpoint === undefined || (endpoint === this.node?.endpoint && !this.unresponsive)) continue
      if (this.dial(endpoint)) return this.backoff.dialled(this.options.clock.now())
    }
  }

  private dial(endpoint: string): boolean {
    if ([...this.attempts.keys()].some((attempt) => attempt.endpoint === endpoint)) return false
    const { clientKey, standby, clock } = this.options
    const socket: NodeSocket = new NodeSocket(
      endpoint,
      this.options,
      { client: clientKey, standby },
      {
        message: (message) => this.onMessage(socket, message),
        closed: (reason, code) => this.onClosed(socket, reason, code),
      },
    )
    this.attempts.set(socket, { beganAt: clock.now(), awaitedLookup: false })
    return true
  }

  private onClosed(socket: NodeSocket, reason: string, code?: ErrorCode): void {
    this.attempts.delete(socket)
    this.problems.set(socket.endpoint, reason)
    if (socket === this.node) this.node = undefined
    if (this.node) return
    this.noteFailure(socket.endpoint, reason, code)
    if (this.quickDials-- <= 0) return
    // A dial that fails at once has cost no node anything, so the next endpoint need not wait.
    if (this.backoff.hasDialled) this.dialNext()
    else this.dialIfDue()
  }

  private noteFailure(endpoint: string, reason: string, code?: ErrorCode): void {
    if (code === 'FORBIDDEN' || code === 'LIMIT') this.round.refusal = new PetrelError(code, reason)
    const { failed, refusal } = this.round
    failed.add(endpoint)
    if (!refusal || !this.endpoints.every((known) => failed.has(known))) return
    this.round = { failed: new Set() }
    this.pausedUntil = this.options.clock.now() + REFUSED_PAUSE_MS
    this.events.refused?.(refusal)
  }

  private onMessage(socket: NodeSocket, message: ServerMessage): void {
    const moved = socket !== this.node
    if (moved && !(message.type === 'cluster' && this.switchToIfBetter(socket, message))) return
    this.heardAt = this.options.clock.now()
    this.pingedAt = Infinity
    if (message.type === 'pong') {
      this.awaiting = false
      this.countedAt = this.heardAt
      this.backoff.spreadMs = message.spreadMs ?? 0
    } else if (!NON_RESPONSES.has(message.type)) this.onAnswered()
    if (message.type !== 'cluster') return this.events.message(message)
    this.frameBytes = message.frameBytes
    // After a move the client keeps the larger spread. The first clients to reach a node after a failure find it nearly
    // empty, but the others are on their way.
    this.backoff.spreadMs = Math.max(message.spreadMs ?? 0, moved ? this.backoff.spreadMs : 0)
    this.unansweredSince = Infinity
    this.leaderlessSince = message.leader === null ? Math.min(this.leaderlessSince, this.heardAt) : Infinity
    if (this.options.discover) this.updateRouting(message)
    // Another node may be needed in a hurry, when there is no time for a slow lookup.
    for (const endpoint of this.endpoints) this.options.dial.prefetch?.(endpoint)
    this.events.changed(moved)
  }

  private onAnswered(): void {
    const tookMs = this.heardAt - this.unansweredSince
    if (tookMs >= 0)
      this.responseTimeoutMs = Math.max(
        FAILOVER_AFTER_MS,
        Math.min(2 * tookMs, MAX_FAILOVER_AFTER_MS),
        this.responseTimeoutMs / 2,
      )
    this.unansweredSince = Infinity
  }

  /**
   * Decides whether a node that has just answered a dial replaces the current one, and closes the sockets that lose.
   */
  private switchToIfBetter(socket: NodeSocket, { cluster, leader, term }: ClusterNotice): boolean {
    // Another cluster's leases and fences mean nothing to this client, even if it has taken over the same port.
    if (cluster !== (this.cluster ??= cluster)) {
      socket.fail('it belongs to another cluster')
      return false
    }
    this.attempts.delete(socket)
    const own = this.node?.notice
    const onLatestLeader = own !== undefined && own.leader === own.node && own.term >= term
    const better = !this.node || this.unresponsive || (leader !== null && !onLatestLeader)
    for (const unwanted of better ? [this.node, ...this.attempts.keys()] : [socket]) unwanted?.close()
    if (!better) return false
    this.attempts.clear()
    if (this.stalled) this.responseTimeoutMs = Math.min(2 * this.responseTimeoutMs, MAX_FAILOVER_AFTER_MS)
    this.node = socket
    this.lastEndpoint = socket.endpoint
    this.backoff.endSearch()
    this.countedAt = this.options.clock.now()
    this.round = { failed: new Set() }
    return true
  }

  /** Learns the members' endpoints from a notice, and plans a move to the leader if the client is on a follower. */
  private updateRouting({ members, leader, node, term }: ClusterNotice): void {
    this.endpoints = [...new Set([...this.options.endpoints, ...members.map(({ endpoint }) => endpoint)])]
    const target = members.find(({ id }) => id === leader)
    // If the client leaves the leader, say for being slow to answer, it may plan to return in the same term.
    if (leader === node) this.followedTerm = term - 1
    // A move has also ended if the leader's address has led to a follower, as an address that the nodes share may.
    const hasArrived = leader === node || this.node?.endpoint === this.move?.endpoint
    if (hasArrived || target?.endpoint !== this.move?.endpoint) this.move = undefined
    // A lease keeper never moves, because it only renews, and any node forwards a renewal.
    if (!target || leader === node || term <= this.followedTerm || this.options.standby) return
    this.followedTerm = term
    const at = this.options.clock.now() + this.backoff.moveDelayMs()
    this.move = { endpoint: target.endpoint, at, retryMs: MOVE_RETRY_MS.first }
    this.moveIfDue()
  }
}
