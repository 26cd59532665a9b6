import type { OperationOf, Target } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import type { Params } from '../../api/protocol.js'
import { prefixOf, QUOTA_KEYS, type QuotaView } from '../../api/quotas.js'
import { formOf, RECIPE_NAMES, recipeOf } from '../../api/recipes.js'
import { sessionOf } from '../../api/session-operations.js'
import { isEmpty } from '../../base/collections.js'
import type { Cleanup, Cleanups } from '../core/cleanups.js'
import type { Settings } from '../core/settings.js'
import type { WaitQueues } from './scheduler/wait-queues.js'
import type { Session } from './session.js'
import type { SessionTable } from './session-table.js'

/** The stored progress of applying a changed quota to the sessions that exist. */
interface Sweep {
  /** The name of the last session that has been updated. */
  after: string
}

const invalid = (message: string): PetrelError => new PetrelError('INVALID', message)

const givesParams = (quota: QuotaView | undefined): boolean =>
  QUOTA_KEYS.some((key) => key !== 'maxWaiters' && quota?.[key] !== undefined)

/**
 * Sets and unsets quotas, and keeps the params of recipes' sessions in step with them. A session stores the params that
 * it has taken from quotas, so its marking fits its row even while a change is spread over several entries.
 */
export class Quotas {
  private readonly sweep: Cleanup<Sweep>

  constructor(
    cleanups: Cleanups,
    private readonly sessionTable: SessionTable,
    private readonly waitQueues: WaitQueues,
    private readonly settings: Settings,
  ) {
    this.sweep = cleanups.define('quota', (pattern, sweep) => this.steps(pattern, sweep))
  }

  set({ pattern, quota }: OperationOf<'set-quota'>): void {
    const { quotaTable } = this.sessionTable
    const keys = QUOTA_KEYS.filter((key) => quota[key] !== undefined)
    if (keys.length === 0) throw invalid(`a quota needs at least one of ${QUOTA_KEYS.join(', ')}`)
    for (const key of keys) {
      const recipe = RECIPE_NAMES.find((one) => formOf(one).params?.some((param) => param === key))
      if (recipe === undefined || recipe === recipeOf(pattern)) continue
      throw invalid(`${key} is a param of a ${recipe}, so the pattern must begin with "${recipe}/"`)
    }
    const previous = quotaTable.get(pattern)
    const row: QuotaView = { pattern, ...Object.fromEntries(keys.map((key) => [key, quota[key]])) }
    quotaTable.set(row)
    if (givesParams(previous) || givesParams(row)) this.sweep.start(pattern, { after: '' })
  }

  unset({ pattern }: OperationOf<'unset-quota'>): void {
    const { quotaTable } = this.sessionTable
    const row = quotaTable.get(pattern)
    if (!row) throw new PetrelError('NOT_FOUND', `there is no quota with the pattern ${quote(pattern)}`)
    quotaTable.delete(row)
    if (givesParams(row)) this.sweep.start(pattern, { after: '' })
  }

  /**
   * Refuses a request that leaves out a param which no operator has given. It also updates the request's sessions, so
   * that a new request is never judged by a quota that has been replaced.
   */
  prepare(targets: Target[]): void {
    if (this.settings.version < 2) return
    for (const target of targets) {
      if (!('recipe' in target) || !formOf(target.recipe).params) continue
      const session = this.sessionTable.get(sessionOf(target))
      this.checkParamsAreGiven(target, session)
      if (session) this.update(session, target.params)
    }
  }

  private checkParamsAreGiven(target: Extract<Target, { recipe: string }>, session: Session | undefined): void {
    for (const param of formOf(target.recipe).params ?? []) {
      if (target.params?.[param] !== undefined || session?.row.overrides[param] !== undefined) continue
      const name = sessionOf(target)
      if (this.sessionTable.quotaTable.settingFor(name, param) !== undefined) continue
      const advice = 'give the number in the request, or run "petrel quota set"'
      throw invalid(`${quote(name)} needs ${param}, and no quota gives it; ${advice}`)
    }
  }

  private *steps(pattern: string, sweep: Sweep): Generator<undefined, undefined> {
    const prefix = prefixOf(pattern)
    const matches = ({ name }: Session): boolean => (prefix === pattern ? name === pattern : name.startsWith(prefix))
    const next = (): Session | undefined =>
      this.sessionTable.sorted.from(({ name }) => name < prefix || name <= sweep.after).next().value
    for (let session; (session = next()) && matches(session); yield) {
      sweep.after = session.name
      this.update(session)
    }
  }

  /**
   * Gives a session the params of the present quotas. If a param has lost its quota and no request has stated a value
   * for it, the session keeps the last value for the sake of its waiters, until a request states another.
   */
  private update(session: Session, stated: Params = {}): void {
    const { row } = session
    const { source } = row
    if (!('recipe' in source)) return
    const { recipe } = source
    const given = this.sessionTable.quotaTable.paramsFor(session.name, recipe)
    if (!given && !source.quota) return
    const [params, quota] = [{ ...source.params }, { ...given }]
    for (const [param, last] of Object.entries(source.quota ?? {})) {
      if (param in quota || param in params) continue
      if (stated[param] === undefined) quota[param] = last
      else params[param] = stated[param]
    }
    const updated = isEmpty(quota) ? { recipe, params } : { recipe, params, quota }
    if (JSON.stringify(updated) === JSON.stringify(source)) return
    // Compiling refuses a stated value that is not valid, so it comes before the first change.
    const protocol = this.sessionTable.protocols.compile(updated, row.overrides)
    row.source = updated
    this.sessionTable.replaceProtocol(session, protocol)
    this.waitQueues.disbandResized(session)
  }
}
