import type { CallOperation } from '../api/calls.js'
import type { Operation, OperationOf } from '../api/commands.js'
import { PetrelError } from '../api/errors.js'
import { MAX_REASON_LENGTH } from '../api/lease-operations.js'
import type { QueryOf } from '../api/queries.js'
import { recipeOf } from '../api/recipes.js'
import type { SessionUpdate } from '../api/views/sessions.js'
import { messageOf } from '../base/assert.js'
import type { ChangeVerdict } from '../spec/check/live/check-change.js'
import type { LiveSession, SessionChange } from '../spec/check/live/live-session.js'
import type { Caller } from './authenticator.js'
import type { DefinitionCompiler } from './definitions.js'
import type { NodeReplica } from './state-machine.js'

type AnyOperation = Operation | CallOperation
type Checked<Given> = Given | OperationOf<'refuse'>

const isChange = (operation: AnyOperation): operation is SessionChange =>
  operation.type === 'set' || operation.type === 'update-session' || operation.type === 'create'

/** Checks each `set` and `update-session` from the session's present marking, before the operation is proposed. */
export class ChangeChecks {
  constructor(
    private readonly replica: NodeReplica,
    private readonly compiler: Pick<DefinitionCompiler, 'checkChange'>,
  ) {}

  /**
   * Yields the operations to propose, in order and in several parts, so that none waits for the check of a later one.
   * `refuse` stands in for each that has failed its check. The iteration throws UNAVAILABLE if this node cannot catch
   * up. The result is undefined if there is nothing to check.
   */
  check<Given extends AnyOperation>(
    { scope }: Caller,
    operations: Given[],
  ): AsyncIterable<Checked<Given>[]> | undefined {
    // The machine refuses these operations from any other token, which must not learn about the session either.
    if (scope.kind !== 'admin' || !operations.some((operation) => this.needsCheck(operation))) return undefined
    return this.checkInTurn(operations)
  }

  /** Tells what an update would do, with the warnings of its check, or throws its refusal. */
  async preview({ session, definition, force }: QueryOf<'session-update'>): Promise<SessionUpdate> {
    const update = this.replica.machine.sessionUpdates.preview(session, definition)
    const { refusal, warnings } = await this.verdictOn(this.copyOf(session), {
      type: 'update-session',
      session,
      definition,
      force,
    })
    if (refusal !== undefined) throw new PetrelError('INVALID', refusal)
    return { ...update, warnings }
  }

  private needsCheck(operation: AnyOperation): boolean {
    if (!isChange(operation) || operation.type === 'create' || operation.force) return false
    // A recipe is safe with any params. A user's session from cluster version 1 can have a name like a rate's.
    return recipeOf(operation.session) === undefined || this.userSession(operation.session) !== undefined
  }

  /**
   * Checks one change at a time, so that other clients get their turns. Each change is checked as if the earlier ones
   * in the list had been made.
   */
  private async *checkInTurn<Given extends AnyOperation>(operations: Given[]): AsyncIterable<Checked<Given>[]> {
    await this.catchUp()
    const checked: Checked<Given>[] = [...operations]
    // Cluster version 1 has neither `refuse` nor `force`.
    if (this.replica.machine.settings.version < 2) {
      yield checked
      return
    }
    const lastChecked = new Map<string, number>()
    operations.forEach((one, at) => isChange(one) && this.needsCheck(one) && lastChecked.set(one.session, at))
    const changed = new Map<string, LiveSession | undefined>()
    let yielded = 0
    for (const [at, change] of operations.entries()) {
      if (!isChange(change) || at > (lastChecked.get(change.session) ?? -1)) continue
      if (at > yielded) yield checked.slice(yielded, at)
      yielded = at
      const before = changed.get(change.session) ?? this.copyOf(change.session)
      const { refusal, session } = await this.verdictOn(before, change)
      changed.set(change.session, at === lastChecked.get(change.session) ? undefined : session)
      if (refusal !== undefined && this.needsCheck(change))
        checked[at] = { type: 'refuse', reason: refusal.slice(0, MAX_REASON_LENGTH) }
    }
    yield checked.slice(yielded)
  }

  private async verdictOn(session: LiveSession | undefined, change: SessionChange): Promise<ChangeVerdict> {
    try {
      return await this.compiler.checkChange(session, change)
    } catch (error) {
      const problem = `the change could not be checked: ${messageOf(error)}`
      if (change.type === 'create' || change.force) return { warnings: [problem], session }
      return { refusal: `${problem}. Make the change anyway with { force: true } or --force`, warnings: [], session }
    }
  }

  private userSession(name: string) {
    const session = this.replica.machine.sessionTable.get(name)
    return session && 'digest' in session.row.source && !session.row.closing ? session : undefined
  }

  /** The cost of a copy depends on the size of the protocol, and not on the number of grants or waiters. */
  private copyOf(name: string): LiveSession | undefined {
    const session = this.userSession(name)
    if (!session) return undefined
    const { row, protocol } = session
    const returning = [...protocol.returns.values()]
      .map((one): [string, number] => [protocol.net.places[one.place] ?? '', row.marking[one.returning] ?? 0])
      .filter(([, tokens]) => tokens > 0)
    const earlier = (row.earlierRules ?? []).map(({ lastFence, ...rules }) => ({
      rules,
      count: session.holdersOf(rules.action).reduce((sum, { earlier }) => sum + (earlier?.get(lastFence) ?? 0), 0),
    }))
    return {
      protocol: this.replica.machine.sessionTable.protocols.compile(row.source, {}).definition,
      overrides: row.overrides,
      marking: [...row.marking],
      returning,
      earlier,
    }
  }

  private catchUp(): Promise<void> {
    return new Promise((resolve, reject) =>
      this.replica.read((isCurrent) => {
        if (isCurrent) resolve()
        else reject(new PetrelError('UNAVAILABLE', 'no majority of the cluster confirmed the state of the session'))
      }),
    )
  }
}
