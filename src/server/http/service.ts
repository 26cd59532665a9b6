import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http'
import { pipeline } from 'node:stream/promises'
import type { Caller } from '../../replica/doorkeeper.js'
import type { Gateway } from '../../replica/gateway.js'
import type { Logger, SnapshotReader } from '../../replica/ports.js'
import type { Replica } from '../../replica/replica.js'
import { encodeBackup } from '../../storage/backup.js'
import type { PeerNetwork } from '../../transport/peer-network.js'
import { type ErrorCode, PetrelError, toFailure } from '../../wire/errors.js'
import type { NodeConfig } from '../config.js'
import type { Certificate } from '../tls.js'
import { refusalOfPage } from './browser-guard.js'

const READY_WITHIN_MS = 1000
/** A reader that is open keeps LevelDB from freeing space. */
const STALLED_BACKUP_MS = 30_000
const STATUS: Partial<Record<ErrorCode, number>> = { FORBIDDEN: 403, NOT_FOUND: 404, UNAVAILABLE: 503 }

/** The parts of a running node. */
export interface NodeParts {
  cluster: string
  config: NodeConfig
  replica: Replica
  gateway: Gateway
  network: PeerNetwork
  certificate: Certificate | undefined
  logger: Logger
}

export function checkPage({ config, gateway }: NodeParts, { headers }: IncomingMessage): PetrelError | undefined {
  return refusalOfPage(headers, config, () => gateway.view.notice().members.map(({ endpoint }) => endpoint))
}

export function httpService(node: NodeParts): RequestListener {
  return (request, response) =>
    void route(node, request, response).catch((error: unknown) => {
      if (response.headersSent || !(error instanceof PetrelError)) return response.destroy()
      reply(response, STATUS[error.code] ?? 400, { error: toFailure(error) })
    })
}

async function route(node: NodeParts, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const refusal = checkPage(node, request)
  if (refusal) throw refusal
  const { replica } = node
  switch (`${request.method} ${request.url}`) {
    case 'GET /healthz':
      if (replica.raft.diskStalled) throw new PetrelError('UNAVAILABLE', 'the disk does not answer')
      return reply(response, 200, { healthy: true })
    case 'GET /readyz':
      await current(replica, READY_WITHIN_MS)
      return reply(response, 200, { ready: true })
    case 'GET /v1/backup':
      return sendBackup(node, await callerOf(node, request), response)
    default:
      throw new PetrelError('NOT_FOUND', 'there is no such route')
  }
}

function reply(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(`${JSON.stringify(body)}\n`)
}

function callerOf({ gateway }: NodeParts, { headers }: IncomingMessage): Promise<Caller> {
  return new Promise((resolve, reject) => {
    const secret = headers.authorization?.replace(/^Bearer +/i, '')
    gateway.doorkeeper.identify(secret, (caller) => (caller instanceof PetrelError ? reject(caller) : resolve(caller)))
  })
}

/** Resolves once this node has applied every write that was confirmed before the call. */
function current(replica: Replica, withinMs: number): Promise<void> {
  return new Promise((resolve, reject) => {
    const fail = (): void => reject(new PetrelError('UNAVAILABLE', 'this node has no majority, or is catching up'))
    const timer = setTimeout(fail, withinMs)
    replica.read((isCurrent) => {
      clearTimeout(timer)
      if (isCurrent) resolve()
      else fail()
    })
  })
}

async function sendBackup({ cluster, replica }: NodeParts, { scope }: Caller, response: ServerResponse): Promise<void> {
  if (scope.kind !== 'admin') throw new PetrelError('FORBIDDEN', "the token is not an admin's")
  await current(replica, 5 * READY_WITHIN_MS)
  const reader = await new Promise<SnapshotReader>((resolve) => replica.openSnapshot(resolve))
  response.setTimeout(STALLED_BACKUP_MS, () => response.destroy())
  response.writeHead(200, { 'content-type': 'application/octet-stream' })
  await pipeline(encodeBackup(cluster, reader), response).finally(() => reader.close())
}
