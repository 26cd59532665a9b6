// The commands that found a cluster without starting it: init, restore and recover.
import { existsSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { DEFAULT_NODE_COUNT } from '../../api/limits.js'
import { isLoopback, loadConfig } from '../../node/config.js'
import { checkAliases, localNodeAddresses, parseNodeAddresses } from '../../setup/addresses.js'
import { checkVacant, bootstrapCluster, type BootstrapPlan, type RestoreSource } from '../../setup/bootstrap.js'
import { syncConfigBackups } from '../../setup/config-backup.js'
import { configFileOf, FILES, nodesIn } from '../../setup/layout.js'
import { resetForNewCluster, readBackup, readSurvivor } from '../../setup/restore-source.js'
import { folderStatusOf, writeMarker, RECOVERED_FROM } from '../../storage/folder-status.js'
import { counted, report, shellWord, table } from '../output.js'

interface BootstrapFlags {
  dir: string
  nodes?: number
  port?: number
  insecure?: boolean
  alias?: string[]
  fenceAbove?: number
  json?: boolean
}

function planOf(hosts: string[], { dir, nodes, port, insecure, alias }: BootstrapFlags): BootstrapPlan {
  if (hosts.length > 0 && nodes !== undefined) throw new Error('give either the nodes or --nodes, not both')
  const nodeAddresses =
    hosts.length > 0 ? parseNodeAddresses(hosts, port) : localNodeAddresses(nodes ?? DEFAULT_NODE_COUNT, port)
  if (new Set(nodeAddresses.map(({ peer }) => isLoopback(peer))).size > 1) {
    throw new Error('nodes on other hosts cannot reach one on loopback, so give the address of each')
  }
  checkVacant(dir, nodeAddresses)
  return { dir, nodeAddresses, secure: hosts.length > 0 && !insecure, aliases: checkAliases(alias) }
}

export async function init(hosts: string[], flags: BootstrapFlags): Promise<void> {
  await bootstrapAndReport(planOf(hosts, flags), hosts.length === 0, flags.json)
}

export async function restore(file: string, hosts: string[], flags: BootstrapFlags): Promise<void> {
  const plan = planOf(hosts, flags)
  const { header, ...restoreSource } = await readBackup(file)
  await bootstrapFromState(
    plan,
    hosts,
    flags,
    restoreSource,
    `the backup of ${header.takenAt}, at entry ${header.index}`,
  )
}

export async function recover(
  hosts: string[],
  flags: BootstrapFlags & { from: string; before?: number },
): Promise<void> {
  const plan = planOf(hosts, flags)
  const dataFolder = await dataFolderOf(flags.from)
  const { index, ...restoreSource } = await readSurvivor(dataFolder, flags.before)
  await bootstrapFromState(plan, hosts, flags, restoreSource, `${flags.from}, through entry ${index}`)
  // If the survivor started again, as after a reboot, one returning node could give the old cluster a majority.
  await writeMarker(dataFolder, 'removed', RECOVERED_FROM)
}

/** Takes a node's folder, its node.yaml or its data folder. */
async function dataFolderOf(path: string): Promise<string> {
  if (!existsSync(path)) throw new Error(`there is no ${path}`)
  const config = statSync(path).isDirectory() ? join(path, FILES.config) : path
  if (existsSync(config)) return (await loadConfig(config, { insecure: true })).dataFolder
  if (folderStatusOf(path).is !== 'missing') return path
  const [node] = nodesIn(path)
  throw new Error(
    node === undefined
      ? `${path} is not a node's folder`
      : `${path} is a cluster's folder; name one node, such as ${join(path, node)}`,
  )
}

function bootstrapFromState(
  plan: BootstrapPlan,
  hosts: string[],
  { fenceAbove, json }: BootstrapFlags,
  restoreSource: RestoreSource,
  source: string,
): Promise<void> {
  const fencesAbove = resetForNewCluster(restoreSource, fenceAbove)
  const { sessions } = restoreSource.machine.counts
  return bootstrapAndReport({ ...plan, restoreSource }, hosts.length === 0, json, { sessions, fencesAbove }, [
    `It has ${counted(sessions, 'session')} from ${source}, and its fences are above ${fencesAbove}.`,
    'Before you start it, stop every node of the old cluster for good, and wait for the longest TTL in use.',
  ])
}

async function bootstrapAndReport(
  plan: BootstrapPlan,
  local: boolean,
  json?: boolean,
  facts = {},
  notes: string[] = [],
): Promise<void> {
  const { dir, nodeAddresses, secure } = plan
  const cluster = await bootstrapCluster(plan)
  if (local) syncConfigBackups(dir)
  const nodes = nodeAddresses.map((place) => ({ ...place, config: configFileOf(dir, place.name) }))
  const endpoints = nodeAddresses.map(({ endpoint }) => endpoint).join(',')
  const access = `PETREL_CA=${shellWord(join(dir, FILES.ca))} PETREL_TOKEN_FILE=${shellWord(join(dir, FILES.adminToken))}`
  const onHosts = [
    "Move each node's folder to its host, and keep no copy: two nodes that run from copies of one can vote twice.",
    'There, run: petrel watchdog --config FOLDER/node.yaml',
    `To use it: export PETREL_ENDPOINTS=${shellWord(endpoints)}${secure ? ` ${access}` : ''}`,
    ...(secure ? [`Keep ${FILES.caKey} and ${FILES.adminToken} secret, and off the nodes.`] : []),
  ]
  report({ cluster, nodes, ...facts }, json, () => [
    `founded the cluster ${cluster}`,
    ...table(
      ['NODE', 'CLIENTS', 'PEERS', 'CONFIG'],
      nodes.map(({ name, endpoint, peer, config }) => [name, endpoint, peer, config]),
    ),
    ...notes,
    ...(local ? [`To start it: petrel up --dir ${shellWord(dir)}`] : onHosts),
  ])
}
