import { createHmac, hash, randomBytes } from 'node:crypto'
import { checkSizes } from '../../machine/permission.js'
import type { Settle } from '../../replica/desk.js'
import type { Caller } from '../../replica/doorkeeper.js'
import { CALLER_PREFIX, type CallAnswer, type CallOperation } from '../../wire/calls.js'
import { leaseLost, PetrelError } from '../../wire/errors.js'
import type { Answers, Query } from '../../wire/frames.js'
import { checkNewNames } from '../../wire/new-names.js'
import { checkVersion, missingFeatureOf } from '../../wire/versions.js'
import { isWorkflowOperation } from '../../wire/workflow-operations.js'
import { Courier, PATIENCE_MS } from './courier.js'
import type { Lobby } from './lobby.js'
import type { NodeParts } from './node-parts.js'
import { asTooLarge, rethrowAs, RetryableError } from './refusals.js'

const DIGEST_LENGTH = 32
const LEAST_SECRET_KEY_LENGTH = 16
/** The lease's number, and the secret from which its client's id is made. */
const LEASE_ID = /^([1-9]\d{0,14})-([\da-f]{32})$/

export const randomText = (): string => randomBytes(16).toString('hex')

const digestOf = (...parts: unknown[]): string =>
  hash('sha256', JSON.stringify(parts), 'base64url').slice(0, DIGEST_LENGTH)

/** A lease as its caller presents it. Only the machine can tell whether the secret is right. */
export interface LeaseClaim {
  id: string
  number: number
  client: string
}

export interface VisitDetails {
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
export class Visit {
  readonly caller: Caller
  readonly signal: AbortSignal
  readonly courier: Courier
  private ownKey: string | undefined

  constructor(
    readonly node: NodeParts,
    readonly lobby: Lobby,
    private readonly details: VisitDetails,
  ) {
    this.caller = details.caller
    this.signal = details.signal
    this.courier = new Courier(node.replica, lobby, details.signal)
  }

  get isKeyed(): boolean {
    return this.details.idempotencyKey !== undefined
  }

  requireAdmin(): void {
    if (this.caller.scope.kind !== 'admin') throw new PetrelError('FORBIDDEN', "the token is not an admin's")
  }

  ask<Q extends Query>(query: Q): Promise<Answers[Q['type']]> {
    return new Promise((resolve) => {
      // The inner promise runs `compute` at once, within the node's allowance for reads, and catches what it throws.
      const settle: Settle = (compute) => resolve(new Promise((done) => done(compute() as Answers[Q['type']])))
      this.node.gateway.desk.ask(this.caller, query, settle, {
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
  async catchUp(withinMs = PATIENCE_MS): Promise<void> {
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

  claim(id: string): LeaseClaim {
    const [, number, secret] = LEASE_ID.exec(id) ?? []
    if (secret === undefined) throw leaseLost()
    return { id, number: Number(number), client: this.clientWith(secret) }
  }

  clientWith(secret: string): string {
    return CALLER_PREFIX + this.node.gateway.doorkeeper.clientId(this.caller, secret)
  }

  /**
   * A repeated call must get the same secret from any node, and yet the cluster may not store it. So it is made from what
   * only the caller knows, and from a salt that is kept as the call's memo.
   */
  secretFrom(salt: string): string {
    if (this.key.length < LEAST_SECRET_KEY_LENGTH) {
      const needs = `at least ${LEAST_SECRET_KEY_LENGTH} random characters, such as a UUID`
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
    }: { lease?: LeaseClaim; client?: string; memo?: string; step?: string } = {},
  ): Promise<CallAnswer & { replayed: boolean; retryable: boolean }> {
    const { caller, address, asked } = this.details
    const { token, scope } = caller
    // The machine would refuse it too, but at the cost of an entry and a receipt.
    if (scope.kind === 'read' || scope.kind === 'node') throw new PetrelError('FORBIDDEN', 'the token may only read')
    // This node may not have applied the upgrade yet.
    if (missingFeatureOf(operation, this.node.replica.machine.settings.version)) await this.catchUp()
    checkVersion(operation, this.node.replica.machine.settings.version)
    if (operation.type === 'upgrade') {
      // This node may not know yet of a new member, or of an earlier copy of this call.
      await this.catchUp()
      this.node.replica.checkUpgrade(operation.version)
    }
    try {
      checkSizes(this.node.replica.machine.settings.limits, operation)
    } catch (error) {
      asTooLarge(error)
    }
    await checkNewNames(operation, (query) => this.ask(query))?.catch((error) => rethrowAs(400, 'INVALID', error))
    const {
      answer,
      replayed,
      retryable = false,
    } = await this.courier.call({
      client,
      address,
      token,
      lease: lease?.number,
      id: digestOf(this.node.cluster, token, lease?.id, this.key, ...(step === undefined ? [] : [step])),
      digest: digestOf(asked),
      keyed: this.isKeyed,
      memo,
      wall: isWorkflowOperation(operation) ? Date.now() : undefined,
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
