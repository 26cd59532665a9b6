import { causeOf, decodeBody, encodeBody, fromJson, toJson } from '../../api/bodies.js'
import type { OperationOf } from '../../api/commands.js'
import { PetrelError } from '../../api/errors.js'
import { type InstanceRole, topicSchema } from '../../api/groups.js'
import { LIMITS } from '../../api/limits.js'
import { type EncodedBody, type MessageChunk, partLengthFor } from '../../api/messaging.js'
import { traceFieldOf } from '../../api/traceparent.js'
import { validate } from '../../api/validate.js'
import { unlessAborted } from '../abort-listeners.js'
import { checkOptions } from '../arguments.js'
import type { ClientContext } from '../context.js'
import type { Lease } from '../lease/lease.js'
import { checkCallSize } from '../lease/pipeline.js'
import { dropUpload, inlineBody, upload } from '../messaging/upload.js'
import type { HandlerCall } from '../tracing/tracing.js'
import type { EmitOptions, JoinOptions } from './options.js'

export type Work = MessageChunk & Required<Pick<MessageChunk, 'position' | 'work'>>

export interface HandlerAttemptHost {
  context: ClientContext
  lease: Lease
  group: string
  /** The sequence number of the instance's `join` operation. */
  join: number
  handle: JoinOptions['handle']
  report(error: unknown): void
}

/** Follows the commit of a claim. Neither method is called once the attempt has been aborted. */
export interface CommitListener {
  /** The commit has its place among the lease's operations. `emittedLength` counts the bodies inside it. */
  submitted(state: string, emittedLength: number): void
  /** The result will not commit. */
  refused(): void
}

/**
 * After a commit fails with one of these, no failure is reported: the cluster would not get it either, or the claim is
 * gone.
 */
const UNREPORTABLE_CODES = new Set(['REVOKED', 'CLOSED', 'UNAVAILABLE', 'OUTCOME_UNKNOWN'])

/**
 * One call of a group's handler. On a primary the message is claimed, and the attempt ends in a commit, a failure or
 * the loss of the claim. On a hot standby the result is discarded.
 */
export class HandlerAttempt {
  private readonly controller = new AbortController()
  private readonly emitted: { topic: string; body: EncodedBody; optional?: true; traceparent?: string }[] = []
  private timeout: PetrelError | undefined
  private returned = false

  constructor(
    private readonly host: HandlerAttemptHost,
    readonly delivery: Work,
    /** The state that the handler is given, as JSON. */
    private readonly basis: string,
    private readonly listener?: CommitListener,
  ) {}

  abort(reason: unknown): void {
    this.controller.abort(reason)
  }

  async run(role: InstanceRole): Promise<void> {
    const { claimed } = this.delivery.work
    const { signal } = this.controller
    try {
      const state = await this.host.context.options.tracing.handle(
        () => this.describe(role),
        () => this.host.context.runHandler(() => this.handle(role)),
      )
      if (claimed && !signal.aborted) await this.commit(state)
    } catch (error) {
      if (signal.aborted && signal.reason !== this.timeout) return
      this.host.report(error)
      if (claimed) await this.fail(error)
    }
  }

  private describe(role: InstanceRole): HandlerCall {
    const { group } = this.host
    const { id, origin, position, traceparent, work } = this.delivery
    const attributes = {
      'petrel.group': group,
      'petrel.topic': origin,
      'petrel.message': id,
      'petrel.attempt': work.attempt,
      'petrel.role': role,
      'petrel.fence': work.claimed ? position : undefined,
    }
    return { name: `petrel handle ${group}`, traceparent, attributes }
  }

  private async handle(role: InstanceRole): Promise<unknown> {
    const { id, origin: topic, text, bytes = false, position, traceparent, work } = this.delivery
    const { slot, attempt, claimed, timeoutMs } = work
    const { clock } = this.host.context.options
    const { signal } = this.controller
    const message = { id, topic, body: decodeBody({ text, bytes }), ...traceFieldOf(traceparent) }
    const emit = (to: string, body: unknown, options: EmitOptions = {}): void => this.emit(to, body, options)
    const handlerContext = {
      message,
      state: fromJson(this.basis, 'the state'),
      emit,
      role,
      slot,
      fence: claimed ? position : 0,
      attempt,
      signal,
    }
    const timeOut = (): void =>
      this.abort((this.timeout ??= new PetrelError('TIMEOUT', `the handler took longer than ${timeoutMs} ms`)))
    const due = clock.now() + timeoutMs
    const cancel = clock.after(timeoutMs, timeOut)
    try {
      const result = await unlessAborted(signal, () => this.host.handle(handlerContext))
      // The time is checked again here, because a handler that blocks the event loop returns before any timer can fire.
      if (this.host.lease.isAlive() && clock.now() > due) timeOut()
      signal.throwIfAborted()
      return result === undefined ? handlerContext.state : result
    } finally {
      this.returned = true
      cancel()
    }
  }

  private emit(topic: string, body: unknown, options: EmitOptions): void {
    if (this.controller.signal.aborted) return
    if (this.returned) throw new PetrelError('CLOSED', 'emit was called after its handler had returned')
    if (this.emitted.length >= LIMITS.emitted)
      throw new PetrelError('LIMIT', `a handler may emit at most ${LIMITS.emitted} messages`)
    checkOptions(options, ['optional'], 'emit')
    const optional = options.optional === true || undefined
    const traceparent = this.host.context.traceparentToSend()
    this.emitted.push({ topic: validate(topicSchema, topic, 'topic'), body: encodeBody(body), optional, traceparent })
  }

  private async commit(result: unknown): Promise<void> {
    const { context, lease, join } = this.host
    const { signal } = this.controller
    const text = toJson(result, 'the state', LIMITS.stateBytes)
    const state = text === this.basis ? undefined : text
    const emit: NonNullable<OperationOf<'commit'>['emit']> = []
    const operation = { type: 'commit', join, fence: this.delivery.position, state, emit } as const
    const partLength = partLengthFor(context.connection.frameBytes)
    try {
      let room = partLength
      for (const { topic, body, optional, traceparent } of this.emitted) {
        const fits = body.text.length <= room
        if (fits) room -= body.text.length
        emit.push({
          topic,
          body: fits ? inlineBody(body) : await upload(lease, body, partLength),
          optional,
          traceparent,
        })
      }
      const confirming = context.confirmVersionFor(operation)
      if (confirming) await confirming
      const answered = lease.call(operation)
      if (!signal.aborted) this.listener?.submitted(text, partLength - room)
      await answered
    } catch (error) {
      for (const { body } of emit) dropUpload(lease, body)
      if (signal.aborted) return
      // A commit that is unanswered is still sent until it arrives, so the results that rest on it may yet commit.
      if (!(error instanceof PetrelError && error.code === 'OUTCOME_UNKNOWN')) this.listener?.refused()
      if (!(error instanceof PetrelError)) throw error
      if (UNREPORTABLE_CODES.has(error.code)) return
      if (error.code !== 'LIMIT') throw error
      // Unless the result itself is too large, the cluster is out of room. Parking the message would free none, so the
      // failure is reported as excused, and does not use up an attempt.
      checkCallSize(JSON.stringify(operation), context.connection.frameBytes)
      this.host.report(error)
      await this.fail(error, true)
    }
  }

  /**
   * Reports a failed attempt. After a timeout the handler may still be running, so the instance also steps down, and
   * another gets the next attempt.
   */
  private async fail(error: unknown, excused?: true): Promise<void> {
    const { lease, join } = this.host
    const cause = causeOf(error)
    const stepDown = this.timeout !== undefined || undefined
    await lease
      .call({ type: 'fail', join, fence: this.delivery.position, cause, stepDown, excused })
      .catch(() => undefined)
  }
}
