import { messageOf } from '../base/assert.js'
import type { Clock } from '../base/clock.js'
import type { Duration } from '../base/duration.js'
import { type Operation, operationSchema, type Reply } from '../wire/commands.js'
import { PetrelError, quote } from '../wire/errors.js'
import { type Answers, type Query, querySchema, validate } from '../wire/frames.js'
import { LIMITS } from '../wire/limits.js'
import type { Params, Protocol } from '../wire/protocol.js'
import type { SessionSummary, SessionView } from '../wire/views.js'
import { checkDuration, checkEndpoints, checkName, checkOptions } from './arguments.js'
import { Core } from './core.js'
import type { Dial } from './dial.js'
import { Action, type Asker, Holdable } from './holdable.js'
import { Participant } from './participant.js'
import { type ClusterStatus, clusterStatus } from './status.js'

export const DEFAULT_RETRY_FOR_MS = 10_000

export interface ConnectOptions {
  /** `host:port` of any nodes. The default is PETREL_ENDPOINTS, or else the ports of `petrel up`. */
  endpoints?: string[] | string
  /** How long the client's waits, grants and enrolments outlive it. At least 1 s; the default is 10 s. */
  ttl?: Duration
  /** How long a call goes on trying without a quorum. The default is 10 s. */
  retryFor?: Duration
  /** False keeps the client to `endpoints`, for nodes that are behind a proxy. */
  discover?: boolean
}

export interface CreateSessionOptions {
  /** Values for params that the protocol declares. */
  params?: Params
  /** What errors call the protocol's text. */
  file?: string
}

/** What a client needs of its surroundings, so that a simulator can supply it. */
export interface Platform {
  clock: Clock
  dial: Dial
  newKey(): string
}

export async function connectOn(platform: Platform, options: ConnectOptions): Promise<Client> {
  checkOptions(options, ['endpoints', 'ttl', 'retryFor', 'discover'], 'connect')
  const ttlMs = checkDuration(options.ttl ?? '10s', 'ttl')
  if (ttlMs < LIMITS.minTtlMs || ttlMs > LIMITS.maxTtlMs) {
    throw new PetrelError('INVALID', `ttl: ${ttlMs} ms is outside the range of 1s to 24h`)
  }
  const retryForMs = checkDuration(options.retryFor ?? DEFAULT_RETRY_FOR_MS, 'retryFor')
  if (retryForMs === 0) throw new PetrelError('INVALID', 'retryFor: must be above zero')
  const endpoints = checkEndpoints(options.endpoints)
  const { clock, dial } = platform
  const discover = options.discover ?? true
  const core = new Core({ endpoints, discover, ttlMs, retryForMs, clock, dial, clientKey: platform.newKey() })
  await core.connected()
  return new Client(core, platform)
}

export class Client implements AsyncDisposable {
  readonly #core: Core
  readonly #platform: Platform
  readonly #asker: Asker

  /** @internal */
  constructor(core: Core, platform: Platform) {
    this.#core = core
    this.#platform = platform
    this.#asker = (work) => core.withLease((lease, beganAt) => work({ lease, owner: lease.lifetime, beganAt }))
  }

  /** A lock that needs no setting up. Its session, `lock/NAME`, exists while anyone holds it or waits. */
  lock(name: string): Holdable {
    return new Holdable(() => ({ recipe: 'lock', name: checkName(name, 'lock') }), this.#asker)
  }

  /** An action of a session whose protocol has no roles. */
  action(session: string, action: string): Action {
    const target = () => ({ session: checkName(session, 'session'), action: checkName(action, 'action') })
    return new Action(target, this.#asker)
  }

  /** Takes an object, or YAML or JSON text. Repeating it with the same protocol and params changes nothing. */
  async createSession(name: string, protocol: Protocol | string, options: CreateSessionOptions = {}): Promise<void> {
    const session = checkName(name, 'session')
    checkOptions(options, ['params', 'file'], 'createSession')
    const text = typeof protocol === 'string' ? protocol : toJson(protocol)
    if (options.file === undefined && /^\S+\.(ya?ml|json)$/.test(text)) {
      throw new PetrelError('INVALID', `createSession takes the text of a protocol, so read ${quote(text)} first`)
    }
    if (text.length > LIMITS.protocolBytes) {
      throw new PetrelError('LIMIT', `the protocol is larger than ${LIMITS.protocolBytes} bytes`)
    }
    const file = typeof protocol === 'string' ? (options.file ?? '<protocol>') : undefined
    const query = { type: 'prepare', text, file, params: options.params } as const
    validate(querySchema, query, 'createSession')
    await this.#operate({ type: 'create', session, definition: await this.#ask(query) })
  }

  async listSessions(): Promise<SessionSummary[]> {
    return this.#ask({ type: 'sessions' })
  }

  async getSession(name: string): Promise<SessionView> {
    return this.#ask({ type: 'session', name: checkName(name, 'session') })
  }

  /** `role` may be left out only where the protocol has no roles. */
  async enroll(session: string, who: { name: string; role?: string }): Promise<Participant> {
    checkOptions(who, ['name', 'role'], 'enroll')
    const { name, role } = who
    const operation = validate(operationSchema, { type: 'enroll', session, name, role }, 'enroll')
    return this.#core.withLease(async (lease, beganAt) => {
      const enroll = lease.nextSeq
      // An enrolment that lands after its caller was told of failure would keep the name taken.
      const inDoubt = (): void => lease.post({ type: 'retract', session, name, enroll })
      await lease.call(operation, { beganAt, inDoubt })
      return new Participant(session, name, role, lease, enroll)
    })
  }

  /** Settles a grant that `onAbort: park` has left for an operator. */
  async releaseGrant(session: string, options: { fence: number; as: 'finish' | 'rollback' }): Promise<void> {
    await this.#operate(validate(operationSchema, { ...options, type: 'resolve', session }, 'releaseGrant'))
  }

  async status(): Promise<ClusterStatus> {
    this.#core.checkOpen()
    return clusterStatus(this.#core.connection.knownEndpoints, {
      ...this.#platform,
      clientKey: this.#platform.newKey(),
    })
  }

  /** Ends the client's waits, grants and enrolments, and lets the process exit. */
  close(): Promise<void> {
    return this.#core.close()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  #operate(operation: Operation): Promise<Reply> {
    return this.#core.withLease((lease, beganAt) => lease.call(operation, { beganAt }))
  }

  #ask<Q extends Query>(query: Q): Promise<Answers[Q['type']]> {
    this.#core.checkOpen()
    return this.#core.queries.ask(query)
  }
}

function toJson(protocol: unknown): string {
  if (typeof protocol !== 'object' || protocol === null || ArrayBuffer.isView(protocol)) {
    throw new PetrelError('INVALID', 'a protocol is an object, or YAML or JSON text')
  }
  try {
    return JSON.stringify(protocol)
  } catch (error) {
    throw new PetrelError('INVALID', `the protocol cannot be written as JSON: ${messageOf(error)}`)
  }
}
