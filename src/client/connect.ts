// Checks the options of `connect`, and builds a client on a platform: Node, a browser or the simulator.
import { splitEndpoint } from '../api/address.js'
import { PetrelError } from '../api/errors.js'
import { clientNameSchema } from '../api/lease-operations.js'
import { LIMITS } from '../api/limits.js'
import type { Duration } from '../base/duration.js'
import { checkDuration, checkOptions } from './arguments.js'
import { Client } from './client.js'
import { type AccessOptions, checkAccess } from './connection/access.js'
import { checkEndpoints, withTlsFor } from './connection/endpoints.js'
import { ClientContext } from './context.js'
import type { Platform } from './platform.js'
import { checkOpenTelemetry, Tracing } from './tracing/tracing.js'

export const DEFAULT_RETRY_FOR_MS = 10_000

/** The options of `connect`. A duration is a number of milliseconds, or text such as `500ms`, `5s` or `1h30m`. */
export interface ConnectOptions extends AccessOptions {
  /**
   * The `host:port` of any of the nodes, as a list or separated by commas. The default is PETREL_ENDPOINTS, or else the
   * ports of `petrel up`. Behind a gateway, give its URL, such as `https://example.com/petrel`.
   */
  endpoints?: string[] | string
  /**
   * The name under which operators see this client's waits and grants, of at most 128 characters. The default is
   * PETREL_CLIENT_NAME, or else the host and the process id, as in `web-3:4711`.
   */
  name?: string
  /** How long the client's waits, grants and enrolments last after it dies, from 1 s to 24 h. The default is 10 s. */
  ttl?: Duration
  /** How long `connect` and each call keep trying while no majority of the nodes answers. The default is 10 s. */
  retryFor?: Duration
  /**
   * How long a background thread keeps renewing the lease while the event loop is blocked. After that, the lease runs
   * out within its TTL. The default is 60 s, and 0 starts no thread.
   */
  maxStall?: Duration
  /**
   * By default the client learns the other nodes' addresses and moves to the leader. Pass false to keep it to
   * `endpoints`, for example when the nodes are behind a proxy. That is the default if an endpoint has a path.
   */
  discover?: boolean
  /**
   * The module `@opentelemetry/api`, through which the client records spans. In Node the library finds the package by
   * itself, so only a page or a bundled program needs to pass it.
   */
  openTelemetry?: object
}

function checkClientName(name: unknown): string | undefined {
  const { data, error } = clientNameSchema.optional().safeParse(name)
  if (error) throw new PetrelError('INVALID', `name: ${error.issues[0]?.message}`)
  return data
}

const OPTIONS = ['endpoints', 'name', 'ttl', 'retryFor', 'maxStall', 'discover', 'token', 'tls', 'openTelemetry']

export async function connectOn(platform: Platform, options: ConnectOptions): Promise<Client> {
  checkOptions(options, OPTIONS, 'connect')
  checkOpenTelemetry(options.openTelemetry)
  const ttlMs = checkDuration(options.ttl ?? '10s', 'ttl')
  if (ttlMs < LIMITS.minTtlMs || ttlMs > LIMITS.maxTtlMs) {
    throw new PetrelError('INVALID', `ttl: ${ttlMs} ms is outside the range of 1s to 24h`)
  }
  const retryForMs = checkDuration(options.retryFor ?? DEFAULT_RETRY_FOR_MS, 'retryFor')
  if (retryForMs === 0) throw new PetrelError('INVALID', 'retryFor: must be above zero')
  const maxStallMs = checkDuration(options.maxStall ?? '60s', 'maxStall')
  const endpoints = checkEndpoints(options.endpoints)
  const name = checkClientName(options.name ?? platform.defaultName?.())
  const credentials = platform.completeAccess ? await platform.completeAccess(options) : options
  const access = checkAccess(withTlsFor(options.endpoints, credentials))
  const { clock, dial, dialDelayMs } = platform
  const discover = options.discover ?? endpoints.every((endpoint) => splitEndpoint(endpoint).prefix === '')
  const clientKey = platform.newKey()
  const thread = maxStallMs > 0 ? platform.startKeeper?.() : undefined
  const context = new ClientContext({
    name,
    endpoints,
    discover,
    ttlMs,
    retryForMs,
    maxStallMs,
    thread,
    clock,
    dial,
    dialDelayMs,
    clientKey,
    access,
    virtualTime: platform.virtualTime,
    tracing: new Tracing(() => options.openTelemetry ?? platform.loadOpenTelemetry?.()),
  })
  await context.connected()
  return new Client(context, platform)
}
