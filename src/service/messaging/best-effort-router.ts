import { type BestEffortMessage, type RelayedMessage, relayedSchema } from '../../api/channels.js'
import { leaseLost, PetrelError, revoked } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { maxBodyCharacters } from '../../api/messaging.js'
import { traceFieldOf, TRACEPARENT_FEATURE } from '../../api/traceparent.js'
import type { Relay } from '../../replica/interfaces.js'
import type { Account } from '../client-memory.js'
import type { NodeReplica } from '../state-machine.js'
import type { InboxCursors } from './inbox-cursors.js'

/** The most refusals that may wait for a linearizable read. Beyond that, the node refuses on its own state at once. */
const MAX_PENDING_RECHECKS = 256
/** Bounds the long messages of which only some parts have arrived. Past a bound, the oldest are dropped. */
const MAX_PARTIAL = { count: 256, length: LIMITS.windowBytes }

/** `stale` means that the channel is now reliable, so the sender must put the message through the log. */
export type CastOutcome = 'relayed' | 'stale' | PetrelError

interface PartialMessage {
  first: RelayedMessage
  parts: string[]
  length: number
  account?: Account
}

/**
 * Routes best-effort messages, which bypass the log. The router checks and broadcasts the messages of this node's
 * clients, and delivers messages from any node to the inbox cursors on this one.
 */
export class BestEffortRouter {
  /** The incomplete messages, by sender and channel, oldest first. */
  private readonly partial = new Map<string, PartialMessage>()
  private partialLength = 0
  private pendingRechecks = 0
  private roundRobin = 0

  constructor(
    private readonly replica: NodeReplica,
    private readonly inboxCursors: InboxCursors,
    private readonly relay: Relay,
  ) {
    relay.listen((text) => this.deliver(relayedSchema.parse(JSON.parse(text))))
  }

  /**
   * Checks and sends one part of a message. A node that lags may not know yet that the sender has enrolled or is
   * allowed to send, so it catches up and checks again before it refuses.
   */
  cast(client: string, cast: BestEffortMessage, then: (outcome: CastOutcome) => void): void {
    const outcome = this.admit(client, cast)
    if (outcome === 'relayed' || this.pendingRechecks >= MAX_PENDING_RECHECKS) return then(outcome)
    this.pendingRechecks++
    this.replica.read(() => {
      this.pendingRechecks--
      then(this.admit(client, cast))
    })
  }

  private admit(client: string, cast: BestEffortMessage): CastOutcome {
    try {
      const { machine } = this.replica
      if (!machine.hasLease(client, cast.lease)) throw leaseLost()
      if (machine.isLeaseRevoked(cast.lease)) throw revoked()
      const { participant, channel } = machine.messaging.views.findSender(cast.lease, cast.enroll, cast.channel)
      if (channel.qualities.reliable) return 'stale'
      channel.checkSend(participant, cast)
      const relayed: RelayedMessage = { ...cast, session: participant.session, origin: participant.name }
      // At cluster version 1, another node may run a release that cannot read the field.
      if (machine.settings.version < TRACEPARENT_FEATURE.since) delete relayed.traceparent
      if (channel.qualities.deliver === 'one' && cast.part === 0) {
        const listeners = channel.listenersFor(relayed)
        relayed.only = listeners[this.roundRobin++ % listeners.length]?.participant.name
        if (relayed.only === undefined) return 'relayed'
      }
      this.relay.broadcast(JSON.stringify(relayed))
      this.deliver(relayed)
      return 'relayed'
    } catch (error) {
      if (error instanceof PetrelError) return error
      throw error
    }
  }

  private deliver(piece: RelayedMessage): void {
    const subscribers = this.inboxCursors.subscribersOf(piece.session, piece.channel)
    const whole = subscribers.size > 0 ? this.assemble(piece) : undefined
    const { views } = this.replica.machine.messaging
    const qualities = whole && views.qualitiesOf(piece.session, piece.channel)
    // The sender's node may have admitted the message only because it had not yet applied the revocation.
    if (!qualities || this.replica.machine.isLeaseRevoked(piece.lease)) return
    const { first, parts } = whole
    const { id, origin, bytes, sentAt, traceparent, only } = first
    const sender = `${first.lease}/${first.enroll}`
    const message = { head: { id, origin, bytes, sentAt, sender, ...traceFieldOf(traceparent) }, parts }
    for (const inboxCursor of subscribers) {
      const { lease, inbox } = inboxCursor.address
      if (!this.replica.machine.hasLease(inboxCursor.client, lease)) continue
      const addressee = views.addresseeAt(first, lease, inbox.seq)
      if (addressee !== undefined && (only ?? addressee) === addressee) inboxCursor.cast(message, qualities.window)
    }
  }

  /**
   * Adds a part to its message, and returns the message once it is complete. A message that misses a part is dropped.
   */
  private assemble(piece: RelayedMessage): PartialMessage | undefined {
    const key = `${piece.lease}/${piece.enroll}/${piece.channel}`
    const earlier = this.take(key)
    const partial: PartialMessage | undefined = piece.part === 0 ? { first: piece, parts: [], length: 0 } : earlier
    if (partial?.first.id !== piece.id || partial.parts.length !== piece.part) return undefined
    partial.parts.push(piece.text)
    partial.length += piece.text.length
    if (partial.length > maxBodyCharacters(partial.first.bytes === true)) return undefined
    if (!piece.more) return partial
    this.partial.set(key, partial)
    this.partialLength += partial.length
    partial.account = this.inboxCursors.memory.open('buffer', () => this.take(key))
    partial.account.add(partial.length)
    for (const oldest of this.partial.keys()) {
      if (this.partial.size <= MAX_PARTIAL.count && this.partialLength <= MAX_PARTIAL.length) break
      this.take(oldest)
    }
    return undefined
  }

  private take(key: string): PartialMessage | undefined {
    const partial = this.partial.get(key)
    this.partial.delete(key)
    partial?.account?.close()
    this.partialLength -= partial?.length ?? 0
    return partial
  }
}
