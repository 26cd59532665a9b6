// The estimated sizes of sessions and of what is in them. `Sizing` has the rules that they must follow.
import { isEmpty } from '../../base/collections.js'
import type { CompiledStart } from '../../spec/action.js'
import type { CompiledProtocol } from '../../spec/compile.js'
import type { EarlierRules, RequestPart, Participant, ProtocolRow, Request, SessionRow } from '../sessions/rows.js'
import type { Session } from '../sessions/session.js'
import { compiledProtocolBytes, storedProtocolBytes } from './protocol-sizes.js'
import { jsonBytes, type Sizing, sumOf, textBytes } from './sizing.js'

/** The part of the session table that the estimates need, because some sizes depend on a session's protocol. */
interface SessionFinder {
  find(name: string): Session
}

export const SESSION_BYTES = 900
const RETURN_TIMERS_BYTES = 400
const RETURNING_PLACE_BYTES = 200
const SLICE_BYTES = 100
const PACE_BYTES = 120
const STALL_BYTES = 56
const QUOTA_BYTES = 300
/** A waiter with a `supersede` key stores a digest, and is indexed by it. */
const SUPERSEDE_BYTES = 150
/** The request's own copy of that digest, which can outlast its wait. */
const KEPT_DIGEST_BYTES = 100
const PARTICIPANT_BYTES = 250
/** A participant has an inbox in each channel of its session. */
const INBOX_BYTES = 550
const REQUEST_BYTES = 350
/** The fields `client`, `since` and `waitedMs` of a request, without the text of the client's name. */
const DATES_BYTES = 40
const GRANTED_PART_BYTES = 300
/** A waiter shares its indexes with those that ask for the same things, but is counted as if it were alone. */
const WAITING_BYTES = 500
const WAITING_PART_BYTES = 1400
/** A waiter is indexed by the places that its action reads or changes. */
const WAITING_ARC_BYTES = 40
/** A waiter with a fair key is also indexed under that key in each of its sessions. */
const FAIR_PART_BYTES = 1100
/** Each session counts the holders and waiters of each fair key. */
const FAIR_COUNT_BYTES = 150

/**
 * Caches the sizes of compiled protocols. A session is saved with each command, and a compiled protocol never changes.
 */
const variantSizes = new WeakMap<CompiledProtocol, number>()

export function variantBytes(protocol: CompiledProtocol): number {
  let bytes = variantSizes.get(protocol)
  if (bytes === undefined) variantSizes.set(protocol, (bytes = compiledProtocolBytes(protocol.definition)))
  return bytes
}

export const PROTOCOL_SIZING: Sizing<ProtocolRow> = {
  kind: 'sessions',
  bytesOf: ({ definition }) => storedProtocolBytes(definition),
}

function returnsBytes({ returns }: SessionRow): number {
  if (!returns) return 0
  return (
    RETURN_TIMERS_BYTES + sumOf(Object.values(returns), ({ length }) => RETURNING_PLACE_BYTES + SLICE_BYTES * length)
  )
}

/** Caches the sizes of lists of earlier rules. Such a list is replaced whole, and never changed. */
const rulesSizes = new WeakMap<EarlierRules[], number>()

export function earlierRulesBytes(all: EarlierRules[]): number {
  let bytes = rulesSizes.get(all)
  // The rules are kept both as they are stored and in their compiled form.
  if (bytes === undefined) rulesSizes.set(all, (bytes = sumOf(all, (rules) => 800 + 3 * jsonBytes(rules))))
  return bytes
}

/** Returns the size of what an updated session keeps of its earlier protocols. */
function updateBytes(session: Session): number {
  const { earlierRules, earlierProtocols = [], extraReturns, marking } = session.row
  return (
    (earlierRules ? earlierRulesBytes(earlierRules) : 0) +
    (extraReturns ? 64 * marking.length + sumOf(extraReturns, (place) => 400 + 2 * textBytes(place)) : 0) +
    sumOf(earlierProtocols, ({ overrides, edition }) =>
      isEmpty(overrides) ? 400 : 400 + jsonBytes(overrides) + variantBytes(session.protocolAt(edition)),
    )
  )
}

export function sessionSizing(sessionTable: SessionFinder): Sizing<SessionRow> {
  const bytesOf = (row: SessionRow): number => {
    const { name, source, overrides, marking, rounds, pausedTurns } = row
    const bytes =
      SESSION_BYTES +
      textBytes(name) +
      8 * marking.length +
      sumOf(rounds, ({ action }) => 64 + textBytes(action)) +
      returnsBytes(row) +
      (row.stalledSince === undefined ? 0 : STALL_BYTES) +
      (row.edition ? updateBytes(sessionTable.find(name)) : 0) +
      (row.pace ? PACE_BYTES : 0) +
      (pausedTurns ? sumOf(pausedTurns, ({ key }) => 160 + textBytes(key)) : 0)
    const hasParams = 'recipe' in source && (!isEmpty(source.params) || source.quota !== undefined)
    if (!hasParams && isEmpty(overrides)) return bytes
    // A session with params of its own may be the only one that uses its compiled net.
    return bytes + 200 + jsonBytes(overrides) + variantBytes(sessionTable.find(name).protocol)
  }
  return { kind: 'sessions', bytesOf }
}

export const quotaBytes = (pattern: string): number => QUOTA_BYTES + 2 * textBytes(pattern)

export function participantBytes(
  { definition }: CompiledProtocol,
  session: string,
  name: string,
  role?: string | null,
): number {
  const inboxes = sumOf(Object.keys(definition.channels ?? {}), (channel) => INBOX_BYTES + textBytes(channel))
  return PARTICIPANT_BYTES + textBytes(session) + textBytes(name) + textBytes(role) + inboxes
}

export function participantSizing(sessionTable: SessionFinder): Sizing<Participant> {
  return {
    kind: 'participants',
    bytesOf: ({ session, name, role }) => participantBytes(sessionTable.find(session).protocol, session, name, role),
  }
}

const namesBytes = ({ session, action, participant }: RequestPart): number =>
  textBytes(session) + textBytes(action) + textBytes(participant)

const arcCount = ({ readSet, writeSet, preempts }: CompiledStart): number =>
  readSet.length + writeSet.length + preempts.length

export function requestBytes(sessionTable: SessionFinder, request: Request): number {
  const { parts, label, owner, ownerToken, state, wait, hold, fair, value, supersede, client, since } = request
  let bytes = REQUEST_BYTES + textBytes(label) + 128 * (hold?.predecessors.length ?? 0)
  if (since !== undefined) bytes += DATES_BYTES + textBytes(client)
  if (hold?.spentUntil) bytes += 180 + 24 * hold.spentUntil.length
  if (value !== undefined) bytes += 32 + textBytes(value)
  if (hold?.choices) bytes += sumOf(hold.choices, ({ session }) => 256 + textBytes(session))
  // An owned request is indexed under a key that repeats its owner and its parts.
  if (owner !== null) bytes += 100 + 2 * (textBytes(owner) + textBytes(ownerToken)) + sumOf(parts, namesBytes)
  if (fair) bytes += 80 + textBytes(fair.key) + FAIR_COUNT_BYTES * parts.length
  if (supersede !== undefined) bytes += KEPT_DIGEST_BYTES
  if (state !== 'waiting') return bytes + sumOf(parts, (part) => GRANTED_PART_BYTES + namesBytes(part))
  for (const part of parts) {
    const action = sessionTable.find(part.session).actionOf(request, part.action)
    bytes += WAITING_PART_BYTES + 2 * namesBytes(part) + WAITING_ARC_BYTES * arcCount(action.group ?? action)
  }
  if (fair) bytes += 2 * textBytes(fair.key) + sumOf(parts, (part) => FAIR_PART_BYTES + namesBytes(part))
  if (wait?.supersede !== undefined) bytes += SUPERSEDE_BYTES
  return bytes + WAITING_BYTES
}

export function requestSizing(sessionTable: SessionFinder): Sizing<Request> {
  return { kind: 'requests', bytesOf: (request) => requestBytes(sessionTable, request) }
}
