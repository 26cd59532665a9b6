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

/** A state to begin with: the records that the machine was loaded from, and then whatever it has changed. */
export interface Inheritance {
  records: StateRecord[]
  machine: Machine
  stamp: number
}

export interface FoundingPlan {
  dir: string
  places: Place[]
  /** Makes an authority, certificates and tokens. */
  secure: boolean
  /** More names by which clients reach any node, for the certificates. */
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

/** Makes a folder for each node of a new cluster. Returns the cluster's id. */
export async function foundCluster(plan: FoundingPlan): Promise<string> {
  const { dir, places } = plan
  checkVacant(dir, places)
  const cluster = randomUUID()
  // Everything is made here and then moved, so that a crash cannot leave a node half founded.
  const draft = join(dir, `.founding-${cluster}`)
  await mkdir(draft, { recursive: true, mode: PRIVATE_FOLDER })
  try {
    await writeCluster(draft, cluster, plan)
    // Of two commands that found the same folder at once, the second fails on the first name.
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
