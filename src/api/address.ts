// Parses the `host:port` addresses that users write.
import { PetrelError, quote } from './errors.js'

export interface Address {
  host: string
  port: number
}

const HOST_AND_PORT = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i

export function isAddress(text: string): boolean {
  const port = Number(HOST_AND_PORT.exec(text)?.[3])
  return port >= 1 && port <= 65535
}

export function parseAddress(text: string): Address {
  const [, ipv6, name, port] = HOST_AND_PORT.exec(text) ?? []
  if (!isAddress(text)) throw new PetrelError('INVALID', `${quote(text)} is not an address: write host:port`)
  return { host: ipv6 ?? name ?? '', port: Number(port) }
}

/** Whether the text is a path such as `/tools/petrel`, under which a gateway can serve a node. */
export const isPathPrefix = (text: string): boolean => /^(\/(?!\.+(\/|$))[\w.~%-]+)+$/.test(text)

/** Splits an endpoint into its `host:port` and the path under which a gateway serves the node, which may be empty. */
export function splitEndpoint(endpoint: string): { address: string; prefix: string } {
  const [address = ''] = endpoint.split('/', 1)
  return { address, prefix: endpoint.slice(address.length) }
}
