import { getOrAdd } from '../../base/collections.js'
import type { Notice } from '../../machine/machine.js'
import { type Account, type ClientMemory, STALLED_MS } from '../../replica/client-memory.js'
import { type Caller, isStaff, revoked } from '../../replica/doorkeeper.js'
import type { SideDoor } from '../../replica/side-door.js'
import { PetrelError } from '../../wire/errors.js'
import { Readers } from './mail/readers.js'
import type { NodeParts } from './node-parts.js'

/** A follower stays attended between one call and the next, or each would begin with its machine behind. */
const LINGER_MS = 2000
/** Past twice the limit on connections by this much, no call is let in, whoever makes it. */
const SPARE_PLACES = 1024
/** Of the bodies that are being read or acted on. Past `inAll`, only one within `assured` is taken. */
const BODY_BYTES = { inAll: 32 * 1024 * 1024, assured: 4096 }

/** One HTTP call, from its headers until its answer has gone. */
export interface Guest {
  /** Once its token has been checked. */
  caller?: Caller
  bodyBytes: number
  /** Pays for its body while that is arriving. */
  upload?: Account
  /** Aborts when the caller has gone, or may no longer be served. */
  ending: AbortController
}

/** Without an event, some may have been missed. */
export type Listener = (event?: Notice['event']) => void

/** A call's or a renewal's tag, or a request's number. */
type Topic = string | number

function topicOf(event: Notice['event']): Topic | undefined {
  if ('tag' in event) return String(event.tag)
  if ('request' in event) return event.request
  return 'recall' in event ? event.recall.seq : undefined
}

/** The HTTP calls that are open on this node: how many there may be, and what each is waiting to hear. */
export class Lobby implements SideDoor {
  readonly readers: Readers
  readonly memory: ClientMemory
  private readonly guests = new Set<Guest>()
  private readonly listeners = new Map<string, Map<Topic, Set<Listener>>>()
  private admitted = 0
  private bodyBytes = 0
  private attendedUntil = -Infinity

  constructor(private readonly node: NodeParts) {
    this.memory = node.gateway.memory
    this.readers = new Readers(node.gateway.feeds)
  }

  get size(): number {
    return this.admitted
  }

  /** Checking a token can take a while, so even a stranger takes up a place. */
  enter(guest: Guest): void {
    if (this.guests.size >= 2 * this.limit + SPARE_PLACES) throw this.full()
    this.guests.add(guest)
  }

  /** `vital` calls get in past the limit, or polls could cost their callers their leases. */
  admit(guest: Guest, caller: Caller, vital: boolean): void {
    const exempt = vital || isStaff(caller)
    if (!exempt && this.admitted + this.node.gateway.clientCount >= this.limit) throw this.full()
    guest.caller = caller
    this.admitted++
  }

  /** False if there is no room for that much more of its body. */
  reserve(guest: Guest, bytes: number): boolean {
    const fits = (): boolean =>
      this.bodyBytes + bytes <= BODY_BYTES.inAll || guest.bodyBytes + bytes <= BODY_BYTES.assured
    if (!fits()) this.evictStalledUploads(guest)
    if (!fits()) return false
    guest.bodyBytes += bytes
    this.bodyBytes += bytes
    return true
  }

  leave(guest: Guest): void {
    this.guests.delete(guest)
    this.bodyBytes -= guest.bodyBytes
    if (!guest.caller) return
    this.admitted--
    this.attendedUntil = performance.now() + LINGER_MS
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

  attended(): boolean {
    return this.admitted > 0 || performance.now() < this.attendedUntil
  }

  hear(client: string, event: Notice['event']): void {
    const topics = this.listeners.get(client)
    if (!topics) return
    const topic = topicOf(event)
    for (const listeners of topic === undefined ? topics.values() : [topics.get(topic) ?? []]) {
      for (const listener of listeners) listener(event)
    }
  }

  disrupted(): void {
    this.node.tallies.noteLeader(this.node.replica.raft)
    const all = [...this.listeners.values()].flatMap((topics) => [...topics.values()].flatMap((some) => [...some]))
    for (const listener of all) listener()
  }

  dismissRevoked(): void {
    for (const { caller, ending } of this.guests) {
      if (caller && this.node.gateway.doorkeeper.isRevoked(caller)) ending.abort(revoked())
    }
  }

  /** Callers that have stopped halfway through their bodies must not keep the room from one that is sending. */
  private evictStalledUploads(sender: Guest): void {
    const stalledSince = this.memory.clock.now() - STALLED_MS
    for (const guest of this.guests) {
      const { upload, bodyBytes } = guest
      if (guest === sender || bodyBytes <= BODY_BYTES.assured) continue
      if (!upload || upload.bytes === 0 || upload.progressedAt > stalledSince) continue
      upload.evict()
      this.bodyBytes -= bodyBytes
      guest.bodyBytes = 0
    }
  }

  private get limit(): number {
    return this.node.gateway.connectionLimit
  }

  private full(): PetrelError {
    return new PetrelError('LIMIT', `this node has its ${this.limit} connections in use`)
  }
}
