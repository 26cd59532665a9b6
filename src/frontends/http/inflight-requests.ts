import { PetrelError, revoked } from '../../api/errors.js'
import { type Caller, isPrivileged } from '../../service/authenticator.js'
import { type Account, type ClientMemory, STALLED_MS } from '../../service/client-memory.js'
import type { ClientService } from '../../service/client-service.js'

/**
 * How long the node still counts as having clients after a request has ended. A follower without clients applies
 * entries lazily, so each of a series of requests would otherwise have to wait for it to catch up.
 */
const LINGER_MS = 2000
/** No request is accepted, from any caller, once twice the connection limit and this many more are open. */
const SPARE_REQUESTS = 1024
/** The limits on request bodies in memory. Once they total `inAll`, only a body of up to `assured` is accepted. */
const BODY_BYTES = { inAll: 32 * 1024 * 1024, assured: 4096 }

/** One HTTP request, from the arrival of its headers until its response has been sent. */
export interface InflightRequest {
  /** The caller is set once the request has been authenticated and admitted. */
  caller?: Caller
  bodyBytes: number
  /** The client memory account that is charged for the body while it arrives. */
  upload?: Account
  /** This is aborted when the caller has disconnected, or its token has been revoked. */
  ending: AbortController
}

/** Limits how many HTTP requests are open on this node, and how much memory their bodies take. */
export class InflightRequests {
  readonly memory: ClientMemory
  private readonly requests = new Set<InflightRequest>()
  private admitted = 0
  private bodyBytes = 0
  private activeUntil = -Infinity

  constructor(private readonly service: ClientService) {
    this.memory = service.memory
  }

  get admittedCount(): number {
    return this.admitted
  }

  /** Whether a request is open, or one ended within the last `LINGER_MS`. */
  get isActive(): boolean {
    return this.admitted > 0 || performance.now() < this.activeUntil
  }

  /** Counts a request before it is authenticated, because checking a token can take a while. */
  enter(inflight: InflightRequest): void {
    if (this.requests.size >= 2 * this.limit + SPARE_REQUESTS) throw this.full()
    this.requests.add(inflight)
  }

  /**
   * Admits an authenticated request, or throws if the node has all its connections in use. A `vital` request is
   * admitted anyway, or long polls could crowd out renewals and cost their callers their leases.
   */
  admit(inflight: InflightRequest, caller: Caller, vital: boolean): void {
    const exempt = vital || isPrivileged(caller)
    if (!exempt && this.service.clientCount >= this.limit) throw this.full()
    inflight.caller = caller
    this.admitted++
  }

  /** Reserves room for more of a request's body. Returns false if there is none. */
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
    this.activeUntil = performance.now() + LINGER_MS
  }

  /** Ends the requests whose tokens have been revoked. */
  abortRevoked(): void {
    for (const { caller, ending } of this.requests) {
      if (caller && this.service.authenticator.isRevoked(caller)) ending.abort(revoked())
    }
  }

  /**
   * Ends the requests that have stopped partway through a large body, to make room for a caller that is still sending.
   */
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
    return this.service.connectionLimit
  }

  private full(): PetrelError {
    return new PetrelError('LIMIT', `this node has its ${this.limit} connections in use`)
  }
}
