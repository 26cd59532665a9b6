// Prepares the folder of the local cluster that `petrel up` runs.
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { parseDocument } from 'yaml'
import { DEFAULT_NODE_COUNT } from '../api/limits.js'
import { messageOf } from '../base/assert.js'
import { replaceFile } from '../base/files.js'
import { isRunning } from '../base/processes.js'
import { loadConfig, type NodeConfig } from '../node/config.js'
import { checkPortFree } from '../node/listen.js'
import { pidFileOf, readRunFile, removeRunFile } from '../node/run-files.js'
import { checkNotInUse } from '../storage/data-folder.js'
import { localNodeAddress, localNodeAddresses, type NodeAddress } from './addresses.js'
import { checkVacant, bootstrapCluster } from './bootstrap.js'
import { syncConfigBackups } from './config-backup.js'
import { configFileOf } from './layout.js'

export interface LocalNode extends NodeAddress {
  folder: string
  configFile: string
}

export interface LocalClusterOptions {
  dir: string
  nodes?: number
  port?: number
  /** Whether nodes that are already running may go on running. Otherwise a running node is an error. */
  adopt?: boolean
}

const locate = (dir: string, nodeAddress: NodeAddress): LocalNode => ({
  ...nodeAddress,
  folder: join(dir, nodeAddress.name),
  configFile: configFileOf(dir, nodeAddress.name),
})

/**
 * Creates a cluster in a folder, or finds the one that is there. Nodes are created or given new addresses only once all
 * their ports are known to be free.
 */
export async function prepareLocalCluster({
  dir,
  nodes: count,
  port,
  adopt,
}: LocalClusterOptions): Promise<LocalNode[]> {
  const names = syncConfigBackups(dir)
  if (names.length === 0) {
    const nodeAddresses = localNodeAddresses(count ?? DEFAULT_NODE_COUNT, port)
    checkVacant(dir, nodeAddresses)
    for (const nodeAddress of nodeAddresses) await checkPortsFree(nodeAddress)
    await bootstrapCluster({ dir, nodeAddresses, secure: false })
    syncConfigBackups(dir)
    return nodeAddresses.map((nodeAddress) => locate(dir, nodeAddress))
  }
  if (count !== undefined && count !== names.length) {
    throw new Error(
      `${dir} holds a cluster of ${names.length}; leave out --nodes to resume it, or choose another --dir`,
    )
  }
  const configs = await Promise.all(names.map((name) => loadConfig(configFileOf(dir, name))))
  const nodes = configs.map(({ name, own }) =>
    locate(dir, port === undefined ? { name, ...own } : localNodeAddress(name, port)),
  )
  const moving = configs.some(({ own }, at) => own.endpoint !== nodes[at]?.endpoint)
  const stopped = configs.filter(({ folder }) => !(adopt && !moving && isRunning(readRunFile(folder, 'node'))))
  for (const config of stopped) await checkStopped(config)
  for (const node of nodes) if (stopped.some(({ name }) => name === node.name)) await checkPortsFree(node)
  if (moving) for (const node of nodes) await saveAddresses(node, nodes)
  syncConfigBackups(dir)
  return nodes
}

async function checkStopped({ folder, dataFolder }: NodeConfig): Promise<void> {
  await checkNotInUse(dataFolder).catch((cause: unknown) => {
    throw new Error(`${messageOf(cause)}; a running node keeps its process id in ${pidFileOf(folder)}`, { cause })
  })
}

async function checkPortsFree({ endpoint, peer }: NodeAddress): Promise<void> {
  await checkPortFree(endpoint)
  await checkPortFree(peer)
}

/** Writes new addresses into a node.yaml and drops its seeds. The rest of the file is kept, comments included. */
async function saveAddresses({ folder, configFile }: LocalNode, nodes: LocalNode[]): Promise<void> {
  const document = parseDocument(await readFile(configFile, 'utf8'))
  document.set('members', Object.fromEntries(nodes.map(({ name, endpoint, peer }) => [name, { endpoint, peer }])))
  document.delete('seeds')
  await replaceFile(configFile, document.toString())
  removeRunFile(folder, 'endpoints')
}
