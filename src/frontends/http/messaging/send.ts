// Sends an HTTP caller's message. A long body takes several calls, called steps. Each step has a receipt of its own, so
// a repeated request replays the steps that were done and then carries out the rest.
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { BestEffortMessage } from '../../../api/channels.js'
import { PetrelError } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import { type Body, type EncodedBody, PARTS_EXPIRED, splitText } from '../../../api/messaging.js'
import { messageOf } from '../../../base/assert.js'
import type { Machine } from '../../../machine/machine.js'
import { sendingStep } from '../idempotency-headers.js'
import { RetryableError } from '../errors.js'
import { type CallResult, type PresentedLease, randomText, type RequestContext } from '../request-context.js'

const POLL_INTERVAL_MS = 20
/**
 * A blocked message is tried this often even if there seems to be no room, because only a try evicts a slow receiver.
 */
const TRY_EVERY_MS = 1000

interface Outgoing {
  body: EncodedBody
  lease?: PresentedLease
  waitMs: number
  /** Makes the call that sends the stored body, as this step of the request. */
  send(body: Body, step: string): Promise<CallResult<'send'> | CallResult<'publish'>>
  hasRoom(machine: Machine): boolean
}

/**
 * Uploads the long bodies of one request in parts. Uploads that no message has taken are dropped, or refused requests
 * would fill the message store.
 */
export class ChunkUploader {
  private readonly uploads: number[] = []
  /**
   * The generation is part of the name of each step. Every repeat of a request begins with the same generation, and so
   * finds the parts that were already stored.
   */
  private generation = '0'

  constructor(
    private readonly context: RequestContext,
    private readonly lease: PresentedLease | undefined,
  ) {}

  /**
   * Uploads all of a body but its last part, which the result carries. `name` tells apart the bodies of one request.
   */
  async store({ text, bytes }: EncodedBody, name: number): Promise<Body> {
    const parts = splitText(text, LIMITS.partLength)
    const body: Body = { text: parts.pop() ?? '', bytes: bytes || undefined }
    const prefix = this.generation === '0' ? 'part' : `part ${this.generation}`
    for (const [index, part] of parts.entries()) {
      const operation = { type: 'part', upload: body.upload, index, text: part } as const
      const { reply } = await this.context.call(operation, { lease: this.lease, step: `${prefix} ${name} ${index}` })
      if (index === 0) this.uploads.push((body.upload = reply.id))
      // A repeated request can find a part in an upload other than its own:
      //
      // 1. The first attempt stores parts 0 and 1.
      // 2. The receipt of part 0 expires, so the repeat begins a new upload.
      // 3. Part 1 is replayed from its receipt, and is therefore missing from the new upload.
      else if (reply.id !== body.upload) throw new RetryableError('UNAVAILABLE', PARTS_EXPIRED)
    }
    return body
  }

  /**
   * Runs `work`, which stores bodies and makes the call that takes them. An earlier attempt that was refused has dropped
   * its parts, so when the cluster no longer has them, `work` runs again and stores new ones.
   */
  async use<T extends { replayed: boolean }>(work: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        const result = await work()
        if (result.replayed && this.generation !== '0') await this.drop()
        return result
      } catch (error) {
        if (!(error instanceof RetryableError) || error.message !== PARTS_EXPIRED) return this.dropAfter(error)
        await this.drop()
        this.generation = randomText()
      }
    }
  }

  /** Drops the uploads and rethrows the error. If no majority has answered, the uploads are left to expire instead. */
  private async dropAfter(error: unknown): Promise<never> {
    if (error instanceof PetrelError && !['UNAVAILABLE', 'OUTCOME_UNKNOWN'].includes(error.code)) await this.drop()
    throw error
  }

  private async drop(): Promise<void> {
    for (const upload of this.uploads.splice(0)) {
      await this.context
        .call({ type: 'drop-upload', upload }, { lease: this.lease, step: `drop ${upload}` })
        .catch(() => undefined)
    }
  }
}

export async function sendReliably(context: RequestContext, outgoing: Outgoing): Promise<{ id: number }> {
  const parts = new ChunkUploader(context, outgoing.lease)
  const until = performance.now() + outgoing.waitMs
  const { id } = await parts.use(() => keepTrying(context, outgoing, parts, until))
  return { id }
}

/**
 * Tries to send a message until it is stored or the time is up. The node does the waiting, and not the cluster, since
 * the caller may not be there to withdraw a message that the cluster holds. All tries are one step with one receipt. A
 * cluster at version 1 replays its refusals, so there each refusal begins a new round, which is a new step.
 */
async function keepTrying(context: RequestContext, outgoing: Outgoing, parts: ChunkUploader, until: number) {
  let body: Body | undefined
  for (let round = 0; ;) {
    try {
      body ??= await parts.store(outgoing.body, round)
      const { reply, replayed, retryable } = await outgoing.send(body, sendingStep(round))
      if (reply.status === 'stored') return { id: reply.id, replayed }
      if (!retryable) round++
      // An earlier attempt at this request may have succeeded in a later round, so that round is checked at once.
      if (replayed) continue
      if (performance.now() >= until) throw new PetrelError('LIMIT', `not sent: ${reply.reason}`)
    } catch (error) {
      if (error instanceof RetryableError || messageOf(error) !== PARTS_EXPIRED) throw error
      body = undefined
      round++
      continue
    }
    const tryAt = Math.min(until, performance.now() + TRY_EVERY_MS)
    do await context.wait(POLL_INTERVAL_MS)
    while (performance.now() < tryAt && !outgoing.hasRoom(context.node.replica.machine))
  }
}

/** Sends a best-effort message. Returns undefined if the channel has become reliable meanwhile. */
export async function cast(
  context: RequestContext,
  { client, number: lease }: PresentedLease,
  sender: Pick<BestEffortMessage, 'enroll' | 'channel' | 'to' | 'echo' | 'sentAt' | 'traceparent'>,
  { text, bytes }: EncodedBody,
): Promise<{ id: number } | undefined> {
  // The id is the time in microseconds, because an HTTP caller does not number its messages and may use any node next.
  const id = Math.round((performance.timeOrigin + performance.now()) * 1000)
  const parts = splitText(text, LIMITS.partLength)
  for (const [part, piece] of parts.entries()) {
    const more = part < parts.length - 1 || undefined
    const message: BestEffortMessage = {
      type: 'cast',
      lease,
      ...sender,
      id,
      bytes: bytes || undefined,
      part,
      more,
      text: piece,
    }
    const outcome = await new Promise((resolve) => context.node.service.bestEffortRouter.cast(client, message, resolve))
    if (outcome instanceof PetrelError) throw outcome
    if (outcome === 'stale') return undefined
    if (more) await nextTurn()
  }
  return { id }
}
