// Keeps out of the log whatever the cluster's version does not have, as the operations' definitions declare it.
import { PetrelError, quote } from './errors.js'
import { type OperationType, rulesOf } from './operations.js'
import { describeMissingFeature } from './versions.js'

/** What an operation uses that a cluster of this version does not have, if anything. */
export function missingFeatureOf(
  operation: { type: OperationType },
  clusterVersion: number,
): { feature: string; version: number } | undefined {
  const { since, laterFeatures } = rulesOf(operation)
  if (since > clusterVersion) return { feature: `the operation ${quote(operation.type)}`, version: since }
  if (!laterFeatures) return undefined
  for (const feature of laterFeatures) {
    if (feature.since > clusterVersion && feature.isUsed(operation))
      return { feature: feature.name, version: feature.since }
  }
  return undefined
}

/**
 * Refuses an operation that the cluster's version does not have. Call it before the operation is proposed: a member
 * that still runs the older program would stop at the entry, or apply it differently.
 */
export function checkVersion(operation: { type: OperationType }, clusterVersion: number): void {
  const missing = missingFeatureOf(operation, clusterVersion)
  if (missing) throw new PetrelError('INVALID', describeMissingFeature(missing, clusterVersion))
}
