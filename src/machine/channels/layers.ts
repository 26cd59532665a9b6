// The qualities that the cluster enforces, one layer each. Order needs none: every inbox is in the order of the log.
import type { Qualities } from '../../wire/channels.js'
import { PetrelError, quote } from '../../wire/errors.js'
import { LIMITS } from '../../wire/limits.js'
import type { Draft, Message } from '../queue/messages.js'
import type { Queue } from '../queue/queues.js'
import type { Participant } from '../sessions/rows.js'
import type { Receiver } from './audience.js'
import type { Channel } from './channel.js'

/** A burst fills any window, so a receiver is a laggard only once its oldest message has waited this long. */
const LAGGARD_MS = 1000

export interface Layer {
  /** Throws if the participant may not send now. */
  checkSender?(sender: Participant): void
  obstacle?(message: Draft): string | undefined
  makeRoom?(message: Draft, now: number): void
  /** When `makeRoom` will next do something for this message. */
  roomDue?(message: Draft): number
  accept?(message: Message, now: number): void
  welcome?(receiver: Receiver, now: number): void
}

/** Best-effort messages meet only `checkSender`. One that reaches the log just after a change to best effort is kept. */
export function stackFor(channel: Channel, qualities: Qualities): Layer[] {
  const { send, during, window, slow, deliver, retain } = qualities
  const stack = [
    send && senders(channel, send),
    during && whileRunning(channel, during),
    slow === 'evict' && evictLaggards(channel, window),
    deliver === 'all' ? deliverAll(channel, window) : deliverOne(channel, window),
    retain > 0 && retaining(channel, retain),
  ]
  return stack.filter((layer) => layer !== null && layer !== false)
}

function senders({ name }: Channel, roles: string[]): Layer {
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

function whileRunning({ name, session }: Channel, actions: string[]): Layer {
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

const isFull = (queue: Queue, window: number, count = queue.size): boolean =>
  count >= window || queue.length >= LIMITS.windowBytes

function deliverAll({ audience, pool, engine }: Channel, window: number): Layer {
  return {
    obstacle(message) {
      const addressees = audience.addresseesOf(message)
      // They were sent first, and would be overtaken.
      if (pool.queue.size > 0 && addressees.some((receiver) => pool.firstFor(receiver))) {
        return `${pool.queue.size} messages for one receiver have yet to be handed out`
      }
      const laggard = addressees.find(({ inbox }) => isFull(inbox, window))
      return (
        laggard &&
        `the window is full: ${quote(laggard.participant.name)} has yet to acknowledge ${laggard.inbox.size} messages`
      )
    },
    accept(message, now) {
      for (const receiver of audience.addresseesOf(message)) {
        engine.queues.offer(receiver.inbox, message.id, now)
        if (receiver.inbox.size === 1) pool.onInboxChanged(receiver)
      }
    },
  }
}

function deliverOne({ pool }: Channel, window: number): Layer {
  return {
    obstacle: () =>
      isFull(pool.queue, window, pool.unacknowledged)
        ? `the window is full: ${pool.unacknowledged} messages are unacknowledged`
        : undefined,
    accept: (message, now) => pool.add(message, now),
  }
}

function evictLaggards(channel: Channel, window: number): Layer {
  const dueOf = ({ inbox }: Receiver): number =>
    isFull(inbox, window) ? (inbox.first?.since ?? 0) + LAGGARD_MS : Infinity
  return {
    roomDue: (message) =>
      channel.audience.addresseesOf(message).reduce((due, one) => Math.min(due, dueOf(one)), Infinity),
    makeRoom(message, now) {
      for (const receiver of channel.audience.addresseesOf(message)) if (dueOf(receiver) <= now) channel.evict(receiver)
    },
  }
}

function retaining(channel: Channel, count: number): Layer {
  const { retained, audience, engine } = channel
  return {
    accept({ id }, now) {
      engine.queues.offer(retained, id, now)
      engine.queues.trim(retained, count)
    },
    welcome(receiver, now) {
      for (const { id } of retained) {
        // A sender that enrols again gets its own old messages, as any late joiner would.
        if (audience.isFor({ ...engine.messages.get(id), echo: true }, receiver))
          engine.queues.offer(receiver.inbox, id, now)
      }
    },
  }
}
