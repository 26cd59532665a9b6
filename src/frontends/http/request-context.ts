import { createHmac, hash, randomBytes } from 'node:crypto'
import { CALLER_PREFIX, type CallAnswer, type CallOperation } from '../../api/calls.js'
import { leaseLost, PetrelError } from '../../api/errors.js'
import type { QueryResults, Query } from '../../api/frames.js'
import { checkNewNames } from '../../api/new-names.js'
import { missingFeatureOf } from '../../api/version-gate.js'
import { checkSizes } from '../../machine/core/permission.js'
import type { Caller } from '../../service/authenticator.js'
import type { Respond } from '../../service/query-handler.js'
import { CommandSubmitter, QUORUM_TIMEOUT_MS } from './command-submitter.js'
import { asTooLarge, rethrowAs, RetryableError } from './errors.js'
import type { InflightRequests } from './inflight-requests.js'
import type { NodeComponents } from './node-components.js'

const DIGEST_LENGTH = 32
const MIN_SECRET_KEY_LENGTH = 16
/** The lease's number, and the secret from which its client's id is made. */
const LEASE_ID = /^([1-9]\d{0,14})-([\da-f]{32})$/

export const randomText = (): string => randomBytes(16).toString('hex')

const digestOf = (...parts: unknown[]): string =>
  hash('sha256', JSON.stringify(parts), 'base64url').slice(0, DIGEST_LENGTH)

/** A lease as its caller presents it. Only the machine can tell whether the secret is right. */
export interface PresentedLease {
  id: string
  number: number
  client: string
}

export interface RequestDetails {
  caller: Caller
  /** The secret of the caller's token. */
  bearer: string | undefined
  address: string
  idempotencyKey: string | undefined
  /** The route and its input. */
  asked: unknown
  signal: AbortSignal
  onReplay(): void
}

/** What one HTTP call may do to the cluster, in the name of its caller. */
export class RequestContext {
  readonly caller: Caller
  readonly signal: AbortSignal
  readonly submitter: CommandSubmitter
  private ownKey: string | undefined

  constructor(
    readonly node: NodeComponents,
    readonly inflightRequests: InflightRequests,
    private readonly details: RequestDetails,
  ) {
    this.caller = details.caller
    this.signal = details.signal
    this.submitter = new CommandSubmitter(node.replica, inflightRequests, details.signal)
  }

  get isKeyed(): boolean {
    return this.details.idempotencyKey !== undefined
  }

  requireAdmin(): void {
    if (this.caller.scope.kind !== 'admin') throw new PetrelError('FORBIDDEN', "the token is not an admin's")
  }

  query<Q extends Query>(query: Q): Promise<QueryResults[Q['type']]> {
    return new Promise((resolve) => {
      // The inner promise runs `compute` at once, within the node's allowance for reads, and catches what it throws.
      const respond: Respond = (compute) => resolve(new Promise((done) => done(compute() as QueryResults[Q['type']])))
      this.node.service.queryHandler.handle(this.caller, query, respond, {
        isOpen: () => !this.signal.aborted,
        whenWritable: (then) => then(),
      })
    })
  }

  /** Runs a read of this node's own state when it is this caller's turn. The read reports how much work it was. */
  readInTurn<T extends { work: number }>(read: () => T): Promise<T> {
    return new Promise((resolve) => {
      this.node.replica.readScheduler.add(this.caller, () => {
        let result: T | undefined
        resolve(new Promise((done) => done((result = read()))))
        return result?.work ?? 0
      })
    })
  }

  /** Resolves once this node has applied every write that was confirmed before the call. */
  async readBarrier(withinMs = QUORUM_TIMEOUT_MS): Promise<void> {
    const current = await this.wait<boolean>(withinMs, (done) => void this.node.replica.read(done))
    if (!current) throw new PetrelError('UNAVAILABLE', 'this node has no majority, or is catching up')
  }

  /** Resolves to undefined when the time is up, and rejects when the call is over. `begin` may return its own undoing. */
  async wait<T>(ms: number, begin?: (done: (result?: T) => void) => (() => void) | undefined): Promise<T | undefined> {
    const { signal } = this
    signal.throwIfAborted()
    let done: (result?: T) => void = () => undefined
    const waited = new Promise<T | undefined>((resolve) => (done = resolve))
    const stop = (): void => done()
    const timer = setTimeout(stop, ms)
    signal.addEventListener('abort', stop)
    const undo = begin?.(done)
    const result = await waited
    clearTimeout(timer)
    signal.removeEventListener('abort', stop)
    undo?.()
    signal.throwIfAborted()
    return result
  }

  parseLease(id: string): PresentedLease {
    const [, number, secret] = LEASE_ID.exec(id) ?? []
    if (secret === undefined) throw leaseLost()
    return { id, number: Number(number), client: this.clientWith(secret) }
  }

  clientWith(secret: string): string {
    return CALLER_PREFIX + this.node.service.authenticator.clientId(this.caller, secret)
  }

  /**
   * A repeated call must get the same secret from any node, and yet the cluster may not store it. So it is made from what
   * only the caller knows, and from a salt that is kept as the call's memo.
   */
  secretFrom(salt: string): string {
    if (this.key.length < MIN_SECRET_KEY_LENGTH) {
      const needs = `at least ${MIN_SECRET_KEY_LENGTH} random characters, such as a UUID`
      throw new PetrelError(
        'INVALID',
        `whoever repeats this call gets its secret, so its Idempotency-Key needs ${needs}`,
      )
    }
    const known = JSON.stringify([this.details.bearer, this.key])
    return createHmac('sha256', known).update(`${this.node.cluster}\n${salt}`).digest('hex')
  }

  /** Takes effect once for its key, so each further call of a route needs a `step`. It throws the cluster's refusal. */
  async call(
    operation: CallOperation,
    {
      lease,
      client = lease?.client ?? CALLER_PREFIX,
      memo = '',
      step,
    }: { lease?: PresentedLease; client?: string; memo?: string; step?: string } = {},
  ): Promise<CallAnswer & { replayed: boolean; retryable: boolean }> {
    const { caller, address, asked } = this.details
    const { token, scope } = caller
    // The machine would refuse it too, but at the cost of an entry and a receipt.
    if (scope.kind === 'read' || scope.kind === 'node') throw new PetrelError('FORBIDDEN', 'the token may only read')
    // This node may not have applied the upgrade yet.
    if (missingFeatureOf(operation, this.node.replica.machine.settings.version)) await this.readBarrier()
    // This node may not know yet of a new member, or of an earlier copy of this call.
    if (operation.type === 'upgrade') await this.readBarrier()
    this.node.service.commands.check(operation)
    try {
      checkSizes(this.node.replica.machine.settings.limits, operation)
    } catch (error) {
      asTooLarge(error)
    }
    await checkNewNames(operation, (query) => this.query(query))?.catch((error) => rethrowAs(400, 'INVALID', error))
    const {
      answer,
      replayed,
      retryable = false,
    } = await this.submitter.call({
      client,
      address,
      token,
      lease: lease?.number,
      id: digestOf(this.node.cluster, token, lease?.id, this.key, ...(step === undefined ? [] : [step])),
      digest: digestOf(asked),
      keyed: this.isKeyed,
      memo,
      wall: this.node.service.commands.wallTimeFor([operation]),
      operations: [operation],
    })
    if (
      replayed &&
      this.isKeyed &&
      (step === undefined ||
        (!['part', 'drop-upload'].includes(operation.type) &&
          answer.reply.status !== 'failed' &&
          answer.reply.status !== 'blocked'))
    )
      this.details.onReplay()
    if (answer.reply.status !== 'failed') return { ...answer, replayed, retryable }
    const { code, message } = answer.reply.error
    throw retryable ? new RetryableError(code, message) : new PetrelError(code, message)
  }

  /** Without the caller's, the node makes one up, since it too may have to send the call again. */
  private get key(): string {
    return this.details.idempotencyKey ?? (this.ownKey ??= randomText())
  }
}
