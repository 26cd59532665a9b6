import http from 'node:http'
import https from 'node:https'
import { parseAddress, splitEndpoint } from '../../api/address.js'
import { lookup, resolveHost } from '../../base/resolver.js'
import { trustOptions } from '../authorities.js'
import type { Access } from './access.js'

/**
 * Sends a GET to a node, and resolves when the headers arrive. The request fails if its socket is silent for `timeout`
 * ms.
 */
export async function httpGet(
  endpoint: string,
  path: string,
  { token, tls }: Access,
  options: https.RequestOptions & { timeout: number },
): Promise<http.IncomingMessage> {
  const { address: hostAndPort, prefix } = splitEndpoint(endpoint)
  const address = parseAddress(hostAndPort)
  // The name is resolved before the request starts, so that a slow lookup does not count as silence.
  await resolveHost(address.host)
  return new Promise((resolve, reject) => {
    const headers = token === undefined ? {} : { authorization: `Bearer ${token}` }
    const trust = tls && trustOptions(tls)
    const request = (tls ? https : http).get(
      { ...address, lookup, path: prefix + path, headers, ...trust, ...options },
      resolve,
    )
    request.on('error', reject)
    request.on('timeout', () => request.destroy(Object.assign(new Error('no answer'), { code: 'ETIMEDOUT' })))
  })
}
