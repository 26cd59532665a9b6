// Each quality of a channel that the cluster enforces is one layer. Ordering needs no layer, because every inbox is in
// the order of the log.
import { PetrelError, quote } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import type { Qualities } from '../../../api/views/messaging.js'
import type { Participant } from '../../sessions/rows.js'
import type { Session } from '../../sessions/session.js'
import type { MessageBroker } from '../broker.js'
import type { MessageQueue } from '../queues.js'
import type { MessageDraft, Message } from '../rows.js'
import type { Receiver, ReceiverSet } from './receiver-set.js'
import type { WorkQueue } from './work-queue.js'

/** A receiver counts as slow only once its oldest message has waited this long, because a burst can fill any window. */
const SLOW_RECEIVER_MS = 1000

/** The parts of a channel that its layers work on. */
export interface LayerContext {
  readonly name: string
  readonly session: Session
  readonly broker: MessageBroker
  readonly receiverSet: ReceiverSet
  readonly workQueue: WorkQueue
  readonly retained: MessageQueue
  evict(receiver: Receiver): void
}

/** The hooks through which one quality takes part in sending. A channel calls each hook on its layers in order. */
export interface Layer {
  /** Throws if the participant may not send now. */
  checkSender?(sender: Participant): void
  blockedReason?(message: MessageDraft): string | undefined
  makeRoom?(message: MessageDraft, now: number): void
  /** Returns the log time at which `makeRoom` will next be able to do something for this message. */
  roomDue?(message: MessageDraft): number
  accept?(message: Message, now: number): void
  onEnrol?(receiver: Receiver, now: number): void
}

/**
 * Returns the layers for a channel's qualities. Best-effort messages bypass the log, and only `checkSender` applies to
 * them. A best-effort channel still has all its layers, so that a reliable message that reaches the log just after a
 * change to best effort is delivered.
 */
export function layersFor(channel: LayerContext, qualities: Qualities): Layer[] {
  const { send, during, window, slow, deliver, retain } = qualities
  const layers = [
    send && senders(channel, send),
    during && whileRunning(channel, during),
    slow === 'evict' && evictSlowReceivers(channel, window),
    deliver === 'all' ? deliverAll(channel, window) : deliverOne(channel, window),
    retain > 0 && retaining(channel, retain),
  ]
  return layers.filter((layer) => layer !== null && layer !== false)
}

function senders({ name }: LayerContext, roles: string[]): Layer {
  return {
    checkSender({ role }) {
      if (roles.includes(role ?? '')) return
      throw new PetrelError(
        'FORBIDDEN',
        `${quote(name)} is for ${roles.map(quote).join(' or ')} to send on, not ${quote(role ?? '')}`,
      )
    },
  }
}

function whileRunning({ name, session }: LayerContext, actions: string[]): Layer {
  return {
    checkSender(sender) {
      for (const grant of session.grantsBy.get(sender.name) ?? []) {
        const parts = grant.hold?.revokedAs ? [] : session.partsOf(grant)
        if (parts.some(({ participant, action }) => participant === sender.name && actions.includes(action))) return
      }
      throw new PetrelError(
        'FORBIDDEN',
        `${quote(sender.name)} may send on ${quote(name)} only during ${actions.map(quote).join(' or ')}`,
      )
    },
  }
}

const isFull = (queue: MessageQueue, window: number, count = queue.size): boolean =>
  count >= window || queue.length >= LIMITS.windowBytes

function deliverAll({ receiverSet, workQueue, broker }: LayerContext, window: number): Layer {
  return {
    blockedReason(message) {
      const addressees = receiverSet.addresseesOf(message)
      // The work queue may hold messages from before a change to `deliver: all`, and a new message must not overtake
      // them.
      if (workQueue.queue.size > 0 && addressees.some((receiver) => workQueue.firstFor(receiver))) {
        return `${workQueue.queue.size} messages for one receiver have yet to be handed out`
      }
      const slowReceiver = addressees.find(({ inbox }) => isFull(inbox, window))
      return (
        slowReceiver &&
        `the window is full: ${quote(slowReceiver.participant.name)} has yet to acknowledge ${slowReceiver.inbox.size} messages`
      )
    },
    accept(message, now) {
      for (const receiver of receiverSet.addresseesOf(message)) {
        broker.queues.offer(receiver.inbox, message.id, now)
        if (receiver.inbox.size === 1) workQueue.onInboxChanged(receiver)
      }
    },
  }
}

function deliverOne({ workQueue }: LayerContext, window: number): Layer {
  return {
    blockedReason: () =>
      isFull(workQueue.queue, window, workQueue.unacknowledged)
        ? `the window is full: ${workQueue.unacknowledged} messages are unacknowledged`
        : undefined,
    accept: (message, now) => workQueue.add(message, now),
  }
}

function evictSlowReceivers(channel: LayerContext, window: number): Layer {
  const dueOf = ({ inbox }: Receiver): number =>
    isFull(inbox, window) ? (inbox.first?.since ?? 0) + SLOW_RECEIVER_MS : Infinity
  return {
    roomDue: (message) =>
      channel.receiverSet.addresseesOf(message).reduce((due, one) => Math.min(due, dueOf(one)), Infinity),
    makeRoom(message, now) {
      for (const receiver of channel.receiverSet.addresseesOf(message))
        if (dueOf(receiver) <= now) channel.evict(receiver)
    },
  }
}

function retaining(channel: LayerContext, count: number): Layer {
  const { retained, receiverSet, broker } = channel
  return {
    accept({ id }, now) {
      broker.queues.offer(retained, id, now)
      broker.queues.trim(retained, count)
    },
    onEnrol(receiver, now) {
      for (const { id } of retained) {
        // A sender that enrols again gets its own retained messages, as any other new participant would.
        if (receiverSet.isFor({ ...broker.messages.get(id), echo: true }, receiver))
          broker.queues.offer(receiver.inbox, id, now)
      }
    },
  }
}
