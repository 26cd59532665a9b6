import type { IncomingHttpHeaders } from 'node:http'
import { isIP } from 'node:net'
import { parseAddress } from '../../api/address.js'
import { PetrelError, quote } from '../../api/errors.js'

/** The part of a node's configuration that decides which web pages may use the node. */
export interface OriginSettings {
  own: { endpoint: string }
  hosts: string[]
  origins: string[]
  tls: object | undefined
  tokensRequired: boolean
}

const originOf = (url: string): string | undefined => (URL.canParse(url) ? new URL(url).origin : undefined)

/**
 * Returns an error if the request comes from a web page that may not use this node. A browser lets any page send
 * requests to loopback, and a page whose host name has been pointed there (DNS rebinding) can also read the responses.
 * `endpoints` returns the addresses of the members, whose own pages are trusted.
 */
export function originError(
  { host, origin, 'sec-fetch-site': site, 'sec-fetch-dest': destination }: IncomingHttpHeaders,
  { own, hosts, origins, tls, tokensRequired }: OriginSettings,
  endpoints: () => string[],
): PetrelError | undefined {
  const scheme = tls ? 'https' : 'http'
  // A foreign page has no token, so a node that requires tokens need not check the host name.
  if (!tokensRequired && host !== undefined) {
    const name = URL.canParse(`http://${host}`) ? new URL(`http://${host}`).hostname : host
    const known = ['localhost', parseAddress(own.endpoint).host, ...hosts].some((one) => one.toLowerCase() === name)
    if (!known && isIP(name.replace(/^\[(.*)\]$/, '$1')) === 0) {
      return new PetrelError('FORBIDDEN', `this node does not go by the name ${quote(name)}; see hosts in node.yaml`)
    }
  }
  if (origin === undefined) {
    // An image or a script on another site's page is requested without an origin, and is refused. A link that a person
    // follows is harmless.
    const embedded = (site === 'cross-site' || site === 'same-site') && destination !== 'document'
    return embedded ? new PetrelError('FORBIDDEN', 'pages of other sites may not use this node') : undefined
  }
  // A dashboard that was opened at localhost must also be able to connect to the other nodes.
  const aliasesOf = (address: string): string[] => [address, address.replace(/^127\.0\.0\.1:/, 'localhost:')]
  const ownPages = [host, ...endpoints().flatMap(aliasesOf)].map((address) => originOf(`${scheme}://${address}`))
  if (origins.includes(origin) || ownPages.includes(origin)) return undefined
  return new PetrelError('FORBIDDEN', `pages of ${quote(origin)} may not use this node; see origins in node.yaml`)
}
