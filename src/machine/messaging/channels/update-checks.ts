// Refuses a change of a session's protocol that its channels could not follow without losing a message or a receiver.
import { qualitiesOf } from '../../../api/channels.js'
import { PetrelError, quote } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import type { ChannelDefinition } from '../../../api/protocol.js'
import { checkQualities } from '../../../spec/channel.js'
import type { CompiledProtocol } from '../../../spec/compile.js'
import { DefinitionError } from '../../../spec/definition-error.js'
import type { Session } from '../../sessions/session.js'
import { refuseUpdate } from '../../sessions/updates/plan.js'
import type { Channel } from './channel.js'

/** The most inboxes that one update may open, close or examine, which keeps its log entry short. */
const MAX_INBOXES = LIMITS.channelParticipants

export const hasSameReceivers = ({ qualities }: Channel, definition: ChannelDefinition): boolean =>
  JSON.stringify(qualities.receive) === JSON.stringify(qualitiesOf(definition).receive)

/** `wanted` has the channels of the new protocol, each with the qualities that an operator has set. */
export function checkChannelUpdate(
  session: Session,
  after: CompiledProtocol,
  existing: Map<string, Channel>,
  wanted: Map<string, ChannelDefinition>,
): void {
  checkSize(session, existing, wanted)
  for (const [name, definition] of wanted) checkOverrides(session, after, name, definition)
  for (const [name, channel] of existing) {
    const definition = wanted.get(name)
    if (!definition) checkRemoval(channel)
    else {
      const { receive } = qualitiesOf(definition)
      const admits = (role: string | null): boolean => receive?.includes(role ?? '') ?? true
      if (!hasSameReceivers(channel, definition)) checkReceivers(channel, admits)
      checkAddressees(channel, after, admits, hasSameReceivers(channel, definition))
    }
  }
}

function checkSize(session: Session, existing: Map<string, Channel>, wanted: Map<string, ChannelDefinition>): void {
  const { size } = session.participants
  const changed = [...new Set([...existing.keys(), ...wanted.keys()])].filter((name) => {
    const [channel, definition] = [existing.get(name), wanted.get(name)]
    return !channel || !definition || !hasSameReceivers(channel, definition)
  })
  if (size * changed.length <= MAX_INBOXES) return
  if (size > MAX_INBOXES)
    throw new PetrelError('LIMIT', `a session with channels has at most ${LIMITS.channelParticipants} participants`)
  const most = `one update may add, remove or change the receivers of at most ${Math.floor(MAX_INBOXES / size)} channels`
  throw new PetrelError('LIMIT', `with ${size} participants, ${most}; make the change in several steps`)
}

/** The protocol's own qualities have been checked, so any fault here comes from those that an operator has set. */
function checkOverrides(session: Session, after: CompiledProtocol, name: string, definition: ChannelDefinition): void {
  const refuse = (problem: string): never =>
    refuseUpdate(
      session,
      `a quality that was set for the channel ${quote(name)} does not fit the new protocol (${problem}); ` +
        'reset it first with "petrel channel set --reset"',
    )
  try {
    checkQualities(definition, [])
  } catch (error) {
    if (!(error instanceof DefinitionError)) throw error
    refuse(`${error.path.join('.')}: ${error.message}`)
  }
  const unknown = qualitiesOf(definition).during?.find((action) => !after.actions.has(action))
  if (unknown !== undefined) refuse(`during: there is no action ${quote(unknown)}`)
}

function checkRemoval(channel: Channel): void {
  const { session, name, workQueue, retained, broker, receiverSet } = channel
  const refuse = (reason: string): never =>
    refuseUpdate(session, `the new protocol has no channel ${quote(name)}, and ${reason}`)
  if (workQueue.queue.size + retained.size + broker.flowControl.waitingFor(channel) > 0)
    refuse('that channel has stored messages')
  for (const receiver of receiverSet.all()) {
    const who = quote(receiver.participant.name)
    if (receiver.inbox.size > 0) refuse(`that channel has stored messages that ${who} has yet to acknowledge`)
    if (workQueue.listeners.has(receiver)) refuse(`${who} is receiving on it`)
  }
}

function checkReceivers(channel: Channel, admits: (role: string | null) => boolean): void {
  const { session, name, workQueue, receiverSet, broker } = channel
  for (const receiver of receiverSet.all()) {
    const { participant, inbox } = receiver
    if (admits(participant.role)) continue
    const loss = `${quote(participant.name)} could no longer receive on ${quote(name)}`
    if (inbox.size > 0) refuseUpdate(session, `${loss}, and has yet to acknowledge stored messages there`)
    if (workQueue.listeners.has(receiver)) refuseUpdate(session, `${loss}, and is receiving there now`)
    if (broker.flowControl.waitingFor(channel) > 0)
      refuseUpdate(session, `${loss}, where stored messages are waiting for room`)
  }
}

/** Refuses if a message that waits for one receiver is addressed only to those who could no longer receive it. */
function checkAddressees(
  { session, name, workQueue, broker }: Channel,
  { roles }: CompiledProtocol,
  admits: (role: string | null) => boolean,
  hasSameReceivers: boolean,
): void {
  if (hasSameReceivers && [...session.protocol.roles.keys()].every((role) => roles.has(role))) return
  const canReceive = (addressee: string): boolean => {
    const role = roles.has(addressee) ? addressee : session.participants.get(addressee)?.role
    return role !== undefined && admits(role)
  }
  for (const { id } of workQueue.queue) {
    const { to } = broker.messages.get(id)
    if (to && !to.some(canReceive))
      refuseUpdate(session, `a stored message on ${quote(name)} is for ${quote(to[0] ?? '')}, who could not receive it`)
  }
}
