// Creates the folders, keys and initial state of a new cluster.

import { randomUUID } from 'node:crypto'
import { existsSync, statSync } from 'node:fs'
import { mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { PRIVATE_FILE, PRIVATE_FOLDER, syncFolder } from '../base/files.js'
import { Machine } from '../machine/machine.js'
import { genesis } from '../replica/genesis.js'
import type { StateRecord } from '../replica/ports.js'
import { newSecret } from '../replica/secrets.js'
import type { KeyPair } from '../server/tls.js'
import { createDataFolder } from '../storage/data-folder.js'
import { generateNodeKey } from '../transport/keys.js'
import { parseAddress } from '../wire/address.js'
import { nodeTokenName, type Scope } from '../wire/admin.js'
import { FILES, nodesIn } from './layout.js'
import { writeCertificate, writeNodeFiles } from './node-files.js'
import type { Place } from './places.js'

/**
 * The state with which a new cluster begins: the `records` from which `machine` was loaded, together with whatever the
 * machine has changed since. `stamp` is the log time at which the cluster starts.
 */
export interface Inheritance {
  records: StateRecord[]
  machine: Machine
  stamp: number
}

export interface FoundingPlan {
  dir: string
  places: Place[]
  /** Whether to create a certificate authority, certificates and tokens. */
  secure: boolean
  /** Further host names by which clients reach the nodes. Every node's certificate lists them. */
  aliases?: string[]
  inheritance?: Inheritance
}

export function checkVacant(dir: string, places: Place[]): void {
  if (existsSync(dir) && !statSync(dir).isDirectory()) throw new Error(`${dir} is a file; choose a folder for --dir`)
  if (nodesIn(dir).length > 0) throw new Error(`${dir} holds a cluster already; choose another --dir`)
  const taken = [...places.map(({ name }) => name), FILES.caKey, FILES.ca, FILES.adminToken].find((name) =>
    existsSync(join(dir, name)),
  )
  if (taken) throw new Error(`${dir} has a ${taken} already; choose another --dir`)
}

/** Creates a folder for each node of a new cluster, and returns the cluster's id. */
export async function foundCluster(plan: FoundingPlan): Promise<string> {
  const { dir, places } = plan
  checkVacant(dir, places)
  const cluster = randomUUID()
  // Everything is written in a draft folder and then moved, so that a crash cannot leave a node half created.
  const draft = join(dir, `.founding-${cluster}`)
  await mkdir(draft, { recursive: true, mode: PRIVATE_FOLDER })
  try {
    await writeCluster(draft, cluster, plan)
    // The nodes are moved in a fixed order. If two commands create the same cluster at once, the second one then fails
    // at its first rename.
    const names = new Set([...places.map(({ name }) => name), ...(await readdir(draft))])
    for (const name of names) await rename(join(draft, name), join(dir, name))
    await syncFolder(dir)
  } finally {
    await rm(draft, { recursive: true })
  }
  return cluster
}

async function writeCluster(dir: string, cluster: string, plan: FoundingPlan): Promise<void> {
  const {
    places,
    secure,
    aliases = [],
    inheritance = { records: [], machine: Machine.forNewCluster(), stamp: 0 },
  } = plan
  const createToken = (name: string, scope: Scope): string => {
    const { secret, digest } = newSecret()
    inheritance.machine.tokens.create({ name, digest, scope })
    return secret
  }
  const authority = secure ? await writeAuthority(dir, cluster, createToken('admin', { kind: 'admin' })) : undefined
  const endpoints = places.map(({ endpoint }) => endpoint)
  for (const place of places) {
    const { name, endpoint } = place
    const token = secure ? createToken(nodeTokenName(name), { kind: 'node', node: name }) : undefined
    await writeNodeFiles(join(dir, name), { cluster, place, endpoints, tls: secure, token })
    if (authority) await writeCertificate(join(dir, name), authority, name, [parseAddress(endpoint).host, ...aliases])
  }
  const founders = await Promise.all(
    places.map(async (place, at) => ({ id: at + 1, place, ...(await generateNodeKey()) })),
  )
  const state = genesis(
    founders.map(({ id, place, key }) => ({ id, ...place, key })),
    firstState(inheritance),
  )
  for (const { id, place, privateKey } of founders) {
    await createDataFolder(join(dir, place.name, FILES.data), { cluster, id, name: place.name }, privateKey, state)
  }
}

async function writeAuthority(dir: string, cluster: string, adminToken: string): Promise<KeyPair> {
  const authority = await (await import('./certificates.js')).createAuthority(cluster)
  await writeFile(join(dir, FILES.ca), authority.cert, { flush: true })
  await writeFile(join(dir, FILES.caKey), authority.key, { mode: PRIVATE_FILE, flush: true })
  await writeFile(join(dir, FILES.adminToken), `${adminToken}\n`, { mode: PRIVATE_FILE, flush: true })
  return authority
}

function firstState({ records, machine, stamp }: Inheritance): Parameters<typeof genesis>[1] {
  const { changes, hash } = machine.store.takeChanges()
  const merged = [...new Map([...records, ...changes])].filter((record): record is StateRecord => record[1] !== null)
  return { records: merged, hash, stamp }
}
