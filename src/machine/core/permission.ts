// What may refuse an operation before it is looked at: its token's scope, and the limits on what it says.
import type { CallOperation } from '../../api/calls.js'
import { type Failure, PetrelError, quote, toFailure } from '../../api/errors.js'
import { LIMITS, type Limits } from '../../api/limits.js'
import { rulesOf } from '../../api/operations.js'
import type { Protocol } from '../../api/protocol.js'
import type { LongOperation } from '../../api/shorthand.js'
import type { MemoryBudget } from '../memory/budget.js'
import { LEASE_BYTES } from '../memory/lease-sizes.js'
import type { AuthToken, AuthTokens } from './auth-tokens.js'
import type { Leases } from './leases.js'
import type { Settings } from './settings.js'

/** Above the default TTL, which the command line uses. */
const SHORT_TTL_MS = 30_000
/** Leases and their replies take this many times the memory budget only if short leases have been opened past it. */
const FLOOD_FACTOR = 1.5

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
  const refusal = rulesOf(operation).scope(scope, operation)
  if (refusal !== undefined) throw new PetrelError('FORBIDDEN', `the token ${quote(name)} ${refusal}`)
}

/** The schemas enforce each of these at its highest, so there is work here only where an operator has lowered one. */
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
