import { PetrelError, toFailure } from '../../api/errors.js'
import { type Operation, rulesOf } from '../../api/operations.js'
import { OK, type Reply } from '../../api/replies.js'
import { expand, type LongOperation } from '../../api/shorthand.js'
import { assertDefined } from '../../base/assert.js'
import type { Subject } from './activities.js'
import type { AuthToken } from './auth-tokens.js'
import type { Core } from './core.js'
import type { Lease } from './leases.js'
import type { Handlers, OperationContext } from './module.js'
import { checkScope, checkSizes } from './permission.js'

/** What running an operation needs from the feature modules. */
export interface OperationTarget {
  readonly handlers: Handlers
  checkMemory(operation: LongOperation): void
  subjectOf(operation: LongOperation): Subject
  settle(now: number): void
}

type AnyHandler = (operation: LongOperation, context: OperationContext) => Reply | void

/** Runs one operation: first the checks that all operations share, then its handler, and then whatever it has enabled. */
export class Operations {
  private readonly context: OperationContext = { lease: undefined, token: undefined, seq: 0, now: 0 }

  constructor(
    private readonly core: Core,
    private readonly modules: OperationTarget,
  ) {}

  execute(lease: Lease | undefined, token: AuthToken | undefined, given: Operation, seq: number, now: number): Reply {
    const { settings, memory, tokens, work, activities } = this.core
    const { modules, context } = this
    const { startsCleanup, needsLease } = rulesOf(given)
    memory.update()
    if (startsCleanup) work.beginCleanup()
    else work.beginOperation()
    try {
      const operation = given.type === 'fire' || given.type === 'lock' ? expand(given) : given
      // An earlier operation of the same batch may have revoked the token.
      if (token && settings.version >= 2 && tokens.get(token.id) !== token) {
        throw new PetrelError('FORBIDDEN', 'the token has been revoked')
      }
      if (token) checkScope(token, operation, settings.version)
      checkSizes(settings.limits, operation)
      modules.checkMemory(operation)
      context.lease = needsLease ? requireLease(lease) : lease
      context.token = token
      context.seq = seq
      context.now = now
      const act = needsLease ? undefined : activities.beginAct(operation, lease, token, modules)
      const reply = (modules.handlers[operation.type] as AnyHandler)(operation, context) ?? OK
      if (act && reply.status !== 'failed') activities.finishAct(act)
      return reply
    } catch (error) {
      return { status: 'failed', error: toFailure(error) }
    } finally {
      modules.settle(now)
    }
  }
}

export const requireLease = (lease: Lease | undefined): Lease => assertDefined(lease, "the operation's lease")
