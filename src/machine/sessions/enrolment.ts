import type { OperationOf } from '../../api/commands.js'
import { type Failure, PetrelError, printable, quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { getOrAdd, isEmpty } from '../../base/collections.js'
import { SortedList } from '../../base/sorted-list.js'
import { tokensIn } from '../../petri/net.js'
import type { Role } from '../../spec/compile.js'
import { unknownNameCheaply } from '../../spec/spelling.js'
import type { Counters } from '../core/counters.js'
import type { Lease } from '../core/leases.js'
import type { Recalls } from '../core/recalls.js'
import type { Settings } from '../core/settings.js'
import { participantSizing } from '../memory/session-sizes.js'
import type { Store, Table } from '../store.js'
import type { Departures } from './departures.js'
import type { Participant } from './rows.js'
import { byArrival, type Session } from './session.js'
import type { SessionTable } from './session-table.js'

/** Holds the participants of all sessions, and applies each role's rules when a participant enrols or leaves. */
export class Enrolment {
  /** Called after a participant has been removed, so that its session's channels can drop it as a receiver. */
  onRemoved: ((participant: Participant) => void) | undefined
  /** All participants by lease and then by arrival, for paged reads. */
  readonly sorted = new SortedList<Participant>((a, b) => a.lease - b.lease || byArrival(a, b))
  private readonly table: Table<Participant>
  /** The participants by lease, and then by the sequence number of their `enroll` operation. */
  private readonly byLease = new Map<number, Map<number, Participant>>()

  constructor(
    store: Store,
    private readonly counters: Counters,
    private readonly sessionTable: SessionTable,
    private readonly departures: Departures,
    private readonly settings: Settings,
    private readonly recalls: Recalls,
  ) {
    this.table = store.table<Participant>(
      'participant',
      ({ arrival }) => arrival,
      (participant) => this.track(sessionTable.find(participant.session), participant),
      participantSizing(sessionTable),
    )
  }

  of(lease: number): Participant[] {
    return [...(this.byLease.get(lease)?.values() ?? [])].sort((a, b) => a.arrival - b.arrival)
  }

  get(lease: number, seq: number): Participant | undefined {
    return this.byLease.get(lease)?.get(seq)
  }

  enroll(
    lease: Lease,
    seq: number,
    { session: sessionName, name, role: roleName }: OperationOf<'enroll'>,
  ): Participant {
    const session = this.sessionTable.findOpen(sessionName)
    if ('recipe' in session.row.source) throw new PetrelError('INVALID', "a recipe's session has no participants")
    const role = chooseRole(session, roleName)
    if (session.participants.has(name)) {
      throw new PetrelError('FORBIDDEN', `${quote(name)} is already enrolled in ${quote(sessionName)}`)
    }
    // Grants are indexed by the participant's name, so the name cannot be reused while it has any. Otherwise:
    // 1. A participant is evicted, and keeps working under a revoked grant.
    // 2. A new participant enrols under the same name, and leaves.
    // 3. The leaving ends the first participant's grant, whose tokens move while they are still in use.
    if (session.grantsBy.has(name))
      throw new PetrelError('FORBIDDEN', `${quote(name)} was evicted, and has yet to give back its grants`)
    if (session.waitsBy.has(name))
      throw new PetrelError('FORBIDDEN', `${quote(name)} has just left, and its waits are still being ended`)
    // A message for all receivers is delivered to them in one step, so their number must be bounded.
    const hasChannels = !isEmpty(session.protocol.definition.channels ?? {})
    if (this.settings.version >= 2 && hasChannels && session.participants.size >= LIMITS.channelParticipants) {
      throw new PetrelError('LIMIT', `a session with channels has at most ${LIMITS.channelParticipants} participants`)
    }
    if (role) {
      if (!role.admits(lease.address)) {
        throw new PetrelError('FORBIDDEN', `the role ${quote(role.name)} is not open to the address ${lease.address}`)
      }
      if (tokensIn(session.row.marking, role.place) >= role.max) {
        throw new PetrelError('FORBIDDEN', `the role ${quote(role.name)} is full: its max is ${role.max}`)
      }
      checkRule(session, role, 'enroll', name, lease)
    }
    const arrival = this.counters.next('arrival')
    const participant = { session: sessionName, name, role: roleName ?? null, lease: lease.id, seq, arrival }
    this.track(session, participant)
    this.table.save(participant)
    this.count(session, participant, 1)
    return participant
  }

  /** Removes a participant if its role's `leave` rule allows. For an evicted participant, this confirms the recall. */
  leave(lease: Lease, { session: sessionName, name, enroll, dryRun }: OperationOf<'leave'>): void {
    const session = this.sessionTable.get(sessionName)
    const participant = session?.enrolled(lease.id, { name, enroll })
    if (!session || !participant) return void (dryRun || this.recalls.confirm(lease.id, enroll))
    const role = roleOf(session, participant)
    if (role) checkRule(session, role, 'leave', name, lease)
    if (dryRun) return
    this.departures.begin(participant)
    this.remove(participant)
  }

  /**
   * Undoes an enrolment whose caller was told that it had failed. The caller never had the participant, so the `leave`
   * rule does not apply.
   */
  retract(lease: Lease, { session, name, enroll }: OperationOf<'retract'>): void {
    this.recalls.confirm(lease.id, enroll)
    const participant = this.sessionTable.get(session)?.enrolled(lease.id, { name, enroll })
    if (!participant) return
    this.departures.begin(participant)
    this.remove(participant)
  }

  /**
   * Evicts a participant and tells its client. That client is alive, so the participant's grants are revoked and not
   * ended.
   */
  expel(participant: Participant, error: Failure): void {
    this.departures.begin(participant, error)
    this.remove(participant)
    this.recalls.add(participant, error)
  }

  /** Has the memory of a session's participants estimated again. The estimate depends on the session's channels. */
  measureAgain(session: Session): void {
    for (const participant of session.participantList ?? []) this.table.save(participant)
  }

  /** Removes the participants of a lease that has ended, whatever their `leave` rules say. */
  *endLease(lease: number): Generator<undefined, undefined> {
    const first = (): Participant | undefined => this.sorted.from((one) => one.lease < lease).next().value
    for (let participant; (participant = first()) && participant.lease === lease; yield) this.remove(participant)
    this.byLease.delete(lease)
  }

  private track(session: Session, participant: Participant): void {
    session.participants.set(participant.name, participant)
    session.participantList ??= new SortedList<Participant>(byArrival)
    session.participantList.add(participant)
    this.sorted.add(participant)
    getOrAdd(this.byLease, participant.lease, () => new Map<number, Participant>()).set(participant.seq, participant)
  }

  private remove(participant: Participant): void {
    const session = this.sessionTable.find(participant.session)
    session.participants.delete(participant.name)
    session.participantList?.delete(participant)
    this.sorted.delete(participant)
    this.byLease.get(participant.lease)?.delete(participant.seq)
    this.table.delete(participant)
    this.count(session, participant, -1)
    this.onRemoved?.(participant)
  }

  /** Reports that a participant has joined or left, and updates the place that counts its role. */
  private count(session: Session, participant: Participant, change: number): void {
    const { row, protocol } = session
    const role = roleOf(session, participant)
    this.sessionTable.report(session, () => ({
      type: change > 0 ? 'joined' : 'left',
      name: participant.name,
      role: participant.role,
    }))
    if (!role) return
    row.marking[role.place] = tokensIn(row.marking, role.place) + change
    row.started ||= [...protocol.roles.values()].every(({ place, min }) => tokensIn(row.marking, place) >= min)
    this.sessionTable.markChanged(session)
  }
}

function roleOf({ protocol }: Session, { role }: Participant): Role | undefined {
  return role === null ? undefined : protocol.roles.get(role)
}

function chooseRole({ protocol: { roles } }: Session, name: string | undefined): Role | undefined {
  if (name === undefined) {
    if (roles.size === 0) return undefined
    throw new PetrelError(
      'INVALID',
      `enrolling needs a role, such as ${[...roles.keys()].slice(0, 3).map(quote).join(' or ')}`,
    )
  }
  const role = roles.get(name)
  if (!role) throw new PetrelError('NOT_FOUND', unknownNameCheaply('role', name, roles.keys()))
  return role
}

/**
 * Throws FORBIDDEN if the role's rule is false. The rule sees the session as it is before the participant enrols or
 * leaves.
 */
function checkRule(session: Session, role: Role, rule: 'enroll' | 'leave', name: string, { address }: Lease): void {
  const condition = role[rule]
  if (!condition || condition.holds(session.row.marking, { name, address })) return
  const reason = `the ${rule} rule of ${quote(role.name)} is false for ${quote(name)}: ${printable(condition.text)}`
  throw new PetrelError('FORBIDDEN', reason)
}
