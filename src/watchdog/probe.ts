import { httpGet } from '../client/connection/http-get.js'
import type { NodeConfig } from '../node/config.js'
import { readRunFile } from '../node/run-files.js'
import type { QuorumStatus } from './hang-timer.js'

/**
 * A probe of the watchdog's own node stays open this long, because even a late answer shows that the node is working.
 */
const OWN_TIMEOUT_MS = 60_000
/** Another member that takes longer than this to answer counts as not ready. */
const PEER_TIMEOUT_MS = 2000

/** `full` means that the node accepted the connection and dropped it, as it does at its limit on connections. */
export type ProbeResult = 'yes' | 'no' | 'full' | 'silent' | 'not-listening'

type Path = '/healthz' | '/readyz'

/**
 * Returns the HTTP status of a probe. The certificate is not verified, because the probe sends no secret, and an
 * expired certificate is no reason to kill a node.
 */
async function statusOf(
  endpoint: string,
  path: Path,
  { tls }: NodeConfig,
  options: { timeout: number; signal: AbortSignal },
): Promise<number | undefined> {
  const response = await httpGet(endpoint, path, { tls: tls && {} }, { ...options, rejectUnauthorized: false })
  return response.resume().statusCode
}

/** Probes the watchdog's own node. */
export async function probe(config: NodeConfig, path: Path, signal: AbortSignal): Promise<ProbeResult> {
  const endpoint = config.listen.endpoint.replace(/^0\.0\.0\.0:/, '127.0.0.1:').replace(/^\[::\]:/, '[::1]:')
  try {
    return (await statusOf(endpoint, path, config, { timeout: OWN_TIMEOUT_MS, signal })) === 503 ? 'no' : 'yes'
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException
    return code === 'ETIMEDOUT' ? 'silent' : code === 'ECONNREFUSED' ? 'not-listening' : 'full'
  }
}

/** Asks the other members whether they are ready. A node whose members are not known counts as needed. */
export async function quorumStatusOf(config: NodeConfig, signal: AbortSignal): Promise<QuorumStatus> {
  const endpoints = readRunFile(config.folder, 'endpoints') ?? []
  const others = endpoints.filter((endpoint) => endpoint !== config.own.endpoint)
  const statuses = await Promise.all(
    others.map((other) => statusOf(other, '/readyz', config, { timeout: PEER_TIMEOUT_MS, signal }).catch(() => 0)),
  )
  const ready = statuses.filter((status) => status === 200).length
  return { neededForQuorum: 2 * ready <= endpoints.length, rank: Math.max(0, endpoints.indexOf(config.own.endpoint)) }
}
