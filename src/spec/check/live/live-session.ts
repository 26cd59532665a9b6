// The copy of a running session that the check of a change works on, and what a change makes of that copy.
import type { OperationOf } from '../../../api/commands.js'
import type { Params, Protocol } from '../../../api/protocol.js'
import { type Marking, tokensIn } from '../../../petri/net.js'
import { carryMarking, type NamedArc, type NamedEndRules, nameEndRules, runningPlaceOf } from '../../carry-over.js'
import type { CompiledProtocol } from '../../compile.js'
import { compileDefinition, compileWithParams } from '../../definition.js'

export type SessionChange = OperationOf<'create' | 'set' | 'update-session'>

/** Grants that started under rules which an edit has replaced. They end by those rules. */
export interface EarlierGrants {
  rules: NamedEndRules
  count: number
}

/** A session at one moment, as plain data that can be sent to another thread. */
export interface LiveSession {
  /** The protocol as it was stored, without the overrides. */
  protocol: Protocol
  overrides: Params
  /** The counts of the declared places, the running actions and the roles. Any further entries are ignored. */
  marking: Marking
  /** The tokens that are on their way back, by the names of their places. */
  returning: NamedArc[]
  earlier: EarlierGrants[]
}

export interface CompiledSession extends LiveSession {
  compiled: CompiledProtocol
}

export const compileSession = (session: LiveSession): CompiledSession => ({
  ...session,
  compiled: compileWithParams(session.protocol, session.overrides),
})

export function newSession(definition: string): CompiledSession {
  const compiled = compileDefinition(definition)
  const marking = compiled.net.initial
  return { protocol: compiled.definition, overrides: {}, marking, returning: [], earlier: [], compiled }
}

/** Returns the session as it would be after the change. Throws a PetrelError if the params do not fit the protocol. */
export function applyChange(before: CompiledSession, change: SessionChange): CompiledSession {
  if (change.type === 'create') return before
  if (change.type === 'set') {
    const given = Object.entries({ ...before.overrides, ...change.params })
    const overrides = Object.fromEntries(given.flatMap(([name, value]) => (value === null ? [] : [[name, value]])))
    return withRules(before, before.protocol, overrides)
  }
  const { definition: protocol } = compileDefinition(change.definition)
  const kept = Object.entries(before.overrides).filter(([name]) => Object.hasOwn(protocol.params ?? {}, name))
  const after = withRules(before, protocol, Object.fromEntries(kept))
  return { ...after, earlier: earlierGrantsOf(before, after) }
}

/** Returns the session under other rules, whose places, actions and roles are matched by name. */
export function withRules(before: CompiledSession, protocol: Protocol, overrides: Params): CompiledSession {
  const compiled = compileWithParams(protocol, overrides)
  const counted = before.marking.slice(0, before.compiled.net.places.length - before.compiled.returns.size)
  const marking = carryMarking(before.compiled, counted, compiled)
  const returning = before.returning.filter(([place]) => compiled.declaredPlaces.has(place))
  return { protocol, overrides, marking, returning, earlier: before.earlier, compiled }
}

/** Returns the grants that would end differently under the new rules than under the rules by which they started. */
function earlierGrantsOf(before: CompiledSession, after: CompiledSession): EarlierGrants[] {
  const current = [...before.compiled.actions.keys()].flatMap((action): EarlierGrants[] => {
    const count = tokensIn(before.marking, runningPlaceOf(before.compiled, action)) - countEarlier(before, action)
    return count > 0 ? [{ rules: nameEndRules(before.compiled, action), count }] : []
  })
  // An edit that removes the action of a running grant takes effect only if that grant has ended by then.
  return [...before.earlier, ...current].filter(
    ({ rules }) =>
      after.compiled.actions.has(rules.action) &&
      JSON.stringify(rules) !== JSON.stringify(nameEndRules(after.compiled, rules.action)),
  )
}

export function countEarlier({ earlier }: LiveSession, action: string): number {
  return earlier.reduce((sum, { rules, count }) => sum + (rules.action === action ? count : 0), 0)
}
