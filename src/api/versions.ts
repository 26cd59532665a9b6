// The cluster version decides which replicated behaviour is in force. Nodes of two releases can run side by side because
// the newer program behaves as the older one did until `petrel upgrade` raises that version through the log.

/** The newest version that this program runs. Whatever an older one would overlook or apply differently needs a new one. */
export const CLUSTER_VERSION = 2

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
