import { randomUUID } from 'node:crypto'
import { existsSync, statSync } from 'node:fs'
import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { parseDocument, stringify } from 'yaml'
import { messageOf } from '../base/assert.js'
import { genesis } from '../replica/genesis.js'
import { checkNotInUse, createDataFolder, syncFolder } from '../storage/data-folder.js'
import { generateNodeKey } from '../transport/keys.js'
import { DEFAULT_NODE_COUNT, DEFAULT_PORT } from '../wire/limits.js'
import { type Addresses, loadConfig } from './config.js'
import { checkPortFree } from './ports.js'

export const PEER_PORT_OFFSET = 100
const NODE_FOLDER = /^n[1-9]\d*$/
/** Node folders are made here and then moved, so that a crash cannot leave one half founded. */
const FOUNDING_FOLDER = '.founding'

export interface LocalNode extends Addresses {
  name: string
  folder: string
  configFile: string
}

export interface LocalClusterOptions {
  dir: string
  nodes?: number
  port?: number
}

/** Founds a cluster in a folder, or finds the one that is there. Changes nothing unless all of it could start. */
export async function prepareLocalCluster({ dir, nodes: count, port }: LocalClusterOptions): Promise<LocalNode[]> {
  if (existsSync(dir) && !statSync(dir).isDirectory()) throw new Error(`${dir} is a file; choose a folder for --dir`)
  const found = existsSync(dir) ? (await readdir(dir)).filter((name) => NODE_FOLDER.test(name)) : []
  if (found.length === 0) {
    const names = Array.from({ length: count ?? DEFAULT_NODE_COUNT }, (_, at) => `n${at + 1}`)
    const nodes = names.map((name) => locate(dir, name, addressesOf(name, port ?? DEFAULT_PORT)))
    await checkPorts(nodes)
    await foundCluster(dir, nodes)
    return nodes
  }

  const configured = found.filter((name) => existsSync(configFileOf(dir, name))).sort()
  const configs = await Promise.all(configured.map((name) => loadConfig(configFileOf(dir, name))))
  if (!configs[0]) throw new Error(`${dir} has a folder ${found[0]} without a node.yaml; choose another --dir`)
  const members = [...configs[0].members]
  if (count !== undefined && count !== members.length) {
    throw new Error(
      `${dir} holds a cluster of ${members.length}; leave out --nodes to resume it, or choose another --dir`,
    )
  }
  for (const { dataFolder, pidFile } of configs) {
    await checkNotInUse(dataFolder).catch((cause: unknown) => {
      throw new Error(`${messageOf(cause)}; a running node keeps its process id in ${pidFile}`, { cause })
    })
  }
  const nodes = members.map(([name, stored]) =>
    locate(dir, name, port === undefined ? stored : addressesOf(name, port)),
  )
  await checkPorts(nodes)
  if (port !== undefined) for (const name of configured) await saveAddresses(configFileOf(dir, name), nodes)
  return nodes
}

function configFileOf(dir: string, name: string): string {
  return join(dir, name, 'node.yaml')
}

function locate(dir: string, name: string, addresses: Addresses): LocalNode {
  return { name, folder: join(dir, name), configFile: configFileOf(dir, name), ...addresses }
}

function addressesOf(name: string, firstPort: number): Addresses {
  const port = firstPort + Number(name.slice(1)) - 1
  const peerPort = port + PEER_PORT_OFFSET
  if (peerPort > 65535) throw new Error(`--port ${firstPort} is too high: ${name} would need ${peerPort} for its peers`)
  return { endpoint: `127.0.0.1:${port}`, peer: `127.0.0.1:${peerPort}` }
}

function addressTable(nodes: LocalNode[]): Record<string, Addresses> {
  return Object.fromEntries(nodes.map(({ name, endpoint, peer }) => [name, { endpoint, peer }]))
}

async function checkPorts(nodes: LocalNode[]): Promise<void> {
  for (const address of nodes.flatMap(({ endpoint, peer }) => [endpoint, peer])) await checkPortFree(address)
}

async function foundCluster(dir: string, nodes: LocalNode[]): Promise<void> {
  const cluster = randomUUID()
  const founders = await Promise.all(
    nodes.map(async ({ name, endpoint, peer }, at) => {
      const { privateKey, key } = await generateNodeKey()
      return { privateKey, member: { id: at + 1, name, key, peer, endpoint } }
    }),
  )
  const state = genesis(founders.map(({ member }) => member))
  const founding = join(dir, `${FOUNDING_FOLDER}-${cluster}`)
  await mkdir(founding, { recursive: true })
  try {
    for (const { privateKey, member } of founders) {
      const { id, name } = member
      await mkdir(join(founding, name))
      const config = stringify({ name, data: 'data', members: addressTable(nodes) })
      await writeFile(configFileOf(founding, name), config, { flush: true })
      await createDataFolder(join(founding, name, 'data'), { cluster, id, name }, privateKey, state)
    }
    // Of two commands that found the same folder at once, the second fails on the first name.
    for (const { name, folder } of nodes) await rename(join(founding, name), folder)
    await syncFolder(dir)
  } finally {
    await rm(founding, { recursive: true })
  }
}

/** Keeps whatever else the file says, comments included. */
async function saveAddresses(file: string, nodes: LocalNode[]): Promise<void> {
  const document = parseDocument(await readFile(file, 'utf8'))
  document.set('members', addressTable(nodes))
  await writeFile(`${file}.new`, document.toString(), { flush: true })
  await rename(`${file}.new`, file)
}
