// Gets an HTTP caller's message into the cluster. Each step is a call with a receipt of its own, so a repeat retraces them.
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { CallOperation } from '../../../api/calls.js'
import type { BestEffortMessage } from '../../../api/channels.js'
import { PetrelError } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import { type Body, type EncodedBody, PARTS_EXPIRED, splitText } from '../../../api/messaging.js'
import { messageOf } from '../../../base/assert.js'
import type { Machine } from '../../../machine/machine.js'
import { RetryableError } from '../errors.js'
import { type PresentedLease, randomText, type RequestContext } from '../request-context.js'

const POLL_INTERVAL_MS = 20
/** Only a try evicts a laggard, so there is one this often even if there seems to be no room. */
const TRY_EVERY_MS = 1000

interface Outgoing {
  body: EncodedBody
  lease?: PresentedLease
  waitMs: number
  operationFor(body: Body): CallOperation
  hasRoom(machine: Machine): boolean
}

/** The bodies of one call. What no message has taken is dropped, or refused calls would fill the store. */
export class ChunkUploader {
  private readonly uploads: number[] = []
  /** Names the steps of the current uploads. Every attempt at a call begins with the same, and so finds the same parts. */
  private generation = '0'

  constructor(
    private readonly context: RequestContext,
    private readonly lease: PresentedLease | undefined,
  ) {}

  /** `name` keeps the steps of several bodies in one call apart. */
  async store({ text, bytes }: EncodedBody, name: number): Promise<Body> {
    const parts = splitText(text, LIMITS.partLength)
    const body: Body = { text: parts.pop() ?? '', bytes: bytes || undefined }
    const prefix = this.generation === '0' ? 'part' : `part ${this.generation}`
    for (const [index, part] of parts.entries()) {
      const operation = { type: 'part', upload: body.upload, index, text: part } as const
      const { reply } = await this.context.call(operation, { lease: this.lease, step: `${prefix} ${name} ${index}` })
      if (reply.status !== 'stored') continue
      if (index === 0) this.uploads.push((body.upload = reply.id))
      // The receipt of the first part has expired and this one has not, so the new upload lacks this part.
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

  /** Throws the error on. Without a majority the parts are left to expire. */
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
 * The node waits for room, since the caller may not be there to withdraw a message that the cluster holds. All tries are
 * one step, with one receipt. Only a refusal from cluster version 1, which would be replayed, begins another round.
 */
async function keepTrying(context: RequestContext, outgoing: Outgoing, parts: ChunkUploader, until: number) {
  let body: Body | undefined
  for (let round = 0; ;) {
    try {
      body ??= await parts.store(outgoing.body, round)
      const { reply, replayed, retryable } = await context.call(outgoing.operationFor(body), {
        lease: outgoing.lease,
        step: `try ${round}`,
      })
      if (reply.status !== 'blocked') return { id: reply.status === 'stored' ? reply.id : 0, replayed }
      if (!retryable) round++
      // An earlier copy of this call may have got in at a later round.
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

/** Undefined if the channel has become reliable. */
export async function cast(
  context: RequestContext,
  { client, number: lease }: PresentedLease,
  sender: Pick<BestEffortMessage, 'enroll' | 'channel' | 'to' | 'echo' | 'sentAt'>,
  { text, bytes }: EncodedBody,
): Promise<{ id: number } | undefined> {
  // The caller counts nothing, and may use any node next.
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
