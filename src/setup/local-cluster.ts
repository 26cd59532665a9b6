// Prepares the folder of the local cluster that `petrel up` runs.
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { parseDocument } from 'yaml'
import { messageOf } from '../base/assert.js'
import { replaceFile } from '../base/files.js'
import { isRunning } from '../base/processes.js'
import { loadConfig, type NodeConfig } from '../server/config.js'
import { pidFileOf, readNote, removeNote } from '../server/notes.js'
import { checkPortFree } from '../server/ports.js'
import { checkNotInUse } from '../storage/data-folder.js'
import { DEFAULT_NODE_COUNT } from '../wire/limits.js'
import { checkVacant, foundCluster } from './founding.js'
import { configFileOf } from './layout.js'
import { localPlace, localPlaces, type Place } from './places.js'
import { keepSpareConfigs } from './spare-configs.js'

export interface LocalNode extends Place {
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

const locate = (dir: string, place: Place): LocalNode => ({
  ...place,
  folder: join(dir, place.name),
  configFile: configFileOf(dir, place.name),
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
  const names = keepSpareConfigs(dir)
  if (names.length === 0) {
    const places = localPlaces(count ?? DEFAULT_NODE_COUNT, port)
    checkVacant(dir, places)
    for (const place of places) await checkPortsFree(place)
    await foundCluster({ dir, places, secure: false })
    keepSpareConfigs(dir)
    return places.map((place) => locate(dir, place))
  }
  if (count !== undefined && count !== names.length) {
    throw new Error(
      `${dir} holds a cluster of ${names.length}; leave out --nodes to resume it, or choose another --dir`,
    )
  }
  const configs = await Promise.all(names.map((name) => loadConfig(configFileOf(dir, name))))
  const nodes = configs.map(({ name, own }) =>
    locate(dir, port === undefined ? { name, ...own } : localPlace(name, port)),
  )
  const moving = configs.some(({ own }, at) => own.endpoint !== nodes[at]?.endpoint)
  const stopped = configs.filter(({ folder }) => !(adopt && !moving && isRunning(readNote(folder, 'node'))))
  for (const config of stopped) await checkStopped(config)
  for (const node of nodes) if (stopped.some(({ name }) => name === node.name)) await checkPortsFree(node)
  if (moving) for (const node of nodes) await saveAddresses(node, nodes)
  keepSpareConfigs(dir)
  return nodes
}

async function checkStopped({ folder, dataFolder }: NodeConfig): Promise<void> {
  await checkNotInUse(dataFolder).catch((cause: unknown) => {
    throw new Error(`${messageOf(cause)}; a running node keeps its process id in ${pidFileOf(folder)}`, { cause })
  })
}

async function checkPortsFree({ endpoint, peer }: Place): Promise<void> {
  await checkPortFree(endpoint)
  await checkPortFree(peer)
}

/** Writes new addresses into a node.yaml and drops its seeds. The rest of the file is kept, comments included. */
async function saveAddresses({ folder, configFile }: LocalNode, nodes: LocalNode[]): Promise<void> {
  const document = parseDocument(await readFile(configFile, 'utf8'))
  document.set('members', Object.fromEntries(nodes.map(({ name, endpoint, peer }) => [name, { endpoint, peer }])))
  document.delete('seeds')
  await replaceFile(configFile, document.toString())
  removeNote(folder, 'endpoints')
}
