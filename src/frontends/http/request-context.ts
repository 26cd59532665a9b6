import { createHmac, hash, randomBytes } from 'node:crypto'
import { CALLER_PREFIX, type CallAnswer, type CallOperation } from '../../api/calls.js'
import { leaseLost, PetrelError } from '../../api/errors.js'
import type { QueryResults, Query } from '../../api/frames.js'
import { checkNewNames } from '../../api/new-names.js'
import type { NeedsLease, ReplyOf } from '../../api/operations.js'
import { missingFeatureOf } from '../../api/version-gate.js'
import { checkSizes } from '../../machine/core/permission.js'
import type { Caller } from '../../service/authenticator.js'
import type { Respond } from '../../service/query-handler.js'
import { CommandSubmitter, QUORUM_TIMEOUT_MS } from './command-submitter.js'
import { toDoneWith } from './idempotency-headers.js'
import { asTooLarge, rethrowAs, RetryableError } from './errors.js'
import type { HttpFrontend } from './frontend.js'
import type { NodeComponents } from './node-components.js'

const DIGEST_LENGTH = 32
const MIN_SECRET_KEY_LENGTH = 16
/** A lease's id consists of its number, and of the secret from which the id of its client is derived. */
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

export type CallType = CallOperation['type']
export type CallOperationOf<Type extends CallType> = Extract<CallOperation, { type: Type }>

interface CallOptions {
  lease?: PresentedLease
  /** The client in whose name the call is made. The default is the lease's client. */
  client?: string
  /** A value to keep in the receipt. A repeat of the call is answered with the memo of the first. */
  memo?: string
  /** A request that makes several calls gives each a different step, so that each has a receipt of its own. */
  step?: string
}

/** Makes it a compile error to leave out the lease of an operation whose definition needs one. */
type OptionsFor<Type extends CallType> =
  true extends NeedsLease<Type> ? [options: CallOptions & { lease: PresentedLease }] : [options?: CallOptions]

export interface CallResult<Type extends CallType> extends CallAnswer {
  reply: ReplyOf<Type>
  /** True if the answer comes from the receipt of an earlier call with the same key and step. */
  replayed: boolean
  /** True if the reply is a refusal that will not be replayed, so the same step can be tried again. */
  retryable: boolean
}

/**
 * Whether a replay of this step means that the whole request is a replay. A repeated request may find receipts for the
 * parts of a body, or for a refused try, and still send its message for the first time.
 */
const isDecisiveStep = ({ type }: CallOperation, { reply }: CallAnswer): boolean =>
  type !== 'part' && type !== 'drop-upload' && reply.status !== 'failed' && reply.status !== 'blocked'

export interface RequestDetails {
  caller: Caller
  /** The secret of the caller's token. */
  bearer: string | undefined
  address: string
  idempotencyKey: string | undefined
  /** The items of the `Idempotency-Done` header. The request's first call takes them away. */
  doneKeys: string[]
  /** The route and its input. A digest of these detects an idempotency key that is reused for another request. */
  asked: unknown
  signal: AbortSignal
  onReplay(): void
}

/** Gives a route's handler the means to read and change the cluster, in the name of the request's caller. */
export class RequestContext {
  readonly caller: Caller
  readonly signal: AbortSignal
  readonly submitter: CommandSubmitter
  private ownKey: string | undefined

  constructor(
    readonly node: NodeComponents,
    readonly frontend: HttpFrontend,
    private readonly details: RequestDetails,
  ) {
    this.caller = details.caller
    this.signal = details.signal
    this.submitter = new CommandSubmitter(node.replica, frontend.eventListeners, details.signal)
  }

  get isKeyed(): boolean {
    return this.details.idempotencyKey !== undefined
  }

  requireAdmin(): void {
    if (this.caller.scope.kind !== 'admin') throw new PetrelError('FORBIDDEN', "the token is not an admin's")
  }

  query<Q extends Query>(query: Q): Promise<QueryResults[Q['type']]> {
    return new Promise((resolve) => {
      // The inner promise runs `compute` synchronously, so that it counts against the node's allowance for reads, and
      // turns what it throws into a rejection.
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

  /**
   * Waits until `begin` calls `done`, and resolves to the result, or to undefined after `ms`. The wait rejects if the
   * request is aborted. `begin` may return a function that is called when the wait is over, to remove a listener.
   */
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
   * Derives the secret of a new lease or token. A repeated request must get the same secret from any node, and yet the
   * cluster may not store it. The secret is therefore derived from the token and the idempotency key, which only the
   * caller knows, and from a salt that is kept as the call's memo.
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

  /**
   * Submits an operation through the log, and returns its reply. A `failed` reply is thrown as an error. The operation
   * takes effect at most once for the request's idempotency key and the `step`.
   */
  call<Type extends CallType>(
    operation: CallOperationOf<Type> & { type: Type },
    ...[options]: OptionsFor<Type>
  ): Promise<CallResult<Type>> {
    // The machine's handler of each operation is typed to give only the replies that the definition lists.
    return this.submit(operation, options) as Promise<CallResult<Type>>
  }

  private async submit(
    operation: CallOperation,
    { lease, client = lease?.client ?? CALLER_PREFIX, memo = '', step }: CallOptions = {},
  ): Promise<CallAnswer & { replayed: boolean; retryable: boolean }> {
    const { caller, address, asked } = this.details
    const { token, scope } = caller
    // The machine would refuse such a token too, but at the cost of a log entry and a receipt.
    if (scope.kind === 'read' || scope.kind === 'node') throw new PetrelError('FORBIDDEN', 'the token may only read')
    // This node may not have applied the upgrade yet, so it catches up before it refuses a newer feature.
    if (missingFeatureOf(operation, this.node.replica.machine.settings.version)) await this.readBarrier()
    // An upgrade is checked against the members, so this node must first learn of any new member, and of any earlier
    // copy of this call.
    if (operation.type === 'upgrade') await this.readBarrier()
    this.node.service.commands.check(operation)
    try {
      checkSizes(this.node.replica.machine.settings.limits, operation)
    } catch (error) {
      asTooLarge(error)
    }
    await checkNewNames(operation, (query) => this.query(query))?.catch((error) => rethrowAs(400, 'INVALID', error))
    const checking = this.node.service.changeChecks.check(caller, [operation])
    let checked: CallOperation = operation
    if (checking) for await (const [only = operation] of checking) checked = only
    const receiptIdOf = (key: string, ofStep?: string): string =>
      digestOf(this.node.cluster, token, lease?.id, key, ...(ofStep === undefined ? [] : [ofStep]))
    const doneKeys = this.node.replica.machine.settings.version < 2 ? [] : this.details.doneKeys.splice(0)
    const sentAt = performance.now()
    const {
      answer,
      replayed,
      retryable = false,
    } = await this.submitter.call({
      client,
      address,
      token,
      lease: lease?.number,
      id: receiptIdOf(this.key, step),
      digest: digestOf(asked),
      keyed: this.isKeyed,
      memo,
      wall: this.node.service.commands.wallTimeFor([operation]),
      ...(doneKeys.length > 0 && { done: toDoneWith(doneKeys, lease?.id, receiptIdOf) }),
      operations: [checked],
    })
    if (replayed && this.isKeyed && (step === undefined || isDecisiveStep(operation, answer))) this.details.onReplay()
    // A replayed answer may have been logged before this call was sent, so it says nothing about the present log time.
    if (!replayed && 'spending' in answer.reply && answer.reply.spending)
      this.frontend.grantAges.onReply(sentAt, answer.reply.spending.at)
    if (answer.reply.status !== 'failed') return { ...answer, replayed, retryable }
    const { code, message } = answer.reply.error
    throw retryable ? new RetryableError(code, message) : new PetrelError(code, message)
  }

  /**
   * The caller's idempotency key. Without one the node makes up a key, since it too may have to send the call again.
   */
  private get key(): string {
    return this.details.idempotencyKey ?? (this.ownKey ??= randomText())
  }
}
