// `petrel init`, `petrel restore` and `petrel recover` write the folders of a new cluster, without starting it.
import { existsSync, statSync } from 'node:fs'
import { join } from 'node:path'
import type { Command } from 'commander'
import { DEFAULT_NODE_COUNT, DEFAULT_PORT } from '../../api/limits.js'
import { isLoopback, loadConfig } from '../../node/config.js'
import { checkAliases, localNodeAddresses, parseNodeAddresses } from '../../setup/addresses.js'
import { checkVacant, bootstrapCluster, type BootstrapPlan, type RestoreSource } from '../../setup/bootstrap.js'
import { syncConfigBackups } from '../../setup/config-backup.js'
import { configFileOf, FILES, nodesIn } from '../../setup/layout.js'
import { resetForNewCluster, readBackup, readSurvivor } from '../../setup/restore-source.js'
import { folderStatusOf, writeMarker, RECOVERED_FROM } from '../../storage/folder-status.js'
import {
  ALIAS_OPTION,
  INSECURE_OPTION,
  JSON_OPTION,
  nodeCount,
  NODES_HELP,
  portNumber,
  positive,
  wholeNumber,
} from '../options.js'
import { counted, report, shellWord, table } from '../output.js'

/** This is far enough below the largest safe integer that a cluster's fences never reach that. */
const MAX_FENCE_FLOOR = 8e15

interface BootstrapFlags {
  dir: string
  nodes?: number
  port?: number
  insecure?: boolean
  alias?: string[]
  fenceAbove?: number
  json?: boolean
}

export function defineInit(command: Command): void {
  withBootstrapOptions(command).action(init)
}

export function defineRestore(command: Command): void {
  withRestoreOptions(command).action(restore)
}

export function defineRecover(command: Command): void {
  withRestoreOptions(command)
    .requiredOption('--from <folder>', "the surviving node's folder")
    .option('--before <entry>', 'leave out this log entry and all after it', positive)
    .action(recover)
}

function withBootstrapOptions(command: Command): Command {
  return command
    .requiredOption('--dir <folder>', 'where to write a folder for each node')
    .option(
      '--port <port>',
      `the client port of nodes that are written without one (default: ${DEFAULT_PORT})`,
      portNumber,
    )
    .option(...ALIAS_OPTION)
    .option(...INSECURE_OPTION)
    .option(...JSON_OPTION)
    .addHelpText('after', NODES_HELP)
}

function withRestoreOptions(command: Command): Command {
  return withBootstrapOptions(command)
    .option(
      '--nodes <count>',
      `how many nodes to create on loopback, if you name none (default: ${DEFAULT_NODE_COUNT})`,
      nodeCount,
    )
    .option('--fence-above <fence>', 'issue only fences that are higher than this', wholeNumber(1, MAX_FENCE_FLOOR))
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

async function init(hosts: string[], flags: BootstrapFlags): Promise<void> {
  await bootstrapAndReport(planOf(hosts, flags), hosts.length === 0, flags.json)
}

async function restore(file: string, hosts: string[], flags: BootstrapFlags): Promise<void> {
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

async function recover(hosts: string[], flags: BootstrapFlags & { from: string; before?: number }): Promise<void> {
  const plan = planOf(hosts, flags)
  const dataFolder = await dataFolderOf(flags.from)
  const { index, ...restoreSource } = await readSurvivor(dataFolder, flags.before)
  await bootstrapFromState(plan, hosts, flags, restoreSource, `${flags.from}, through entry ${index}`)
  // The surviving node is marked as removed, so that it refuses to start. Otherwise:
  // 1. The new cluster starts, and issues grants.
  // 2. The survivor's host reboots and starts the old node, and one lost node comes back as well.
  // 3. The old cluster has a majority again, and grants the same locks.
  await writeMarker(dataFolder, 'removed', RECOVERED_FROM)
}

/** Finds the data folder, given a node's folder, its node.yaml or the data folder itself. */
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
  const nodes = nodeAddresses.map((address) => ({ ...address, config: configFileOf(dir, address.name) }))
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
