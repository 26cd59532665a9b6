import { httpGet } from '../client/http-get.js'
import type { NodeConfig } from '../server/config.js'

export const PROBE_TIMEOUT_MS = 2000

/** `full`: it took the connection and dropped it, as a node does that has as many as it allows. */
export type Answer = 'yes' | 'no' | 'full' | 'silent' | 'not-listening'

/** It sends no secret, and an expired certificate is no reason to kill a node, so it does not check that. */
export async function probe({ listen, tls }: NodeConfig, path: '/healthz' | '/readyz'): Promise<Answer> {
  const endpoint = listen.endpoint.replace(/^0\.0\.0\.0:/, '127.0.0.1:').replace(/^\[::\]:/, '[::1]:')
  try {
    const options = { timeout: PROBE_TIMEOUT_MS, rejectUnauthorized: false }
    const response = await httpGet(endpoint, path, { tls: tls && {} }, options)
    response.resume()
    return response.statusCode === 503 ? 'no' : 'yes'
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException
    return code === 'ETIMEDOUT' ? 'silent' : code === 'ECONNREFUSED' ? 'not-listening' : 'full'
  }
}
