import { OK, type Operation, type Reply } from '../../api/commands.js'
import { PetrelError, toFailure } from '../../api/errors.js'
import { isMessagingOperation } from '../../api/messaging-operations.js'
import { rulesOf } from '../../api/operations.js'
import { expand, type LongOperation } from '../../api/shorthand.js'
import { isWorkflowOperation } from '../../api/workflow-operations.js'
import { assertDefined } from '../../base/assert.js'
import { countLetterComparisons } from '../../spec/spelling.js'
import type { MemoryBudget } from '../memory/budget.js'
import { checkMemory } from '../memory/check-memory.js'
import type { Messaging } from '../messaging/messaging.js'
import type { Enrolment } from '../sessions/enrolment.js'
import type { Requests } from '../sessions/requests.js'
import type { Scheduler } from '../sessions/scheduler/scheduler.js'
import type { SessionAdmin } from '../sessions/session-admin.js'
import type { SessionTable } from '../sessions/session-table.js'
import type { Workflows } from '../workflows/workflows.js'
import type { AuthToken, AuthTokens } from './auth-tokens.js'
import type { Lease } from './leases.js'
import { checkScope, checkSizes } from './permission.js'
import type { Settings } from './settings.js'
import type { WorkLimit } from './work-limit.js'

interface Components {
  settings: Settings
  memory: MemoryBudget
  work: WorkLimit
  tokens: AuthTokens
  sessionTable: SessionTable
  scheduler: Scheduler
  requests: Requests
  enrolment: Enrolment
  sessionAdmin: SessionAdmin
  messaging: Messaging
  workflows: Workflows
}

/** Hands each operation to the part of the machine that carries it out. */
export class Operations {
  constructor(private readonly components: Components) {}

  /**
   * Every operation checks all that could refuse it before it changes anything. Those that hold nothing need no lease.
   */
  execute(lease: Lease | undefined, token: AuthToken | undefined, given: Operation, seq: number, now: number): Reply {
    this.components.memory.update()
    if (rulesOf(given).startsCleanup) this.components.work.beginCleanup()
    else this.components.work.beginOperation()
    const letterComparisons = countLetterComparisons()
    try {
      const operation = given.type === 'fire' || given.type === 'lock' ? expand(given) : given
      // An earlier operation of the same batch may have revoked the token.
      if (token && this.components.settings.version >= 2 && this.components.tokens.get(token.id) !== token) {
        throw new PetrelError('FORBIDDEN', 'the token has been revoked')
      }
      if (token) checkScope(token, operation)
      checkSizes(this.components.settings.limits, operation)
      checkMemory(this.components, operation)
      return this.operate(lease, token, operation, seq, now) ?? OK
    } catch (error) {
      return { status: 'failed', error: toFailure(error) }
    } finally {
      this.components.work.spendOnSpellingHints(countLetterComparisons() - letterComparisons)
      this.runToFixpoint(now)
    }
  }

  /** Messages first, since an eviction can free tokens. Grants let tasks start, and tasks ask for grants or end them. */
  runToFixpoint(now: number): void {
    this.components.messaging.broker.flowControl.runToFixpoint(now)
    do this.components.scheduler.runToFixpoint(now)
    while (this.components.workflows.dispatcher.runToFixpoint())
  }

  private operate(
    lease: Lease | undefined,
    token: AuthToken | undefined,
    operation: LongOperation,
    seq: number,
    now: number,
  ): Reply | void {
    const { settings, tokens, sessionTable, requests, enrolment, sessionAdmin, messaging, workflows } = this.components
    switch (operation.type) {
      case 'request':
        return requests.acquire(requireLease(lease), seq, operation, now, token?.name)
      case 'end':
        return requests.end(requireLease(lease).id, operation.request, operation.as)
      case 'cancel':
        return requests.cancel(requireLease(lease).id, operation.request)
      case 'enroll':
        return messaging.channels.onEnrol(enrolment.enroll(requireLease(lease), seq, operation), now)
      case 'retract':
        return enrolment.retract(requireLease(lease), operation)
      case 'leave':
        return enrolment.leave(requireLease(lease), operation)
      case 'resolve':
        return sessionAdmin.resolve(operation)
      case 'set':
        return sessionAdmin.set(operation)
      case 'close-session':
        return sessionAdmin.close(operation)
      case 'create':
        return sessionTable.create(operation.session, operation.definition)
      case 'create-token':
        return tokens.create(operation)
      case 'revoke-token':
        return tokens.revoke(operation.nameOrId, token !== undefined)
      case 'set-limits':
        return settings.setLimits(operation.limits)
      case 'upgrade':
        if (operation.version > settings.version) this.components.scheduler.reviewAll()
        settings.upgrade(operation.version)
        return workflows.dispatcher.onUpgrade()
      case 'skip':
        return
      default:
        if (isWorkflowOperation(operation))
          return workflows.operate(() => requireLease(lease).id, token, operation, seq)
        return isMessagingOperation(operation)
          ? messaging.operate(lease, operation, seq, now)
          : throwUnknownCommand(operation)
    }
  }
}

export const requireLease = (lease: Lease | undefined): Lease => assertDefined(lease, "the operation's lease")

/** Skipping what a newer version wrote would leave this replica different from the others. */
export function throwUnknownCommand(command: never): never {
  throw new Error(
    `the log holds a command of type "${(command as { type: string }).type}" that this version cannot run`,
  )
}
