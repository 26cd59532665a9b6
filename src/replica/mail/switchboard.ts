import { type Cast, type Relayed, relayedSchema } from '../../wire/channels.js'
import { leaseLost, PetrelError } from '../../wire/errors.js'
import { LIMITS } from '../../wire/limits.js'
import { mostCharacters } from '../../wire/mail.js'
import { revoked } from '../doorkeeper.js'
import type { Account } from '../client-memory.js'
import type { Relay } from '../ports.js'
import type { Replica } from '../replica.js'
import type { Feeds } from './feeds.js'

/** The most refusals that may wait for a linearizable read. Beyond that, the node refuses on its own state at once. */
const MOST_DOUBTS = 256
/** Bounds the long messages of which only some parts have arrived. Past a bound, the oldest are dropped. */
const MOST_PARTIAL = { count: 256, length: LIMITS.windowBytes }

/** `stale` means that the channel is now reliable, so the sender must put the message through the log. */
export type CastOutcome = 'relayed' | 'stale' | PetrelError

interface Arriving {
  first: Relayed
  parts: string[]
  length: number
  account?: Account
}

/**
 * Routes best-effort messages, which bypass the log. The router checks and broadcasts the messages of this node's
 * clients, and delivers messages from any node to the inbox cursors on this one.
 */
export class Switchboard {
  /** The incomplete messages, by sender and channel, oldest first. */
  private readonly partial = new Map<string, Arriving>()
  private partialLength = 0
  private doubts = 0
  private turn = 0

  constructor(
    private readonly replica: Replica,
    private readonly feeds: Feeds,
    private readonly relay: Relay,
  ) {
    relay.listen((text) => this.hear(relayedSchema.parse(JSON.parse(text))))
  }

  /**
   * Checks and sends one part of a message. A node that lags may not know yet that the sender has enrolled or is
   * allowed to send, so it catches up and checks again before it refuses.
   */
  cast(client: string, cast: Cast, then: (outcome: CastOutcome) => void): void {
    const outcome = this.admit(client, cast)
    if (outcome === 'relayed' || this.doubts >= MOST_DOUBTS) return then(outcome)
    this.doubts++
    this.replica.read(() => {
      this.doubts--
      then(this.admit(client, cast))
    })
  }

  private admit(client: string, cast: Cast): CastOutcome {
    try {
      const { machine } = this.replica
      if (!machine.hasLease(client, cast.lease)) throw leaseLost()
      if (machine.isLeaseRevoked(cast.lease)) throw revoked()
      const { participant, channel } = machine.mail.channels.find(cast.lease, cast.enroll, cast.channel)
      if (channel.qualities.reliable) return 'stale'
      channel.checkSend(participant, cast)
      const relayed: Relayed = { ...cast, session: participant.session, origin: participant.name }
      if (channel.qualities.deliver === 'one' && cast.part === 0) {
        const listeners = channel.audience.addresseesOf(relayed).filter((one) => channel.pool.listeners.has(one))
        relayed.only = listeners[this.turn++ % listeners.length]?.participant.name
        if (relayed.only === undefined) return 'relayed'
      }
      this.relay.broadcast(JSON.stringify(relayed))
      this.hear(relayed)
      return 'relayed'
    } catch (error) {
      if (error instanceof PetrelError) return error
      throw error
    }
  }

  private hear(piece: Relayed): void {
    const tuned = this.feeds.tunedTo(piece.session, piece.channel)
    const whole = tuned && this.assemble(piece)
    const { channels } = this.replica.machine.mail
    const channel = whole && channels.get(piece.session, piece.channel)
    // The sender's node may have admitted the message only because it had not yet applied the revocation.
    if (!channel || this.replica.machine.isLeaseRevoked(piece.lease)) return
    const { first, parts } = whole
    const { id, origin, bytes, sentAt, only } = first
    const letter = { head: { id, origin, bytes, sentAt, sender: `${first.lease}/${first.enroll}` }, parts }
    for (const feed of tuned) {
      const { lease, inbox } = feed.address
      const receiver =
        this.replica.machine.hasLease(feed.client, lease) && channels.receiverAt(channel, lease, inbox.seq)
      if (!receiver || !channel.audience.isFor(first, receiver)) continue
      if (only === undefined || only === receiver.participant.name) feed.cast(letter, channel.qualities.window)
    }
  }

  /**
   * Adds a part to its message, and returns the message once it is complete. A message that misses a part is dropped.
   */
  private assemble(piece: Relayed): Arriving | undefined {
    const key = `${piece.lease}/${piece.enroll}/${piece.channel}`
    const earlier = this.take(key)
    const partial: Arriving | undefined = piece.part === 0 ? { first: piece, parts: [], length: 0 } : earlier
    if (partial?.first.id !== piece.id || partial.parts.length !== piece.part) return undefined
    partial.parts.push(piece.text)
    partial.length += piece.text.length
    if (partial.length > mostCharacters(partial.first.bytes === true)) return undefined
    if (!piece.more) return partial
    this.partial.set(key, partial)
    this.partialLength += partial.length
    partial.account = this.feeds.memory.open('buffer', () => this.take(key))
    partial.account.add(partial.length)
    for (const oldest of this.partial.keys()) {
      if (this.partial.size <= MOST_PARTIAL.count && this.partialLength <= MOST_PARTIAL.length) break
      this.take(oldest)
    }
    return undefined
  }

  private take(key: string): Arriving | undefined {
    const partial = this.partial.get(key)
    this.partial.delete(key)
    partial?.account?.close()
    this.partialLength -= partial?.length ?? 0
    return partial
  }
}
