// Chooses and parses the names and addresses of new nodes.
import { isIPv6 } from 'node:net'
import { isAddress, parseAddress } from '../api/address.js'
import { nodeNameSchema } from '../api/admin.js'
import { PetrelError, quote } from '../api/errors.js'
import { DEFAULT_PORT, LIMITS } from '../api/limits.js'
import { validate } from '../api/validate.js'
import type { Addresses } from '../service/cluster-view.js'

export const PEER_PORT_OFFSET = 100
/** A node cannot have these names, because the cluster's folder has other files that are named so. */
const RESERVED_NAMES = /^(run|ca\..*|admin\.token|watchdog\..*)$/

export interface NodeAddress extends Addresses {
  name: string
}

export function nodeAddressAt(name: string, host: string, port: number): NodeAddress {
  validate(nodeNameSchema, name, quote(name))
  if (RESERVED_NAMES.test(name)) throw new PetrelError('INVALID', `a node cannot be named ${name}`)
  const peerPort = port + PEER_PORT_OFFSET
  if (peerPort > 65535) throw new Error(`the port ${port} is too high: ${name} would need ${peerPort} for its peers`)
  const at = isIPv6(host) ? `[${host}]` : host
  return { name, endpoint: `${at}:${port}`, peer: `${at}:${peerPort}` }
}

/** Returns the number in a name such as n4, or undefined for any other name. */
export const numberOf = (name: string): number | undefined => Number(/^n([1-9]\d*)$/.exec(name)?.[1]) || undefined

export function localNodeAddress(name: string, firstPort: number): NodeAddress {
  const number = numberOf(name)
  if (!number) throw new Error(`only a node named like n4 has a port by rule, so write ${name}=HOST:PORT`)
  return nodeAddressAt(name, '127.0.0.1', firstPort + number - 1)
}

export function localNodeAddresses(count: number, firstPort = DEFAULT_PORT): NodeAddress[] {
  return Array.from({ length: count }, (_, at) => localNodeAddress(`n${at + 1}`, firstPort))
}

/** Reads `NAME=HOST:PORT`, in which the name and the port may be left out. */
export function parseNodeAddress(text: string, defaultName: string, defaultPort = DEFAULT_PORT): NodeAddress {
  const [, name = defaultName, given = ''] = /^(?:([^=]*)=)?(.*)$/s.exec(text) ?? []
  const address = [given, `${isIPv6(given) ? `[${given}]` : given}:${defaultPort}`].find(isAddress)
  if (!address) throw new PetrelError('INVALID', `${quote(text)} is not a node: write NAME=HOST or NAME=HOST:PORT`)
  const { host, port } = parseAddress(address)
  if (['0.0.0.0', '::'].includes(host))
    throw new PetrelError('INVALID', `give the address at which others reach ${name}`)
  return nodeAddressAt(name, host, port)
}

export function parseNodeAddresses(texts: string[], port?: number): NodeAddress[] {
  if (texts.length > LIMITS.members) throw new PetrelError('LIMIT', `a cluster has at most ${LIMITS.members} members`)
  const nodeAddresses = texts.map((text, at) => parseNodeAddress(text, `n${at + 1}`, port))
  const all = nodeAddresses.flatMap(({ name, endpoint, peer }) => [name, endpoint, peer])
  const twice = all.find((one, at) => all.indexOf(one) < at)
  if (twice) throw new PetrelError('INVALID', `two nodes would have ${twice}`)
  return nodeAddresses
}

export function checkAliases(hosts: string[] = []): string[] {
  const bad = hosts.find((host) => !isIPv6(host) && !isAddress(`${host.replace(/^\*\./, '')}:1`))
  if (bad !== undefined) throw new PetrelError('INVALID', `--alias takes a host's name or address, not ${quote(bad)}`)
  return hosts
}
