// The cluster version decides which replicated behaviour is in force. Nodes of two releases can run side by side because
// the newer program behaves as the older one did until `petrel upgrade` raises that version through the log.
import type { CallOperation } from './calls.js'
import type { Operation } from './commands.js'
import { PetrelError, quote } from './errors.js'
import type { Limits } from './limits.js'

/** The newest version that this program runs. Whatever an older one would overlook or apply differently needs a new one. */
export const CLUSTER_VERSION = 2

/** The operations that version 1 does not have, each with the version that introduced it. */
const FIRST_VERSION_OF_OPERATION: Partial<Record<(Operation | CallOperation)['type'], number>> = {
  'remove-run': 2,
  'remove-runs': 2,
}

/** The limits that version 1 does not have, each with the version that introduced it. */
const FIRST_VERSION_OF_LIMIT: Partial<Record<keyof Limits, number>> = { memoryBytes: 2, workPerEntry: 2 }

/** The option of a message operation that version 1 does not have, if the operation uses one. */
function newMailOptionOf(operation: Operation | CallOperation): string | undefined {
  if (operation.type === 'publish' && operation.optional) return 'optional'
  if (operation.type === 'commit' && operation.emit?.some(({ optional }) => optional)) return 'optional'
  return operation.type === 'unpark' && operation.after !== undefined ? 'after' : undefined
}

/** What an operation uses that a cluster of this version does not have, if anything. */
export function missingFeatureOf(
  operation: Operation | CallOperation,
  clusterVersion: number,
): { feature: string; version: number } | undefined {
  const version = FIRST_VERSION_OF_OPERATION[operation.type] ?? 1
  if (version > clusterVersion) return { feature: `the operation ${quote(operation.type)}`, version }
  if (operation.type === 'resolve-incident' && operation.as === 'skip' && clusterVersion < 2)
    return { feature: 'skipping a task', version: 2 }
  const option = clusterVersion < 2 ? newMailOptionOf(operation) : undefined
  if (option) return { feature: `the option ${quote(option)}`, version: 2 }
  if (operation.type !== 'set-limits') return undefined
  return Object.entries(FIRST_VERSION_OF_LIMIT)
    .filter(([limit, since]) => since > clusterVersion && limit in operation.limits)
    .map(([limit, since]) => ({ feature: `the limit ${quote(limit)}`, version: since }))[0]
}

/**
 * Refuses an operation that the cluster's version does not have. Call it before the operation is proposed: a member
 * that still runs the older program would stop at the entry, or apply it differently.
 */
export function checkVersion(operation: Operation | CallOperation, clusterVersion: number): void {
  const missing = missingFeatureOf(operation, clusterVersion)
  if (missing) throw new PetrelError('INVALID', describeMissingFeature(missing, clusterVersion))
}

export function describeMissingFeature(missing: { feature: string; version: number }, clusterVersion: number): string {
  return (
    `${missing.feature} needs cluster version ${missing.version}, and this cluster runs version ${clusterVersion}. ` +
    'Install the new release on every node, and then run "petrel upgrade"'
  )
}

/** The sentence with which `status` and the log announce an upgrade that has not been turned on. */
export function describeWaitingUpgrade(clusterVersion: number, available: number): string {
  return (
    `an upgrade is waiting: the cluster runs version ${clusterVersion}, and version ${available} is available. ` +
    'Once every node runs the new release, run "petrel upgrade"'
  )
}
