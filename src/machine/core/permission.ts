// What may refuse an operation before it is looked at: its token's scope, and the limits on what it says.
import { covers, coversRole } from '../../api/admin.js'
import type { CallOperation } from '../../api/calls.js'
import type { Target } from '../../api/commands.js'
import { type Failure, PetrelError, quote, toFailure } from '../../api/errors.js'
import { LIMITS, type Limits } from '../../api/limits.js'
import type { Protocol } from '../../api/protocol.js'
import type { LongOperation } from '../../api/shorthand.js'
import { isWorkflowOperation } from '../../api/workflow-operations.js'
import type { MemoryBudget } from '../memory/budget.js'
import { LEASE_BYTES } from '../memory/lease-sizes.js'
import type { AuthToken, AuthTokens } from './auth-tokens.js'
import type { Leases } from './leases.js'
import type { Settings } from './settings.js'

/** Above the default TTL, which the command line uses. */
const SHORT_TTL_MS = 30_000
/** Leases and their replies take this many times the memory budget only if short leases have been opened past it. */
const FLOOD_FACTOR = 1.5

export const sessionOf = (target: Target): string =>
  'recipe' in target ? `${target.recipe}/${target.name}` : target.session

export function checkOpenLease(
  {
    tokens,
    leases,
    settings,
    memory,
  }: { tokens: AuthTokens; leases: Leases; settings: Settings; memory: MemoryBudget },
  tokenId: string | undefined,
  ttl: number,
): Failure | undefined {
  const kind = tokenId === undefined ? 'admin' : tokens.get(tokenId)?.scope.kind
  if (!kind) return { code: 'FORBIDDEN', message: 'the token has been revoked' }
  if (kind === 'read' || kind === 'node') return { code: 'FORBIDDEN', message: 'the token may only read' }
  // An admin's token still gets in, to raise the limit.
  const isAdmin = kind === 'admin' && tokenId !== undefined
  const most = settings.limits.leases
  if (leases.size >= most && !isAdmin) return { code: 'LIMIT', message: `the cluster has its ${most} leases in use` }
  if (memory.admitsConsumer('leases', LEASE_BYTES)) return undefined
  // Whoever is to free memory needs a lease first. One with a short TTL goes soon after its client, so it is refused
  // only during a flood of such leases.
  const isFlooded = memory.usedBy('leases') >= FLOOD_FACTOR * memory.budget
  if (ttl <= SHORT_TTL_MS && (isAdmin || !isFlooded)) return undefined
  return toFailure(memory.limitError())
}

export function checkScope({ name, scope }: AuthToken, operation: LongOperation): void {
  if (scope.kind === 'admin') return
  const refuse = (what: string): never => {
    throw new PetrelError('FORBIDDEN', `the token ${quote(name)} ${what}`)
  }
  const check = (session: string): void => void (covers(scope, session) || refuse(`does not cover ${quote(session)}`))
  // Most of these name a run or an attempt, so only the scheduler knows their workflow.
  if (isWorkflowOperation(operation)) return scope.kind === 'client' ? undefined : refuse('may only read')
  switch (operation.type) {
    case 'create':
      return check(operation.session)
    case 'enroll': {
      check(operation.session)
      const { role } = operation
      const allowed = scope.kind === 'client' && (role === undefined || coversRole(scope, role))
      return allowed ? undefined : refuse(`does not cover the role ${quote(role ?? '')}`)
    }
    case 'request':
      if (operation.adopt !== undefined) refuse("is not an admin's, and adopting takes over another client's grant")
      return operation.targets.map(sessionOf).forEach(check)
    case 'create-group':
      if (operation.update) refuse("is not an admin's, and a group's old filters may be beyond it")
      // Its filters too, or a group could read the topics of others.
      return [operation.settings.name, ...operation.settings.topics].forEach(check)
    case 'join':
      return check(operation.group)
    case 'publish':
      return check(operation.topic)
    case 'commit':
      return operation.emit?.forEach(({ topic }) => check(topic))
    case 'part':
    case 'drop-upload':
    case 'withdraw':
    case 'ack':
    case 'send':
    case 'listen':
    case 'quit':
    case 'fail':
    case 'end':
    case 'cancel':
    case 'leave':
    case 'retract':
    case 'skip':
      return
    default:
      refuse("is not an admin's")
  }
}

/** The schemas enforce each of these at its highest, so there is work here only where an operator has lowered one. */
export function checkSizes(
  { nameLength, protocolBytes, protocolItems }: Limits,
  operation: LongOperation | CallOperation,
): void {
  if (nameLength < LIMITS.nameLength && newNamesIn(operation).some((name = '') => name.length > nameLength)) {
    throw new PetrelError('LIMIT', `a name has at most ${nameLength} characters`)
  }
  if (operation.type !== 'create') return
  const { definition } = operation
  if (protocolBytes < LIMITS.protocolBytes && Buffer.byteLength(definition) > protocolBytes) {
    throw new PetrelError('LIMIT', `the protocol is larger than ${protocolBytes} bytes as JSON`)
  }
  if (protocolItems === LIMITS.protocolItems) return
  const { places, actions, roles, params, channels, invariants } = JSON.parse(definition) as Protocol
  for (const [kind, rows] of Object.entries({ places, actions, roles, params, channels, invariants })) {
    if (Object.keys(rows ?? {}).length <= protocolItems) continue
    throw new PetrelError('LIMIT', `a protocol has at most ${protocolItems} ${kind}`)
  }
}

function newNamesIn(operation: LongOperation | CallOperation): (string | undefined)[] {
  if (operation.type === 'create') return [operation.session]
  if (operation.type === 'enroll' || operation.type === 'join') return [operation.name]
  if (operation.type === 'create-group') return [operation.settings.name]
  if (operation.type === 'start-run') return [operation.id]
  if (operation.type !== 'request') return []
  const recipes = operation.targets.map((target) => ('recipe' in target ? target.name : undefined))
  return [operation.label, operation.owner, ...recipes]
}
