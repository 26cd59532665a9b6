// Decides on which IP addresses a node listens, given addresses that may be host names.
import { once } from 'node:events'
import { createServer, isIP, type Server } from 'node:net'
import { type Address, parseAddress } from '../api/address.js'
import { messageOf } from '../base/assert.js'
import { pause } from '../base/pause.js'
import { resolveHost } from '../base/resolver.js'
import type { Logger } from '../replica/interfaces.js'
import { isLoopbackAddress } from './config.js'

/**
 * The length of the listen queue. Node's default of 511 overflows when thousands of clients reconnect, and each dropped
 * attempt then waits a second to try again.
 */
const BACKLOG = 4096
/**
 * The node's own name is looked up again and again, because it may be published, or point at this host, only some time
 * after the node has started.
 */
const LOOKUP_RETRY_MS = { first: 500, max: 60_000 }
/** The address family that each wildcard leaves out. */
const OTHER_FAMILY: Record<string, number> = { '0.0.0.0': 6, '::': 4 }

const LEFT_CLOSED =
  "not listening on an IPv6 address of this node's name, because the node is insecure and a firewall may cover only " +
  'IPv4; set listen to [::] to serve IPv6'

const NOT_ON_THIS_HOST = 'this host has no such address'
const REASONS: Record<string, string> = {
  EADDRINUSE: 'the port is already in use',
  EADDRNOTAVAIL: NOT_ON_THIS_HOST,
  EAFNOSUPPORT: NOT_ON_THIS_HOST,
  EACCES: 'permission denied',
  ENOTFOUND: 'no such host',
}

const reasonOf = (error: unknown): string => REASONS[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error)

export async function listenOn(server: Server, address: Address): Promise<void> {
  await once(server.listen({ ...address, backlog: BACKLOG }), 'listening')
}

/**
 * Returns false if this host does not have the IP address. Throws if the address cannot be used for any other reason.
 */
async function canListenOn(address: Address): Promise<boolean> {
  // Connections are destroyed at once, because a peer or client that reconnects now would keep the server from closing.
  const server = createServer((socket) => socket.destroy())
  try {
    await listenOn(server, address)
  } catch (error) {
    if (reasonOf(error) === NOT_ON_THIS_HOST) return false
    throw error
  }
  await once(server.close(), 'close')
  return true
}

/**
 * Returns the IP addresses of `host:port` that this host has. Throws unless there is at least one, and the port is free
 * on all of them.
 */
export async function checkPortFree(address: string): Promise<Address[]> {
  const { host, port } = parseAddress(address)
  try {
    const usable: Address[] = []
    for (const ip of new Set((await resolveHost(host)).map((found) => found.address))) {
      // A node on localhost needs neither TLS nor tokens, so it must stay on loopback whatever a resolver says.
      if (host === 'localhost' && !isLoopbackAddress(ip)) continue
      if (await canListenOn({ host: ip, port })) usable.push({ host: ip, port })
    }
    if (usable.length === 0) throw new Error(NOT_ON_THIS_HOST)
    return usable
  } catch (error) {
    throw new Error(`cannot listen on ${address}: ${reasonOf(error)}`, { cause: error })
  }
}

export function logExtraAddress(logger: Logger, address: Address): void {
  logger.info(address, "also listening on another address of this node's name")
}

/**
 * Listens on the addresses of the node's name that its wildcard does not cover. A wildcard covers one address family,
 * and the name by which others reach the node may have addresses of the other family. Until `stop` aborts, this
 * function calls `listen` once for each such address that this host has. Listening on the other wildcard would be
 * simpler, but it would open the port on interfaces that the name does not lead to.
 *
 * An `insecure` node has only a firewall to protect it, so it opens no IPv6 address beyond loopback unasked.
 */
export async function coverOtherFamily(
  { listening, advertised, insecure }: { listening: string; advertised: string; insecure: boolean },
  listen: (address: Address) => Promise<void>,
  logger: Logger,
  stop: AbortSignal,
): Promise<void> {
  const { host: wildcard, port } = parseAddress(listening)
  const { host: name } = parseAddress(advertised)
  if (!Object.hasOwn(OTHER_FAMILY, wildcard) || isIP(name) !== 0) return
  const settled = new Set<string>()
  for (let waitMs = LOOKUP_RETRY_MS.first; ; waitMs = Math.min(2 * waitMs, LOOKUP_RETRY_MS.max)) {
    for (const { address: host, family } of await resolveHost(name).catch(() => [])) {
      if (family !== OTHER_FAMILY[wildcard] || settled.has(host)) continue
      if (insecure && family === 6 && !isLoopbackAddress(host)) {
        settled.add(host)
        logger.warn({ host, port }, LEFT_CLOSED)
        continue
      }
      // A port in use is skipped silently, because a dual-stack wildcard may already cover the address.
      if (!(await canListenOn({ host, port }).catch(() => false)) || stop.aborted) continue
      settled.add(host)
      await listen({ host, port })
      logExtraAddress(logger, { host, port })
    }
    if (!(await pause(waitMs, stop))) return
  }
}
