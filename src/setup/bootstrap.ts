// Creates the folders, keys and initial state of a new cluster.

import { randomUUID } from 'node:crypto'
import { existsSync, statSync } from 'node:fs'
import { mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { parseAddress } from '../api/address.js'
import { nodeTokenName, type Scope } from '../api/admin.js'
import { PRIVATE_FILE, PRIVATE_FOLDER, syncFolder } from '../base/files.js'
import { Machine } from '../machine/machine.js'
import type { KeyPair } from '../node/tls.js'
import type { StateRecord } from '../replica/interfaces.js'
import { newSecret } from '../service/secrets.js'
import { createDataFolder } from '../storage/data-folder.js'
import { generateNodeKey } from '../transport/keys.js'
import type { NodeAddress } from './addresses.js'
import { bootstrapState } from './initial-state.js'
import { FILES, nodesIn } from './layout.js'
import { writeCertificate, writeNodeFiles } from './node-files.js'

/**
 * The state with which a new cluster begins: the `records` from which `machine` was loaded, together with whatever the
 * machine has changed since. `stamp` is the log time at which the cluster starts.
 */
export interface RestoreSource {
  records: StateRecord[]
  machine: Machine
  stamp: number
}

export interface BootstrapPlan {
  dir: string
  nodeAddresses: NodeAddress[]
  /** Whether to create a certificate authority, certificates and tokens. */
  secure: boolean
  /** Further host names by which clients reach the nodes. Every node's certificate lists them. */
  aliases?: string[]
  restoreSource?: RestoreSource
}

export function checkVacant(dir: string, nodeAddresses: NodeAddress[]): void {
  if (existsSync(dir) && !statSync(dir).isDirectory()) throw new Error(`${dir} is a file; choose a folder for --dir`)
  if (nodesIn(dir).length > 0) throw new Error(`${dir} holds a cluster already; choose another --dir`)
  const taken = [...nodeAddresses.map(({ name }) => name), FILES.caKey, FILES.ca, FILES.adminToken].find((name) =>
    existsSync(join(dir, name)),
  )
  if (taken) throw new Error(`${dir} has a ${taken} already; choose another --dir`)
}

/** Creates a folder for each node of a new cluster, and returns the cluster's id. */
export async function bootstrapCluster(plan: BootstrapPlan): Promise<string> {
  const { dir, nodeAddresses } = plan
  checkVacant(dir, nodeAddresses)
  const cluster = randomUUID()
  // Everything is written in a draft folder and then moved, so that a crash cannot leave a node half created.
  const draft = join(dir, `.founding-${cluster}`)
  await mkdir(draft, { recursive: true, mode: PRIVATE_FOLDER })
  try {
    await writeCluster(draft, cluster, plan)
    // The nodes are moved in a fixed order. If two commands create the same cluster at once, the second one then fails
    // at its first rename.
    const names = new Set([...nodeAddresses.map(({ name }) => name), ...(await readdir(draft))])
    for (const name of names) await rename(join(draft, name), join(dir, name))
    await syncFolder(dir)
  } finally {
    await rm(draft, { recursive: true })
  }
  return cluster
}

async function writeCluster(dir: string, cluster: string, plan: BootstrapPlan): Promise<void> {
  const {
    nodeAddresses,
    secure,
    aliases = [],
    restoreSource = { records: [], machine: Machine.forNewCluster(), stamp: 0 },
  } = plan
  const createToken = (name: string, scope: Scope): string => {
    const { secret, digest } = newSecret()
    restoreSource.machine.tokens.create({ name, digest, scope })
    return secret
  }
  const authority = secure ? await writeAuthority(dir, cluster, createToken('admin', { kind: 'admin' })) : undefined
  const endpoints = nodeAddresses.map(({ endpoint }) => endpoint)
  for (const nodeAddress of nodeAddresses) {
    const { name, endpoint } = nodeAddress
    const token = secure ? createToken(nodeTokenName(name), { kind: 'node', node: name }) : undefined
    await writeNodeFiles(join(dir, name), { cluster, nodeAddress, endpoints, tls: secure, token })
    if (authority) await writeCertificate(join(dir, name), authority, name, [parseAddress(endpoint).host, ...aliases])
  }
  const initialMembers = await Promise.all(
    nodeAddresses.map(async (nodeAddress, at) => ({ id: at + 1, nodeAddress, ...(await generateNodeKey()) })),
  )
  const state = bootstrapState(
    initialMembers.map(({ id, nodeAddress, key }) => ({ id, ...nodeAddress, key })),
    firstState(restoreSource),
  )
  for (const { id, nodeAddress, privateKey } of initialMembers) {
    await createDataFolder(
      join(dir, nodeAddress.name, FILES.data),
      { cluster, id, name: nodeAddress.name },
      privateKey,
      state,
    )
  }
}

async function writeAuthority(dir: string, cluster: string, adminToken: string): Promise<KeyPair> {
  const authority = await (await import('./certificates.js')).createAuthority(cluster)
  await writeFile(join(dir, FILES.ca), authority.cert, { flush: true })
  await writeFile(join(dir, FILES.caKey), authority.key, { mode: PRIVATE_FILE, flush: true })
  await writeFile(join(dir, FILES.adminToken), `${adminToken}\n`, { mode: PRIVATE_FILE, flush: true })
  return authority
}

function firstState({ records, machine, stamp }: RestoreSource): Parameters<typeof bootstrapState>[1] {
  const { changes, hash } = machine.store.takeChanges()
  const merged = [...new Map([...records, ...changes])].filter((record): record is StateRecord => record[1] !== null)
  return { records: merged, hash, stamp }
}
