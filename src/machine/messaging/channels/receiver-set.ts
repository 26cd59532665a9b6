import type { Addressing } from '../../../api/channels.js'
import { PetrelError, quote } from '../../../api/errors.js'
import { SortedMultiMap } from '../../../base/sorted-map.js'
import { unknownNameCheaply } from '../../../spec/spelling.js'
import type { Participant } from '../../sessions/rows.js'
import type { Session } from '../../sessions/session.js'
import type { MessageQueue } from '../queues.js'

export interface Receiver {
  participant: Participant
  inbox: MessageQueue
}

export type Addressed = Addressing & { origin: string }

/** Holds the receivers of one channel, and decides which of them a message is for. */
export class ReceiverSet {
  private readonly byName = new Map<string, Receiver>()
  /** The receivers by role and then by arrival, so that every replica goes through them in the same order. */
  private readonly byRole = new SortedMultiMap<string | null, Receiver>()

  constructor(
    private readonly session: Session,
    private readonly channel: string,
    /** The roles that may receive, or null if all may. Whoever changes this must add and remove the receivers. */
    public roles: string[] | null,
  ) {}

  get size(): number {
    return this.byName.size
  }

  admits(role: string | null): boolean {
    return this.roles?.includes(role ?? '') ?? true
  }

  add(receiver: Receiver): void {
    const { name, role, arrival } = receiver.participant
    this.byName.set(name, receiver)
    this.byRole.addTo(role, arrival, receiver)
  }

  remove({ participant: { name, role, arrival } }: Receiver): void {
    this.byName.delete(name)
    this.byRole.deleteFrom(role, arrival)
  }

  of(participant: Participant): Receiver | undefined {
    const receiver = this.byName.get(participant.name)
    return receiver?.participant === participant ? receiver : undefined
  }

  all(): Receiver[] {
    return inOrder([...this.byName.values()])
  }

  checkAddressees(to: string[] = []): void {
    const { participants, protocol } = this.session
    for (const name of to) {
      const role = this.isRole(name) ? name : participants.get(name)?.role
      if (role === undefined) {
        throw new PetrelError(
          'NOT_FOUND',
          unknownNameCheaply('role or participant', name, protocol.roles.keys(), participantNamesIn(this.session)),
        )
      }
      if (!this.admits(role))
        throw new PetrelError('FORBIDDEN', `${quote(name)} may not receive on ${quote(this.channel)}`)
    }
  }

  isFor({ origin, to, echo }: Addressed, { participant: { name, role } }: Receiver): boolean {
    if (name === origin && !echo) return false
    return to?.some((addressee) => addressee === (this.isRole(addressee) ? role : name)) ?? true
  }

  /**
   * Whether anybody could still get the message. That is false once it names only participants, and they have all left.
   */
  mayReach({ to }: Addressing): boolean {
    return to?.some((name) => this.isRole(name) || this.byName.has(name)) ?? true
  }

  /**
   * Whether the message names only participants, and none of them would get it. A message to a role is never refused
   * for this reason, because a role may rightly have no members.
   */
  missesAllNamed(message: Addressed): boolean {
    return message.to?.every((name) => !this.isRole(name)) === true && this.addresseesOf(message).length === 0
  }

  /** Returns the receivers that are to get the message, in order of arrival. Only the named receivers are examined. */
  addresseesOf(message: Addressed): Receiver[] {
    const { to } = message
    const named = to?.flatMap((name) =>
      this.isRole(name) ? [...(this.byRole.get(name) ?? [])] : (this.byName.get(name) ?? []),
    )
    return inOrder(
      [...(named ? new Set(named) : this.byName.values())].filter((receiver) => this.isFor(message, receiver)),
    )
  }

  /** Whether an addressee is a role. A participant that has the name of a role therefore cannot be addressed alone. */
  private isRole(name: string): boolean {
    return this.session.protocol.roles.has(name)
  }
}

/** Yields the names in order of arrival, so that an error which lists them is the same on every replica. */
function* participantNamesIn({ participantList }: Session): Generator<string, undefined> {
  for (const { name } of participantList ?? []) yield name
}

const inOrder = (receivers: Receiver[]): Receiver[] =>
  receivers.sort((a, b) => a.participant.arrival - b.participant.arrival)
