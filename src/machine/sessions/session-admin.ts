import type { OperationOf } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import type { ParamChanges } from '../../api/protocol.js'
import { recipeOf } from '../../api/recipes.js'
import { sortedObject } from '../../base/collections.js'
import { toPeriodMs } from '../../base/duration.js'
import { checkGroupSizes } from '../../spec/definition.js'
import { unknownNameCheaply } from '../../spec/spelling.js'
import type { Settings } from '../core/settings.js'
import type { Grants } from './grants.js'
import { isRate } from './rate-terms.js'
import { forgive } from './rates.js'
import type { SessionRow } from './rows.js'
import type { WaitQueues } from './scheduler/wait-queues.js'
import type { Session } from './session.js'
import type { SessionCloser } from './session-closer.js'
import type { SessionTable } from './session-table.js'

/** Applies what an operator does to a session: resolving a grant, setting params, and closing the session. */
export class SessionAdmin {
  constructor(
    private readonly sessionTable: SessionTable,
    private readonly waitQueues: WaitQueues,
    private readonly grants: Grants,
    private readonly sessionCloser: SessionCloser,
    private readonly settings: Settings,
  ) {}

  /**
   * The operator's choice applies to the named session alone. A running grant is revoked whole, since its holder has
   * to stop, and its other parts end as their `onAbort` says. Cluster version 1 applies the choice to those parts too.
   */
  resolve({ session: name, fence, as }: OperationOf<'resolve'>): void {
    const session = this.sessionTable.find(name)
    const [grant] = session.holders().flatMap(([, grants]) => grants.get(fence) ?? [])
    if (!grant) throw new PetrelError('NOT_FOUND', `the session ${quote(name)} has no grant with fence ${fence}`)
    const cause = 'an operator released it'
    if (grant.state === 'parked') this.grants.end(grant, as, name)
    else if (this.settings.version >= 2) this.grants.revokeWithChoice(grant, { session: name, as }, cause)
    else this.grants.revoke(grant, as, cause)
  }

  /**
   * Overrides a session's params. A recipe's session is created if needed, so that a limit can be set before its first
   * use.
   */
  set({ session: name, params }: OperationOf<'set'>): void {
    const recipe = this.sessionTable.get(name) ? undefined : recipeOf(name)
    const isKnown = recipe !== undefined && (recipe !== 'rate' || this.settings.version >= 2)
    this.override(isKnown ? this.sessionTable.addRecipe(name, recipe, {}) : this.sessionTable.findOpen(name), params)
  }

  /**
   * Begins to close a session, which exists until its revoked grants have ended. A recipe's session loses its
   * overrides, and stays open to new requests. A rate loses its pause and its long debts as well.
   */
  close({ session: name }: OperationOf<'close-session'>, now: number): void {
    const session = this.sessionTable.find(name)
    const { row } = session
    if ('recipe' in row.source) {
      this.override(session, Object.fromEntries(Object.keys(row.overrides).map((param) => [param, null])))
    } else row.closing = true
    if (isRate(session)) forgive(session, now)
    this.sessionTable.markChanged(session)
    this.sessionCloser.begin(session)
  }

  /** Applies new params. No grant is revoked, and spent tokens come back when they were due. */
  private override(session: Session, changes: ParamChanges): void {
    const { row, protocol: before } = session
    const declared = Object.keys(before.definition.params ?? {})
    const given = new Map(Object.entries(row.overrides))
    for (const [param, value] of Object.entries(changes)) {
      if (!declared.includes(param)) throw new PetrelError('INVALID', unknownNameCheaply('param', param, declared))
      if (value === null) given.delete(param)
      // A rate keeps its period in milliseconds, and an operator may write it as any other duration.
      else given.set(param, param === 'per' && isRate(session) ? (toPeriodMs(value) ?? value) : value)
    }
    const source = this.settings.version >= 2 ? keepingUnstated(row, given) : row.source
    const after = this.sessionTable.protocols.compile(source, Object.fromEntries(given))
    if (this.settings.version >= 2 && 'digest' in row.source) checkGroupSizes(after)
    const params = Object.entries(after.definition.params ?? {}).filter(([param]) => given.has(param))
    row.overrides = sortedObject(params)
    row.source = source
    this.sessionTable.replaceProtocol(session, after)
    this.waitQueues.disbandResized(session)
  }
}

/**
 * Returns the source of a session that keeps only some of its overrides. If requests have relied on an override and
 * stated no value of their own, the value stays for their sake, as that of a removed quota does.
 */
function keepingUnstated({ source, overrides }: SessionRow, kept: Map<string, unknown>): SessionRow['source'] {
  if (!('recipe' in source)) return source
  const unstated = Object.entries(overrides).filter(([param]) => !kept.has(param) && !(param in source.params))
  return unstated.length === 0 ? source : { ...source, quota: { ...Object.fromEntries(unstated), ...source.quota } }
}
