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
const PING_AFTER_MS = { awaiting: 100, idle: 1000 }
/** A client in a crowd may need no pings, but only a pong tells it whether the crowd is still there. */
const RECOUNT_MS = 30_000
/** After an unanswered ping, or without a leader, for this long, the client looks for a better node. */
const FAILOVER_AFTER_MS = 190
const MAX_FAILOVER_AFTER_MS = 8000
/** After every node has turned the client away. */
const REFUSED_PAUSE_MS = 1000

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
  /** It serves the client's standby, and does not take the place of the client's own connection. */
  standby?: boolean
}

export interface ConnectionEvents {
  message(message: Exclude<ServerMessage, ClusterNotice>): void
  /** Whatever was sent before may be lost. `moved`: this is another connection. */
  changed(moved: boolean): void
  /** No node lets the client in, and one has said why. It goes on trying. */
  refused?(error: PetrelError): void
  /** Whether a caller is waiting for an answer. Without this method, one always is. */
  isUrgent?(): boolean
  isRenewalDue?(): boolean
}

/** Keeps the client on a node that answers, and on the leader if it can. It leaves a node only once it has another. */
export class Connection {
  node: NodeSocket | undefined
  cluster: string | undefined
  frameBytes: number = LIMITS.frameBytes
  private readonly attempts = new Map<NodeSocket, { beganAt: number; awaitedLookup: boolean }>()
  private readonly problems = new Map<string, string>()
  /** The endpoints that have failed since the client last had a node or was refused, and the refusal if there was one. */
  private round: { failed: Set<string>; refusal?: PetrelError } = { failed: new Set() }
  private pausedUntil = -Infinity
  private endpoints: string[]
  private nextEndpoint = 0
  private lastEndpoint = ''
  private followedTerm = 0
  /** The move to the leader that the client has put off. */
  private move: { endpoint: string; at: number } | undefined
  private readonly backoff: Backoff
  private heardAt = 0
  private awaiting = false
  private pingedAt = Infinity
  private countedAt = 0
  private leaderlessSince = Infinity
  private unansweredSince = Infinity
  /** Grows while answers are slow wherever the client goes, since moving then only adds load. */
  private responseTimeoutMs = FAILOVER_AFTER_MS
  /** Dials that may follow failures at once, before the next pulse. */
  private quickDials = 0
  private cancelTick: Cancel | undefined

  constructor(
    private readonly options: ConnectionOptions,
    private readonly events: ConnectionEvents,
  ) {
    this.endpoints = options.endpoints
    this.cluster = options.cluster
    this.backoff = new Backoff(leaseTiming(options.ttlMs).slackMs, seededRandom(options.clientKey))
    this.tick()
  }

  /** A command sent now has a leader to go to. */
  get usable(): boolean {
    return this.node?.notice?.leader != null
  }

  /** It is on a follower, and dialling that one's leader. */
  get isMovingToLeader(): boolean {
    const notice = this.node?.notice
    const leader = notice?.members.find(({ id }) => id === notice.leader)
    return [...this.attempts.keys()].some(({ endpoint }) => endpoint === leader?.endpoint)
  }

  /** A first dial to some endpoint is still under way, and a lookup of its name has held it up. */
  get isDelayedByLookup(): boolean {
    return [...this.attempts].some(([{ endpoint }, { awaitedLookup }]) => awaitedLookup && !this.problems.has(endpoint))
  }

  /** How much longer than a lone client this one should wait for an answer before it asks again. */
  get allowanceMs(): number {
    return this.backoff.allowanceMs
  }

  get knownEndpoints(): string[] {
    return this.endpoints
  }

  /** Why calls are not being answered. */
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

  /** A follower that hears its leader but cannot send to it looks healthy in every other way. */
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

  /** The pings of a crowd would cost a node several times what their renewals do, and those show a silent node too. */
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
    // An idle client gains nothing by moving, and a crowd that stays divided loses only a part of itself with one node.
    if (this.backoff.spreadMs > 0 && !this.isUrgent) return
    this.dial(this.move.endpoint)
    this.move = undefined
  }

  private dialNext(): void {
    if (this.options.clock.now() < this.pausedUntil) return
    if (this.allowanceMs > 0 && !this.backoff.hasDialled) {
      // Not with the node that has just failed. If its host is down, each dial to it is a long wait for nothing.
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
    }
    // A follower that cannot reach its leader still hears what others do.
    else if (!NON_RESPONSES.has(message.type)) this.onAnswered()
    if (message.type !== 'cluster') return this.events.message(message)
    this.frameBytes = message.frameBytes
    // The first clients to reach a node after a failure find it nearly empty, but the others are on their way.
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

  private updateRouting({ members, leader, node, term }: ClusterNotice): void {
    this.endpoints = [...new Set([...this.options.endpoints, ...members.map(({ endpoint }) => endpoint)])]
    const target = members.find(({ id }) => id === leader)
    // It may yet be left for being slow to answer, and is then worth another try.
    if (leader === node) this.followedTerm = term - 1
    if (leader === node || target?.endpoint !== this.move?.endpoint) this.move = undefined
    // Once a term, since the leader may be out of this client's reach. A standby only renews, which any node passes on.
    if (!target || leader === node || term <= this.followedTerm || this.options.standby) return
    this.followedTerm = term
    this.move = { endpoint: target.endpoint, at: this.options.clock.now() + this.backoff.moveDelayMs() }
    this.moveIfDue()
  }
}
