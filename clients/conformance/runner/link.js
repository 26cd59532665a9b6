// The network between one client and the nodes. It works on TCP, so it serves any protocol that a client speaks.
import { once } from 'node:events'
import { connect } from 'node:net'
import { pipeline } from 'node:stream'
import { createServer } from 'node:tls'
import { ProxyNetwork } from '#chaos/process/proxy.js'
import { parseAddress } from '#src/api/address.js'
import { issueCertificate } from '#src/setup/certificates.js'

const CLIENT = 'client'

/**
 * Each fault lasts until the function that it returns is called. It takes `nodes`, which are all by default, and `only`,
 * which is `requests` or `replies`. With `openNow`, it spares the connections that are made later.
 */
export class Link {
  #network = new ProxyNetwork()
  #tlsServers = []
  /** A connection's far end is named after its node and the era in which it was made. `openNow` begins the second. */
  #era = 'early'
  #nodes

  static async open(nodes) {
    const link = new Link()
    link.#nodes = nodes
    const route = ({ name, endpoint }) =>
      link.#network.routeAnew(CLIENT, () => ({ to: `${name} ${link.#era}`, target: endpoint }))
    link.endpoints = await Promise.all(nodes.map(route))
    return link
  }

  /** Resets connections, as a dead node does. */
  cut(where) {
    return this.#impair('reset', where)
  }

  /** Holds bytes back without closing anything, as a frozen node or a dead cable does. */
  freeze(where) {
    return this.#impair('silence', where)
  }

  delay(delayMs, where) {
    return this.#impair({ delayMs }, where)
  }

  /** Returns an endpoint that serves TLS, with a certificate from this authority for these hosts. */
  async secure(authority, hosts) {
    const server = createServer(await issueCertificate(authority, 'gateway', hosts), (near) => {
      const far = connect({ ...parseAddress(this.endpoints[0]), noDelay: true })
      pipeline(near, far, near, () => undefined)
    })
    this.#tlsServers.push(server)
    await once(server.listen(0, '127.0.0.1'), 'listening')
    return `127.0.0.1:${server.address().port}`
  }

  close() {
    for (const server of this.#tlsServers) server.close()
    this.#network.close()
  }

  #impair(impairment, { nodes = this.#nodes, only, openNow = false } = {}) {
    if (openNow) this.#era = 'late'
    const ends = nodes.flatMap(({ name }) => (openNow ? [`${name} early`] : [`${name} early`, `${name} late`]))
    const requests = only === 'replies' ? [] : ends.map((end) => [CLIENT, end])
    const replies = only === 'requests' ? [] : ends.map((end) => [end, CLIENT])
    return this.#network.impair([...requests, ...replies], impairment)
  }
}
