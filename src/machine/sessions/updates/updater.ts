import type { OperationOf } from '../../../api/commands.js'
import { PetrelError, quote } from '../../../api/errors.js'
import { describeMissingFeature } from '../../../api/versions.js'
import type { SessionUpdate } from '../../../api/views/sessions.js'
import { isEmpty } from '../../../base/collections.js'
import { type Marking, tokensIn } from '../../../petri/net.js'
import type { CompiledProtocol } from '../../../spec/compile.js'
import { compileDefinition } from '../../../spec/definition.js'
import { differencesBetween } from '../../../spec/differences.js'
import type { Core } from '../../core/core.js'
import { storedProtocolBytes } from '../../memory/protocol-sizes.js'
import { earlierRulesBytes, participantBytes, variantBytes } from '../../memory/session-sizes.js'
import type { Enrolment } from '../enrolment.js'
import { digestOf } from '../protocol-table.js'
import type { Session } from '../session.js'
import type { SessionTable } from '../session-table.js'
import { planUpdate, refuseUpdate, type UpdatePlan } from './plan.js'
import type { WaiterMover } from './waiters.js'

/** The most protocols under which the waiters of one session may be queued, apart from its present one. */
const MAX_EARLIER_PROTOCOLS = 16

/** How an update reaches the session's channels, which belong to the messaging module. */
export interface ChannelUpdates {
  /** Throws if the channels cannot follow the session to this protocol. */
  check(session: Session, after: CompiledProtocol): void
  /** Brings the channels into line with the session's protocol, which has just been replaced. */
  apply(session: Session): void
}

type Preview = Omit<SessionUpdate, 'warnings'>

interface Components extends Pick<Core, 'counters' | 'settings' | 'memory' | 'work'> {
  sessionTable: SessionTable
  enrolment: Enrolment
  waiterMover: WaiterMover
  channels: ChannelUpdates
}

const channelNamesOf = ({ definition }: CompiledProtocol): string =>
  JSON.stringify(Object.keys(definition.channels ?? {}))

const runs = ({ row: { source } }: Session, digest: string): boolean => 'digest' in source && source.digest === digest

/** Changes the protocols of sessions that are in use. README.md in this folder explains how. */
export class SessionUpdater {
  constructor(private readonly components: Components) {}

  update({ session: name, definition }: OperationOf<'update-session'>): void {
    const { sessionTable, counters, work, enrolment, waiterMover, channels } = this.components
    const session = this.find(name)
    if (!session) return sessionTable.create(name, definition)
    const digest = digestOf(definition)
    if (runs(session, digest)) return
    const before = session.protocol
    const declared = sessionTable.protocols.compileLogged(digest, definition)
    if (!isEmpty(session.row.overrides)) work.spendOnCompiling(definition)
    const plan = this.plan(session, declared)
    this.checkRoom(session, plan, sessionTable.protocols.has(digest) ? 0 : storedProtocolBytes(definition))
    sessionTable.protocols.add(digest, definition, declared)
    sessionTable.update(session, digest, plan, counters.last('arrival'))
    channels.apply(session)
    if (channelNamesOf(before) !== channelNamesOf(plan.protocol)) enrolment.measureAgain(session)
    if (session.row.earlierProtocols) waiterMover.begin(session)
  }

  /** Tells what `update` would do, or throws its refusal. The state does not change. */
  preview(name: string, definition: string): Preview {
    const { version } = this.components.settings
    if (version < 2)
      throw new PetrelError('INVALID', describeMissingFeature({ feature: 'updating a session', version: 2 }, version))
    const session = this.find(name)
    const answer = (outcome: SessionUpdate['outcome'], after: CompiledProtocol, marking: Marking): Preview => ({
      name,
      outcome,
      changes: session ? differencesBetween(session.protocol.definition, after.definition) : [],
      marking: Object.fromEntries([...after.declaredPlaces].map(([place, at]) => [place, tokensIn(marking, at)])),
    })
    if (session && runs(session, digestOf(definition)))
      return answer('unchanged', session.protocol, session.row.marking)
    const declared = compileDefinition(definition)
    if (!session) return answer('created', declared, declared.net.initial)
    const { protocol, marking } = this.plan(session, declared)
    return answer('updated', protocol, marking)
  }

  /** Returns the session, or undefined if it has to be created. Throws if the name can have no protocol of a user's. */
  private find(name: string): Session | undefined {
    const { sessionTable } = this.components
    sessionTable.checkNotReserved(name)
    const session = sessionTable.get(name)
    if (session?.row.closing) refuseUpdate(session, 'it is closing, and goes when its revoked grants have ended')
    return session
  }

  private plan(session: Session, declared: CompiledProtocol): UpdatePlan {
    const { counters, channels } = this.components
    const plan = planUpdate(session, declared, counters.last('fence'))
    channels.check(session, plan.protocol)
    return plan
  }

  private checkRoom(session: Session, { protocol, overrides, earlierRules }: UpdatePlan, storedBytes: number): void {
    if ((session.row.earlierProtocols?.length ?? 0) >= MAX_EARLIER_PROTOCOLS) {
      const problem = `the waiters of ${quote(session.name)} are still being moved after ${MAX_EARLIER_PROTOCOLS} updates`
      throw new PetrelError('LIMIT', `${problem}; try again in a moment`)
    }
    const perParticipant = participantBytes(protocol, '', '') - participantBytes(session.protocol, '', '')
    this.components.memory.checkGrowth(
      storedBytes +
        (isEmpty(overrides) ? 0 : variantBytes(protocol)) +
        earlierRulesBytes(earlierRules) +
        session.participants.size * Math.max(0, perParticipant),
    )
  }
}
