import { PetrelError, revoked } from '../../api/errors.js'
import { getOrAdd } from '../../base/collections.js'
import type { ClientEvent } from '../../machine/machine.js'
import { type Caller, isPrivileged } from '../../service/authenticator.js'
import { type Account, type ClientMemory, STALLED_MS } from '../../service/client-memory.js'
import type { ClusterChange, Frontend } from '../../service/frontend.js'
import { InboxPollers } from './messaging/inbox-pollers.js'
import type { NodeComponents } from './node-components.js'

/** A follower stays attended between one call and the next, or each would begin with its machine behind. */
const LINGER_MS = 2000
/** Past twice the limit on connections by this much, no call is let in, whoever makes it. */
const SPARE_REQUESTS = 1024
/** Of the bodies that are being read or acted on. Past `inAll`, only one within `assured` is taken. */
const BODY_BYTES = { inAll: 32 * 1024 * 1024, assured: 4096 }

/** One HTTP call, from its headers until its answer has gone. */
export interface InflightRequest {
  /** Once its token has been checked. */
  caller?: Caller
  bodyBytes: number
  /** Pays for its body while that is arriving. */
  upload?: Account
  /** Aborts when the caller has gone, or may no longer be served. */
  ending: AbortController
}

/** Without an event, some may have been missed. */
export type Listener = (event?: ClientEvent['event']) => void

/** A call's or a renewal's tag, or a request's number. */
type Topic = string | number

function topicOf(event: ClientEvent['event']): Topic | undefined {
  if ('tag' in event) return String(event.tag)
  if ('request' in event) return event.request
  return 'recall' in event ? event.recall.seq : undefined
}

/** The HTTP calls that are open on this node: how many there may be, and what each is waiting to hear. */
export class InflightRequests implements Frontend {
  readonly inboxPollers: InboxPollers
  readonly memory: ClientMemory
  private readonly requests = new Set<InflightRequest>()
  private readonly listeners = new Map<string, Map<Topic, Set<Listener>>>()
  private admitted = 0
  private bodyBytes = 0
  private hasClientsUntil = -Infinity

  constructor(private readonly node: NodeComponents) {
    this.memory = node.service.memory
    this.inboxPollers = new InboxPollers(node.service.subscriptions.inboxes)
  }

  get clientCount(): number {
    return this.admitted
  }

  /** Checking a token can take a while, so even a stranger takes up a place. */
  enter(inflight: InflightRequest): void {
    if (this.requests.size >= 2 * this.limit + SPARE_REQUESTS) throw this.full()
    this.requests.add(inflight)
  }

  /** `vital` calls get in past the limit, or polls could cost their callers their leases. */
  admit(inflight: InflightRequest, caller: Caller, vital: boolean): void {
    const exempt = vital || isPrivileged(caller)
    if (!exempt && this.node.service.clientCount >= this.limit) throw this.full()
    inflight.caller = caller
    this.admitted++
  }

  /** False if there is no room for that much more of its body. */
  reserve(inflight: InflightRequest, bytes: number): boolean {
    const fits = (): boolean =>
      this.bodyBytes + bytes <= BODY_BYTES.inAll || inflight.bodyBytes + bytes <= BODY_BYTES.assured
    if (!fits()) this.evictStalledUploads(inflight)
    if (!fits()) return false
    inflight.bodyBytes += bytes
    this.bodyBytes += bytes
    return true
  }

  leave(inflight: InflightRequest): void {
    this.requests.delete(inflight)
    this.bodyBytes -= inflight.bodyBytes
    if (!inflight.caller) return
    this.admitted--
    this.hasClientsUntil = performance.now() + LINGER_MS
  }

  /** The listener also hears of the end of the client's lease, until the returned function is called. */
  listen(client: string, topic: Topic, listener: Listener): () => void {
    const topics = getOrAdd(this.listeners, client, () => new Map<Topic, Set<Listener>>())
    const listeners = getOrAdd(topics, topic, () => new Set<Listener>()).add(listener)
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0) return
      topics.delete(topic)
      if (topics.size === 0) this.listeners.delete(client)
    }
  }

  hasClients(): boolean {
    return this.admitted > 0 || performance.now() < this.hasClientsUntil
  }

  onEvent(client: string, event: ClientEvent['event']): void {
    const topics = this.listeners.get(client)
    if (!topics) return
    const topic = topicOf(event)
    for (const listeners of topic === undefined ? topics.values() : [topics.get(topic) ?? []]) {
      for (const listener of listeners) listener(event)
    }
  }

  onClusterChange(change: ClusterChange): void {
    this.closeRevoked()
    if (change === 'resync') this.onResync()
  }

  private onResync(): void {
    this.node.counters.noteLeader(this.node.replica.raft)
    const all = [...this.listeners.values()].flatMap((topics) => [...topics.values()].flatMap((some) => [...some]))
    for (const listener of all) listener()
  }

  private closeRevoked(): void {
    for (const { caller, ending } of this.requests) {
      if (caller && this.node.service.authenticator.isRevoked(caller)) ending.abort(revoked())
    }
  }

  /** Callers that have stopped halfway through their bodies must not keep the room from one that is sending. */
  private evictStalledUploads(sender: InflightRequest): void {
    const stalledSince = this.memory.clock.now() - STALLED_MS
    for (const inflight of this.requests) {
      const { upload, bodyBytes } = inflight
      if (inflight === sender || bodyBytes <= BODY_BYTES.assured) continue
      if (!upload || upload.bytes === 0 || upload.progressedAt > stalledSince) continue
      upload.evict()
      this.bodyBytes -= bodyBytes
      inflight.bodyBytes = 0
    }
  }

  private get limit(): number {
    return this.node.service.connectionLimit
  }

  private full(): PetrelError {
    return new PetrelError('LIMIT', `this node has its ${this.limit} connections in use`)
  }
}
