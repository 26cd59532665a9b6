import { present } from '../base/assert.js'
import { OK, type Operation, type Reply } from '../wire/commands.js'
import { PetrelError, toFailure } from '../wire/errors.js'
import { isMailOperation } from '../wire/mail-operations.js'
import { expand, type LongOperation } from '../wire/shorthand.js'
import { isWorkflowOperation } from '../wire/workflow-operations.js'
import type { Lease } from './leases.js'
import type { Mail } from './mail.js'
import { checkMemory } from './memory/admission.js'
import type { MemoryBudget } from './memory/budget.js'
import { checkScope, checkSizes } from './permission.js'
import type { Directory } from './sessions/directory.js'
import type { Enrolment } from './sessions/enrolment.js'
import type { Operator } from './sessions/operator.js'
import type { Requests } from './sessions/requests.js'
import type { Scheduler } from './sessions/scheduler.js'
import type { Settings } from './settings.js'
import type { Token, Tokens } from './tokens.js'
import type { WorkLimit } from './work.js'
import type { Workflows } from './workflows/workflows.js'

interface Parts {
  settings: Settings
  memory: MemoryBudget
  work: WorkLimit
  tokens: Tokens
  directory: Directory
  scheduler: Scheduler
  requests: Requests
  enrolment: Enrolment
  operator: Operator
  mail: Mail
  workflows: Workflows
}

const STARTS_A_CLEANUP = new Set<Operation['type']>(['leave', 'retract', 'close-session', 'delete-group'])

/** Hands each operation to the part of the machine that carries it out. */
export class Operations {
  constructor(private readonly parts: Parts) {}

  /**
   * Every operation checks all that could refuse it before it changes anything. Those that hold nothing need no lease.
   */
  answer(lease: Lease | undefined, token: Token | undefined, given: Operation, seq: number, now: number): Reply {
    this.parts.memory.update()
    if (STARTS_A_CLEANUP.has(given.type)) this.parts.work.beginCleanup()
    else this.parts.work.beginOperation()
    try {
      const operation = given.type === 'fire' || given.type === 'lock' ? expand(given) : given
      // An earlier operation of the same batch may have revoked the token.
      if (token && this.parts.settings.version >= 2 && this.parts.tokens.get(token.id) !== token) {
        throw new PetrelError('FORBIDDEN', 'the token has been revoked')
      }
      if (token) checkScope(token, operation)
      checkSizes(this.parts.settings.limits, operation)
      checkMemory(this.parts, operation)
      return this.operate(lease, token, operation, seq, now) ?? OK
    } catch (error) {
      return { status: 'failed', error: toFailure(error) }
    } finally {
      this.settle(now)
    }
  }

  /** Messages first, since an eviction can free tokens. Grants let tasks start, and tasks ask for grants or end them. */
  settle(now: number): void {
    this.parts.mail.engine.admissions.settle(now)
    do this.parts.scheduler.settle(now)
    while (this.parts.workflows.dispatch.settle())
  }

  private operate(
    lease: Lease | undefined,
    token: Token | undefined,
    operation: LongOperation,
    seq: number,
    now: number,
  ): Reply | void {
    const { settings, tokens, directory, requests, enrolment, operator, mail, workflows } = this.parts
    switch (operation.type) {
      case 'request':
        return requests.ask(needed(lease), seq, operation, now, token?.name)
      case 'end':
        return requests.end(needed(lease).id, operation.request, operation.as)
      case 'cancel':
        return requests.cancel(needed(lease).id, operation.request)
      case 'enroll':
        return mail.channels.welcome(enrolment.enroll(needed(lease), seq, operation), now)
      case 'retract':
        return enrolment.retract(needed(lease), operation)
      case 'leave':
        return enrolment.leave(needed(lease), operation)
      case 'resolve':
        return operator.resolve(operation)
      case 'set':
        return operator.set(operation)
      case 'close-session':
        return operator.close(operation)
      case 'create':
        return directory.create(operation.session, operation.definition)
      case 'create-token':
        return tokens.create(operation)
      case 'revoke-token':
        return tokens.revoke(operation.nameOrId, token !== undefined)
      case 'set-limits':
        return settings.setLimits(operation.limits)
      case 'upgrade':
        if (operation.version > settings.version) this.parts.scheduler.reviewAll()
        settings.upgrade(operation.version)
        return workflows.dispatch.onUpgrade()
      case 'skip':
        return
      default:
        if (isWorkflowOperation(operation)) return workflows.operate(() => needed(lease).id, token, operation, seq)
        return isMailOperation(operation) ? mail.operate(lease, operation, seq, now) : unreadable(operation)
    }
  }
}

export const needed = (lease: Lease | undefined): Lease => present(lease, "the operation's lease")

/** Skipping what a newer version wrote would leave this replica different from the others. */
export function unreadable(command: never): never {
  throw new Error(
    `the log holds a command of type "${(command as { type: string }).type}" that this version cannot run`,
  )
}
