import type { Target } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import type { Action } from '../../spec/action.js'
import { sessionOf } from '../../api/session-operations.js'
import { unknownNameCheaply } from '../../spec/spelling.js'
import { prepareRate } from './rate-targets.js'
import { isRate } from './rate-terms.js'
import type { RequestPart } from './rows.js'
import type { Session } from './session.js'
import type { SessionTable } from './session-table.js'

// Checks the targets of a request, which are the actions that it names, before the request is accepted.

/** A target that has been looked up, and that the client is allowed to ask for. */
export interface Authorized {
  part: RequestPart
  session: Session
  action: Action
}

const invalid = (message: string): PetrelError => new PetrelError('INVALID', message)

/**
 * Looks up the targets, and throws unless the lease may ask for them all at once. A recipe's session is created on
 * first use.
 */
export function authorize(sessionTable: SessionTable, lease: number, targets: Target[]): Authorized[] {
  const all = targets.map((target) =>
    'recipe' in target
      ? ofRecipe(sessionTable, target)
      : ofSession(sessionTable.findOpen(target.session), lease, target),
  )
  if (all.length > 1) checkCombination(all)
  // The work limit may have left tokens that are due, and a `try` must not fail for want of them.
  for (const { session } of all)
    if (session.row.returns) sessionTable.returnTimers.collect(session, sessionTable.entryTime)
  return all
}

/**
 * Records the params that a client states for a recipe whose params come from an override or a quota. When the
 * operator removes that, the session goes back to the params that were stated last.
 */
export function noteParams(sessionTable: SessionTable, targets: Target[]): void {
  for (const target of targets) {
    if (!('recipe' in target) || !target.params) continue
    const session = sessionTable.find(sessionOf(target))
    const { source, overrides } = session.row
    if (Object.keys(overrides).length === 0 && !('quota' in source)) continue
    session.row.source = { ...source, recipe: target.recipe, params: target.params }
    sessionTable.markChanged(session)
  }
}

function actionOf({ protocol: { actions } }: Session, name: string): Action {
  const action = actions.get(name)
  if (!action) throw new PetrelError('NOT_FOUND', unknownNameCheaply('action', name, actions.keys()))
  return action
}

function ofRecipe(sessionTable: SessionTable, target: Extract<Target, { recipe: string }>): Authorized {
  const { recipe, params = {}, count = 1 } = target
  const wanted = sessionOf(target)
  const session = sessionTable.get(wanted) ?? sessionTable.addRecipe(wanted, recipe, params)
  if (recipe === 'rate') prepareRate(sessionTable, session, target)
  const { name, overrides, source } = session.row
  const quota = 'recipe' in source ? source.quota : undefined
  const actual = session.protocol.definition.params ?? {}
  // The stated params must be valid even where an operator has overridden them, because a reset goes back to them.
  const stated = sessionTable.protocols.compile({ recipe, params }, {}).definition.params ?? {}
  for (const param of Object.keys(params)) {
    if (Object.hasOwn(overrides, param) || quota?.[param] !== undefined || actual[param] === stated[param]) continue
    const advice = recipe === 'rate' ? '; to change a rate that is in use, run "petrel session set"' : ''
    throw invalid(
      `${quote(name)} is in use with ${param} ${actual[param]}, and this client says ${stated[param]}${advice}`,
    )
  }
  if (count > 1 && recipe !== 'semaphore' && recipe !== 'rate') throw invalid('only a semaphore takes a count')
  // A count above the permits may wait if an operator has set the permits, because the operator may raise them again.
  if (count > Number(actual.permits) && !Object.hasOwn(overrides, 'permits')) {
    throw invalid(`${quote(name)} has ${actual.permits} permits, so it can never grant ${count}`)
  }
  const action = actionOf(session, target.action)
  return { part: { session: name, action: action.name, participant: null, count }, session, action }
}

function ofSession(session: Session, lease: number, target: Extract<Target, { session: string }>): Authorized {
  if (isRate(session)) throw invalid(`${quote(session.name)} belongs to a rate, so ask for the rate itself`)
  const action = actionOf(session, target.action)
  const participant = target.participant?.name ?? null
  const authorized = { part: { session: session.name, action: action.name, participant, count: 1 }, session, action }
  if (target.participant === undefined) {
    if (session.protocol.roles.size === 0) return authorized
    throw new PetrelError('FORBIDDEN', `the session ${quote(session.name)} has roles, so enrol before you ask`)
  }
  const { name } = target.participant
  const role = session.enrolled(lease, target.participant)?.role
  if (role === undefined) {
    throw new PetrelError('FORBIDDEN', `this client has not enrolled ${quote(name)} in ${quote(session.name)}`)
  }
  if (action.roles && !action.roles.includes(role ?? '')) {
    const allowed = `${quote(action.name)} is for the role ${action.roles.map(quote).join(' or ')}`
    throw new PetrelError('FORBIDDEN', `${allowed}, and ${quote(name)} is enrolled as ${quote(role ?? '')}`)
  }
  return authorized
}

function checkCombination(all: Authorized[]): void {
  for (const { session, action } of all) {
    const alone = `so it must be asked for alone`
    if (action.group) throw invalid(`${quote(action.name)} starts together with other requests, ${alone}`)
    if (action.roundRobin) throw invalid(`${quote(action.name)} is served in turns, ${alone}`)
    // A grant that comes too late for its client is rolled back, but the instant actions in it could not be undone.
    if (action.instant !== all[0]?.action.instant) throw invalid('a request cannot mix instant actions with others')
    if (!('recipe' in session.row.source) || all.filter((other) => other.session === session).length === 1) continue
    throw invalid(`the request names ${quote(session.name)} twice`)
  }
}
