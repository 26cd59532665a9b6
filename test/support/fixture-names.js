import { CLUSTER_VERSION } from '#src/api/versions.js'
import { BACKUP_FORMAT_VERSION } from '#src/storage/backup.js'
import { DISK_FORMAT_VERSION } from '#src/storage/layout.js'

/** The fixtures of the current formats. The cluster version is in their names, since it decides which records exist. */
export const CURRENT_FIXTURES = {
  disk: `disk-${DISK_FORMAT_VERSION}-cluster-${CLUSTER_VERSION}.tar.gz`,
  backup: `backup-${BACKUP_FORMAT_VERSION}-cluster-${CLUSTER_VERSION}.bak`,
}

/** The names of the first release's fixtures have no cluster version. */
export const clusterVersionOf = (name) => Number(/-cluster-(\d+)/.exec(name)?.[1] ?? 1)
