// Writes the files in a node's folder, apart from its data: the configuration, the token and the certificate.
import { existsSync } from 'node:fs'
import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { stringify } from 'yaml'
import { parseAddress } from '../api/address.js'
import { PRIVATE_FILE, PRIVATE_FOLDER, replaceFile } from '../base/files.js'
import { type ConfigFile, isLoopback } from '../node/config.js'
import type { KeyPair } from '../node/tls.js'
import type { Addresses } from '../service/cluster-view.js'
import type { NodeAddress } from './addresses.js'
import { FILES } from './layout.js'

export interface NodePlan {
  cluster: string
  nodeAddress: NodeAddress
  /** The client endpoints of all members. */
  endpoints: string[]
  /** The members that are no longer at the addresses with which they joined. */
  moved?: Record<string, Addresses>
  tls: boolean
  /** The watchdog's token. If there is one, the node requires tokens of all clients. */
  token?: string
}

/**
 * Returns the wildcard address with the same port. A node cannot always listen on its advertised address: its name may
 * resolve to loopback on its own host, and its public address may belong to a router.
 */
function everywhere(address: string): string {
  const { host, port } = parseAddress(address)
  return `${host.includes(':') ? '[::]' : '0.0.0.0'}:${port}`
}

export async function writeNodeFiles(folder: string, plan: NodePlan): Promise<void> {
  const { cluster, nodeAddress, endpoints, moved, tls, token } = plan
  const { name, endpoint, peer } = nodeAddress
  const exposed = !isLoopback(endpoint)
  const config: ConfigFile = {
    name,
    cluster,
    data: FILES.data,
    members: { ...moved, [name]: { endpoint, peer } },
    seeds: endpoints.filter((other) => other !== endpoint),
    ...(exposed && { listen: { endpoint: everywhere(endpoint), peer: everywhere(peer) } }),
    ...(tls && { tls: { cert: FILES.cert, key: FILES.key, ca: FILES.ca } }),
    ...(token !== undefined && { tokens: true }),
    ...(exposed && !(tls && token !== undefined) && { insecure: true }),
  }
  await mkdir(folder, { recursive: true, mode: PRIVATE_FOLDER })
  await writeFile(join(folder, FILES.config), stringify(config), { flush: true })
  if (token !== undefined) await replaceFile(join(folder, FILES.token), `${token}\n`, { mode: PRIVATE_FILE })
}

/** Reads the certificate authority that `petrel init` made. Returns undefined if the folder lacks its key. */
export async function readAuthority(dir: string): Promise<KeyPair | undefined> {
  if (!existsSync(join(dir, FILES.caKey))) return undefined
  return { cert: await readFile(join(dir, FILES.ca), 'utf8'), key: await readFile(join(dir, FILES.caKey), 'utf8') }
}

/** Issues and writes a node's certificate. The certificate also covers loopback, for checks on the host itself. */
export async function writeCertificate(
  folder: string,
  authority: KeyPair,
  name: string,
  hosts: string[],
): Promise<void> {
  const { issueCertificate } = await import('./certificates.js')
  const { cert, key } = await issueCertificate(authority, name, [...hosts, 'localhost', '127.0.0.1'])
  await replaceFile(join(folder, FILES.key), key, { mode: PRIVATE_FILE })
  await replaceFile(join(folder, FILES.cert), cert)
  await replaceFile(join(folder, FILES.ca), authority.cert)
}
