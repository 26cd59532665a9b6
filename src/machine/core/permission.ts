// The checks that may refuse a lease or an operation before any handler runs: the token's scope, and the limits.
import type { CallOperation } from '../../api/calls.js'
import { type Failure, PetrelError, quote, toFailure } from '../../api/errors.js'
import { LIMITS, type Limits } from '../../api/limits.js'
import { definitionOf, rulesOf } from '../../api/operations.js'
import type { Protocol } from '../../api/protocol.js'
import { beforeRates } from '../../api/scope-rules.js'
import type { LongOperation } from '../../api/shorthand.js'
import type { MemoryBudget } from '../memory/budget.js'
import { LEASE_BYTES } from '../memory/lease-sizes.js'
import type { AuthToken, AuthTokens } from './auth-tokens.js'
import type { Leases } from './leases.js'
import type { Settings } from './settings.js'

/** The longest TTL that counts as short. This is above the default TTL, which the command line uses. */
const SHORT_TTL_MS = 30_000
/** Leases and their replies take this many times the memory budget only if short leases have been opened past it. */
const FLOOD_FACTOR = 1.5

/** Returns the reason why a lease cannot be opened now, if there is one. */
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
  const scope = tokenId === undefined ? undefined : tokens.get(tokenId)?.scope
  if (tokenId !== undefined && !scope) return { code: 'FORBIDDEN', message: 'the token has been revoked' }
  const isAdmin = scope?.kind === 'admin'
  const refusal = scope && !isAdmin ? definitionOf('open').scope(scope, { ttl }) : undefined
  if (refusal !== undefined) return { code: 'FORBIDDEN', message: `the token ${refusal}` }
  // An admin's token may open a lease beyond the limit, so that an operator can raise the limit.
  const most = settings.limits.leases
  if (leases.size >= most && !isAdmin) return { code: 'LIMIT', message: `the cluster has its ${most} leases in use` }
  if (memory.admitsConsumer('leases', LEASE_BYTES)) return undefined
  // Whoever is to free memory needs a lease first. A lease with a short TTL ends soon after its client, so it is
  // refused only during a flood of such leases.
  const isFlooded = memory.usedBy('leases') >= FLOOD_FACTOR * memory.budget
  if (ttl <= SHORT_TTL_MS && (isAdmin || !isFlooded)) return undefined
  return toFailure(memory.limitError())
}

/** Throws FORBIDDEN unless the token is an admin's, or the operation's definition allows it. */
export function checkScope({ name, scope }: AuthToken, operation: LongOperation, version: number): void {
  if (scope.kind === 'admin') return
  const refusal = rulesOf(operation).scope(version < 2 ? beforeRates(scope) : scope, operation)
  if (refusal !== undefined) throw new PetrelError('FORBIDDEN', `the token ${quote(name)} ${refusal}`)
}

/**
 * The schemas enforce the highest value of each size limit, so this only checks limits that an operator has lowered.
 */
export function checkSizes(
  { nameLength, protocolBytes, protocolItems }: Limits,
  operation: LongOperation | CallOperation,
): void {
  if (
    nameLength < LIMITS.nameLength &&
    rulesOf(operation)
      .newNames?.(operation)
      .some((name = '') => name.length > nameLength)
  ) {
    throw new PetrelError('LIMIT', `a name has at most ${nameLength} characters`)
  }
  if (operation.type !== 'create' && operation.type !== 'update-session') return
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
