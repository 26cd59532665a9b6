/// <reference lib="esnext.disposable" preserve="true" />
// The entry point of `petrel/testing`.
import { PetrelError, quote } from '../api/errors.js'
import { type Duration, toWaitMs, WAIT_FORMS } from '../base/duration.js'
import { checkDuration, checkOptions } from '../client/arguments.js'
import { outsideCallChains } from '../client/async-context.js'
import type { Client } from '../client/client.js'
import { connectOn, type ConnectOptions } from '../client/connect.js'
import { CLOSE_GRACE_MS } from '../client/context.js'
import { Activity, outsideHandlers } from './activity.js'
import { ClientHost, type ClusterParts } from './client-host.js'
import { EventLoop } from './event-loop.js'
import { Journals } from './memory-storage.js'
import { ENDPOINT, TestNode } from './node.js'
import { StuckCallWarning } from './stuck-call-warning.js'
import { Timeline } from './timeline.js'

/** The options of `createTestCluster`. */
export interface TestClusterOptions {
  /** The date at which the cluster's clock starts: a `Date`, an ISO 8601 time or milliseconds. The default is now. */
  now?: Date | string | number
  /** How much real time `advance` gives a handler to end, before the clock moves on without it. The default is 1 s. */
  handlerTimeout?: Duration
  /**
   * How much real time `advance` waits for a cluster that never becomes idle, before it rejects. The default is
   * 10 s more than `handlerTimeout`.
   */
  busyTimeout?: Duration
}

const CONNECT_OPTIONS = ['name', 'ttl', 'retryFor', 'token', 'openTelemetry'] as const

/** The options of `connect` that have a meaning without a network. */
export type TestConnectOptions = Pick<ConnectOptions, (typeof CONNECT_OPTIONS)[number]>

/** A cluster in the test's own process, whose clock stands still until the test moves it. */
export interface TestCluster extends AsyncDisposable {
  /** Returns a new client, which is the same `Client` that the library's `connect` returns. */
  connect(options?: TestConnectOptions): Promise<Client>
  /**
   * Moves the clock forward, and runs whatever becomes due in the order of time. Handlers finish before the clock moves
   * on, so `advance(0)` waits for the work that is under way. Live clients keep their leases.
   */
  advance(duration: Duration): Promise<void>
  /** Returns the date on the cluster's clock, in milliseconds since 1970. */
  now(): number
  /**
   * Stops a client as if its process had been killed. What it holds passes on once the clock has advanced by its TTL. Its
   * calls never settle and its signals never abort.
   */
  crash(client: Client): void
  /** Closes all clients, and stops the cluster. */
  close(): Promise<void>
}

/**
 * Starts a cluster for a unit test. It runs the real server code in this process, with no ports, files or threads.
 *
 * @example
 * const cluster = await createTestCluster()
 * const client = await cluster.connect()
 * await client.deployWorkflow({ workflow: 'trial', tasks: { wait: { sleep: '3d' } } })
 * const run = await client.startRun('trial')
 * await cluster.advance('3d')
 * console.log((await run.result()).status)
 * await cluster.close()
 */
export async function createTestCluster(options: TestClusterOptions = {}): Promise<TestCluster> {
  checkOptions(options, ['now', 'handlerTimeout', 'busyTimeout'], 'createTestCluster')
  const startedAt = checkDate(options.now ?? Date.now())
  const handlerTimeoutMs = checkDuration(options.handlerTimeout ?? '1s', 'handlerTimeout')
  const busyTimeoutMs = checkDuration(options.busyTimeout ?? 10_000 + handlerTimeoutMs, 'busyTimeout')
  const loop = new EventLoop((task) => outsideCallChains(() => outsideHandlers(task)))
  const date = (): number => startedAt + loop.now
  const node = await TestNode.start(loop, date)
  const activity = new Activity(loop, handlerTimeoutMs)
  const warning = new StuckCallWarning(loop, () => timeline.isAdvancing)
  const hosts = new Set<ClientHost>()
  const timeline: Timeline = new Timeline({ loop, node, activity, hosts, busyTimeoutMs })
  return new Cluster({ loop, node, activity, warning, journals: new Journals(), date }, hosts, timeline)
}

function checkDate(given: unknown): number {
  const isDate = Object.prototype.toString.call(given) === '[object Date]'
  const ms =
    isDate || typeof given === 'string' || typeof given === 'number' ? new Date(given as string).getTime() : NaN
  if (ms >= 0) return ms
  throw new PetrelError(
    'INVALID',
    `now: ${quote(String(given))} is not a date after 1970; use one like 2030-01-31T09:00Z`,
  )
}

class Cluster implements TestCluster {
  private readonly clients = new Map<Client, ClientHost>()
  /** Every call of `connect`, so that `close` can wait for those that are under way. */
  private readonly connecting: Promise<Client>[] = []
  private closing: Promise<void> | undefined

  /** `hosts` has the hosts of the clients that have neither crashed nor closed. */
  constructor(
    private readonly parts: ClusterParts,
    private readonly hosts: Set<ClientHost>,
    private readonly timeline: Timeline,
  ) {}

  // The cluster's methods are arrow functions, so that a test can pass `cluster.connect` to the code that it tests.
  readonly connect = async (options: TestConnectOptions = {}): Promise<Client> => {
    this.checkOpen()
    checkOptions(options, [...CONNECT_OPTIONS], 'connect')
    const host = new ClientHost(this.parts, options.name ?? `client-${this.connecting.length + 1}`)
    const connecting = connectOn(host, { ...options, endpoints: [ENDPOINT] })
    this.connecting.push(connecting)
    const client = (host.client = await connecting)
    this.hosts.add(host)
    this.clients.set(client, host)
    const close = client.close.bind(client)
    // A crashed client would never finish closing, and a test's clean-up should not have to know which ones crashed.
    client.close = async () => {
      if (host.isAlive) await host.virtualTime.trackWait(close(), 'a call of close')
      this.hosts.delete(host)
    }
    return client
  }

  readonly advance = async (duration: Duration): Promise<void> => {
    this.checkOpen()
    const ms = toWaitMs(duration)
    if (ms === undefined)
      throw new PetrelError('INVALID', `advance: ${quote(String(duration))} is not a duration; use ${WAIT_FORMS}`)
    await this.parts.activity.trackWait(this.timeline.advance(ms))
    this.parts.warning.restart()
  }

  readonly now = (): number => this.parts.date()

  readonly crash = (client: Client): void => {
    this.checkOpen()
    const host = this.clients.get(client)
    if (!host) throw new PetrelError('INVALID', "crash: expected a client from this cluster's connect")
    host.crash()
    this.hosts.delete(host)
  }

  readonly close = (): Promise<void> => (this.closing ??= this.shutDown());

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  private checkOpen(): void {
    if (this.closing) throw closedError()
  }

  private async shutDown(): Promise<void> {
    const { loop, warning } = this.parts
    warning.stop()
    this.timeline.failAll(closedError())
    await Promise.allSettled(this.connecting)
    const closed = Promise.allSettled([...this.clients.keys()].map((client) => client.close()))
    // A client gives a handler that never ends a grace period, which passes only in virtual time.
    await Promise.race([closed, this.timeline.advance(CLOSE_GRACE_MS).catch(() => undefined)])
    this.timeline.failAll(closedError())
    for (const host of this.clients.values()) host.crash()
    loop.stop()
  }
}

const closedError = (): PetrelError => new PetrelError('CLOSED', 'the test cluster is closed')
