// The layout of a cluster's folder, which has one subfolder for each node.
import { existsSync, readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { nodeNameSchema } from '../api/admin.js'

export const FILES = {
  config: 'node.yaml',
  data: 'data',
  log: 'node.log',
  /** The token with which the node's watchdog calls the cluster. */
  token: 'token',
  cert: 'tls.crt',
  key: 'tls.key',
  ca: 'ca.crt',
  caKey: 'ca.key',
  adminToken: 'admin.token',
}

export const configFileOf = (dir: string, name: string): string => join(dir, name, FILES.config)

/** Returns the names of the nodes in a cluster's folder, in numeric order: n1, n2, ... n10. */
export function nodesIn(dir: string): string[] {
  const names = statSync(dir, { throwIfNoEntry: false })?.isDirectory() ? readdirSync(dir) : []
  return names
    .filter((name) => nodeNameSchema.safeParse(name).success && existsSync(configFileOf(dir, name)))
    .sort(new Intl.Collator('en', { numeric: true }).compare)
}
