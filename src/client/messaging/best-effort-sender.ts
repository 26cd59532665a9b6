import type { Addressing, BestEffortMessage } from '../../api/channels.js'
import { PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { type EncodedBody, inboxKeyOf, partLengthFor, splitText } from '../../api/messaging.js'
import { Fifo } from '../../base/fifo.js'
import type { ClientContext } from '../context.js'
import type { BestEffortReply } from './inbox-router.js'

/** These limits apply to the parts of messages that the node has not yet answered. */
const IN_FLIGHT = { count: 256, length: 256 * 1024 }

interface Outgoing {
  id: number
  body: EncodedBody
  addressing: Addressing
  /** The result is undefined if the channel has become reliable, and the message must then be sent through the log. */
  resolve(result: { id: number } | undefined): void
  reject(error: PetrelError): void
}

/**
 * Sends one participant's best-effort messages on one channel, bypassing the log. No message is sent twice, and the
 * oldest are dropped if they pile up.
 */
export class BestEffortSender {
  private readonly key: string
  private readonly queue = new Fifo<Outgoing>(({ body }) => body.text.length)
  /** The message that is being sent, and the index of its next part. */
  private current: { message: Outgoing; parts: string[]; next: number } | undefined
  private readonly unanswered = new Map<string, { message: Outgoing; length: number; last: boolean }>()
  private lengthInFlight = 0
  private lastId = 0

  constructor(
    private readonly context: ClientContext,
    private readonly sender: Pick<BestEffortMessage, 'lease' | 'enroll' | 'channel'>,
  ) {
    this.key = inboxKeyOf(sender.lease, { seq: sender.enroll, channel: sender.channel })
    context.inboxRouter.bestEffortSenders.set(this.key, this)
  }

  /** Resolves once a node has passed the message on, or the message has been dropped. */
  send(body: EncodedBody, addressing: Addressing, window: number): Promise<{ id: number } | undefined> {
    return new Promise((resolve, reject) => {
      this.queue.push({ id: ++this.lastId, body, addressing, resolve, reject })
      this.queue.trim(window, LIMITS.windowBytes).forEach(conclude)
      if (this.context.connection.node) this.pump()
      else this.dropAll()
    })
  }

  close(): void {
    this.context.inboxRouter.bestEffortSenders.delete(this.key)
    this.dropAll()
  }

  onAnswer({ id, part, error, stale }: BestEffortReply): void {
    const sent = this.unanswered.get(`${id}/${part}`)
    if (!sent) return
    this.unanswered.delete(`${id}/${part}`)
    this.lengthInFlight -= sent.length
    const { message, last } = sent
    if ((error || stale) && this.current?.message === message) this.current = undefined
    if (error) message.reject(PetrelError.from(error))
    else if (stale) message.resolve(undefined)
    else if (last) conclude(message)
    this.pump()
  }

  onMoved(): void {
    this.dropSent()
    this.pump()
  }

  private pump(): void {
    const { node, frameBytes } = this.context.connection
    while (node && this.unanswered.size < IN_FLIGHT.count && this.lengthInFlight < IN_FLIGHT.length) {
      const next = this.current ? undefined : this.queue.shift()
      if (next) this.current = { message: next, parts: splitText(next.body.text, partLengthFor(frameBytes)), next: 0 }
      if (!this.current) return
      const { message, parts } = this.current
      const part = this.current.next++
      const [text = '', last] = [parts[part], part === parts.length - 1]
      if (last) this.current = undefined
      const { id, addressing, body } = message
      this.unanswered.set(`${id}/${part}`, { message, length: text.length, last })
      this.lengthInFlight += text.length
      node.send({
        type: 'cast',
        ...this.sender,
        ...addressing,
        id,
        bytes: body.bytes || undefined,
        part,
        more: !last || undefined,
        text,
      })
    }
  }

  private dropSent(): void {
    for (const { message } of [...this.unanswered.values(), ...(this.current ? [this.current] : [])]) conclude(message)
    this.unanswered.clear()
    this.lengthInFlight = 0
    this.current = undefined
  }

  private dropAll(): void {
    this.dropSent()
    this.queue.takeAll().forEach(conclude)
  }
}

const conclude = (message: Outgoing): void => message.resolve({ id: message.id })
