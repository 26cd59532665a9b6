// Works out what replacing a session's protocol would do, and refuses an update that would strand a grant or a
// participant. Nothing here changes the state, so a dry run and the update itself share this code.
import { PetrelError, quote } from '../../../api/errors.js'
import { LIMITS } from '../../../api/limits.js'
import type { Params } from '../../../api/protocol.js'
import { isEmpty, sortedObject } from '../../../base/collections.js'
import { type Marking, tokensIn } from '../../../petri/net.js'
import type { Action } from '../../../spec/action.js'
import { carryMarking, delayedPlacesIn, nameEndRules, withReturningPlaces } from '../../../spec/carry-over.js'
import type { CompiledProtocol } from '../../../spec/compile.js'
import { checkGroupSizes, compileWithParams } from '../../../spec/definition.js'
import type { EarlierRules, Slice } from '../rows.js'
import type { Session } from '../session.js'

/** The parts of a session that an update replaces. `SessionRow` explains those that are stored. */
export interface UpdatePlan {
  protocol: CompiledProtocol
  overrides: Params
  marking: Marking
  returns: Record<number, Slice[]>
  extraReturns: string[]
  earlierRules: EarlierRules[]
}

export function refuseUpdate({ name }: Session, reason: string): never {
  throw new PetrelError('INVALID', `the protocol of ${quote(name)} cannot be changed: ${reason}`)
}

/** `lastFence` is the latest fence that has been issued, so every grant that is running has this fence or a lower one. */
export function planUpdate(session: Session, declared: CompiledProtocol, lastFence: number): UpdatePlan {
  const { protocol: before, row } = session
  const { overrides, after } = keepOverrides(session, declared)
  checkParticipants(session, after)
  const earlierRules = earlierRulesUnder(session, after, lastFence)
  const slices = new Map<string, Slice[]>()
  for (const [name, place] of before.declaredPlaces) {
    const due = row.returns?.[place]
    if (due?.length && after.declaredPlaces.has(name)) slices.set(name, due)
  }
  const delayed = new Set([...slices.keys(), ...earlierRules.flatMap(delayedPlacesIn)])
  const extraReturns = [...after.declaredPlaces].flatMap(([name, place]) =>
    delayed.has(name) && !after.returns.has(place) ? name : [],
  )
  const protocol = withReturningPlaces(after, extraReturns)
  const returns = Object.fromEntries(
    [...protocol.returns.keys()].map((place) => [place, slices.get(protocol.net.places[place] ?? '') ?? []]),
  )
  const marking = carryMarking(before, row.marking, protocol)
  return { protocol, overrides, marking, returns, extraReturns, earlierRules }
}

/** Applies the params that an operator has set to the new protocol. Those that it no longer declares are dropped. */
function keepOverrides(session: Session, declared: CompiledProtocol): { overrides: Params; after: CompiledProtocol } {
  const { definition } = declared
  const kept = sortedObject(
    Object.entries(session.row.overrides).filter(([param]) => Object.hasOwn(definition.params ?? {}, param)),
  )
  if (isEmpty(kept)) return { overrides: kept, after: declared }
  try {
    const after = compileWithParams(definition, kept)
    checkGroupSizes(after)
    const params = Object.entries(after.definition.params ?? {}).filter(([param]) => Object.hasOwn(kept, param))
    return { overrides: sortedObject(params), after }
  } catch (error) {
    if (!(error instanceof PetrelError)) throw error
    const remedy = 'reset it first with "petrel session set --reset"'
    return refuseUpdate(session, `a param that was set does not fit the new protocol (${error.message}); ${remedy}`)
  }
}

function checkParticipants(session: Session, after: CompiledProtocol): void {
  const { protocol: before, participants, row } = session
  for (const { name, place } of before.roles.values()) {
    if (tokensIn(row.marking, place) > 0 && !after.roles.has(name))
      refuseUpdate(session, `the new protocol has no role ${quote(name)}, and participants are enrolled in that role`)
  }
  if (participants.size > 0 && before.roles.size === 0 && after.roles.size > 0)
    refuseUpdate(session, 'the new protocol has roles, and participants are enrolled without one')
}

/** Returns the rules of all the grants that will not end by the rules of the new protocol, oldest first. */
function earlierRulesUnder(session: Session, after: CompiledProtocol, lastFence: number): EarlierRules[] {
  const all = [...(session.row.earlierRules ?? [])]
  // The actions are taken in the protocol's order, since the order of the holders' index differs between replicas.
  for (const name of session.protocol.actions.keys()) {
    const holders = session.holdersOf(name)
    if (holders.length === 0) continue
    const action = after.actions.get(name)
    if (!action) refuseUpdate(session, `the new protocol has no action ${quote(name)}, which is running or parked`)
    const obstacle = holders.some(({ owned }) => owned > 0) && obstacleToOwners(action)
    if (obstacle)
      refuseUpdate(session, `an owner holds ${quote(name)}, and could not take its grant back once it ${obstacle}`)
    const rules = nameEndRules(session.protocol, name)
    const hasChanged = JSON.stringify(rules) !== JSON.stringify(nameEndRules(after, name))
    if (hasChanged && holders.some(({ currentCount }) => currentCount > 0)) all.push({ ...rules, lastFence })
  }
  for (const { action, take, hold, give } of all) {
    const [missing] = [...take, ...hold, ...give].find(([place]) => !after.declaredPlaces.has(place)) ?? []
    if (missing === undefined) continue
    const use = `a running or parked grant of ${quote(action)} will put tokens there when it ends`
    refuseUpdate(session, `the new protocol has no place ${quote(missing)}, and ${use}`)
  }
  if (JSON.stringify(all).length > 2 * LIMITS.protocolBytes) {
    const problem = `${quote(session.name)} has too many grants that run under different earlier protocols`
    throw new PetrelError('LIMIT', `${problem}; try again when some of them have ended`)
  }
  // Spent tokens go with their place, so a grant that is given back unused has nothing to return there.
  return all.map((rules) => ({ ...rules, spend: rules.spend.filter(([place]) => after.declaredPlaces.has(place)) }))
}

/** Says why a request with an owner may not ask for the action, if that is so. */
export function obstacleToOwners({ instant, group, spend }: Action): string | undefined {
  if (instant) return 'is instant'
  if (group) return 'starts together with others'
  return spend && 'spends tokens'
}
