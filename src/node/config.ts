// Reads and checks node.yaml, a node's configuration file.
import { dirname, resolve } from 'node:path'
import { z } from 'zod'
import { isPathPrefix, parseAddress } from '../api/address.js'
import { addressSchema, nodeNameSchema } from '../api/admin.js'
import { durationSchema } from '../api/protocol.js'
import { lacksUnit, toMilliseconds, toWaitMs } from '../base/duration.js'
import { readTextFile } from '../base/text-file.js'
import { DEFAULT_SETTINGS, type ReplicaSettings } from '../replica/replica.js'
import type { Addresses } from '../service/cluster-view.js'
import { DEFAULT_HISTORY, type HistorySettings } from '../service/history/store.js'
import { compileRanges } from '../spec/address-ranges.js'
import { type Path, DefinitionError } from '../spec/definition-error.js'
import { parseShape } from '../spec/parse-shape.js'
import { readYaml } from '../spec/yaml-file.js'

/** A prefix that began with one of these would hide the node's own routes from callers that come directly. */
const OWN_PATHS = /^\/(v1|assets)(\/|$)/

const MAX_CONFIG_BYTES = 64 * 1024
const MIN_ELECTION_TIMEOUT_MS = 50

const addresses = z.strictObject({
  endpoint: addressSchema.optional().describe('For clients, as host:port.'),
  peer: addressSchema.optional().describe('For the other nodes, as host:port.'),
})

const path = z.string().min(1)

const tlsFiles = z.strictObject({
  cert: path.describe('The certificate and its chain, as PEM. It is read again when it changes.'),
  key: path.describe('Its private key, as PEM.'),
  ca: path.optional().describe("The authority that the watchdog trusts. The default is the system's."),
})

const MIB = 1024 * 1024
const MIN_HISTORY_AGE_MS = 60_000

const history = z.strictObject({
  enabled: z.boolean().default(true).describe('Whether this node records history.'),
  maxAge: z
    .string('expected a number with a unit, such as 12h or 90d')
    .refine(
      (age) => !lacksUnit(age) && (toWaitMs(age) ?? 0) >= MIN_HISTORY_AGE_MS,
      'expected 1m to 3653d, such as 12h or 90d',
    )
    .optional()
    .describe('How long records are kept. The default is 30d.'),
  maxSizeMiB: z
    .int()
    .min(1)
    .max(16_384)
    .default(DEFAULT_HISTORY.maxBytes / MIB)
    .describe('How much of the disk the history may take.'),
})

const isOrigin = (text: string): boolean => URL.canParse(text) && new URL(text).origin === text

export const configSchema = z.strictObject({
  name: nodeNameSchema.describe('Which of the members this node is.'),
  cluster: z.string().optional().describe("The cluster's id. A watchdog replaces this member in no other cluster."),
  data: path.default('data').describe('The data folder, relative to this file.'),
  members: z
    .record(nodeNameSchema, addresses)
    .describe("This node's addresses, and those of any member that is not where it was when it joined."),
  seeds: z
    .array(addressSchema)
    .default([])
    .describe("Other members' endpoints, for a watchdog whose node has lost everything but this file."),
  listen: addresses.default({}).describe('Where to listen, if not on the addresses under members.'),
  tls: tlsFiles.optional().describe('Serves clients over TLS. Paths are relative to this file.'),
  tokens: z.boolean().optional().describe('Whether clients need a token. The default is true beyond loopback.'),
  insecure: z.boolean().default(false).describe('Allows serving clients beyond loopback without TLS or tokens.'),
  hosts: z.array(z.string().min(1)).default([]).describe('More host names by which clients without a token may come.'),
  origins: z
    .array(z.string().refine(isOrigin, 'expected an origin with no path, such as https://app.example.com'))
    .default([])
    .describe('The origins of other web pages that may use this node.'),
  pathPrefix: z
    .string()
    .refine(
      (text) => isPathPrefix(text) && !OWN_PATHS.test(text),
      'expected a path such as /petrel, and not /v1 or /assets',
    )
    .optional()
    .describe('A path that a gateway leaves at the start of each request, and that the node ignores.'),
  electionTimeout: durationSchema
    .default(DEFAULT_SETTINGS.electionTimeoutMs)
    .describe('How long a leader may be silent before an election.'),
  checkpointEntries: z
    .int()
    .min(1)
    .default(DEFAULT_SETTINGS.checkpointEntries)
    .describe('How many log entries are applied between checkpoints.'),
  history: history.prefault({}).describe("The bounds of this node's history."),
  logLevel: z
    .enum(['debug', 'info', 'warn', 'error', 'silent'])
    .default('info')
    .describe('The least severe messages that are logged.'),
})

export type ConfigFile = z.input<typeof configSchema>
export type TlsFiles = z.infer<typeof tlsFiles>

export interface NodeConfig {
  name: string
  cluster: string | undefined
  /** The folder that holds node.yaml. */
  folder: string
  dataFolder: string
  own: Addresses
  listen: Addresses
  /** The addresses of members, by name. The replicated membership, and not this file, decides who the members are. */
  members: Map<string, Partial<Addresses>>
  seeds: string[]
  tls: TlsFiles | undefined
  tokensRequired: boolean
  /** Whether clients beyond loopback may be served without TLS or tokens, by `insecure: true` or `--insecure`. */
  insecure: boolean
  hosts: string[]
  origins: string[]
  pathPrefix: string | undefined
  settings: ReplicaSettings
  /** This is undefined if the node records no history. */
  history: HistorySettings | undefined
  logLevel: string
}

export const isLoopbackAddress = compileRanges(['127.0.0.0/8', '::1'], [])

export function isLoopback(address: string): boolean {
  const { host } = parseAddress(address)
  return host === 'localhost' || isLoopbackAddress(host)
}

function keysAt([section]: Path): string[] {
  return Object.keys(
    (section === undefined ? configSchema : section === 'tls' ? tlsFiles : section === 'history' ? history : addresses)
      .shape,
  )
}

export async function loadConfig(file: string, flags: { insecure?: boolean } = {}): Promise<NodeConfig> {
  return readYaml(await readTextFile(file, MAX_CONFIG_BYTES), file, (value) => {
    const config = parseShape(configSchema, value, keysAt)
    const { name, cluster, seeds, tls, hosts, origins, pathPrefix, checkpointEntries, logLevel } = config
    const members = new Map(Object.entries(config.members))
    if (!members.has(name)) throw new DefinitionError(['name'], 'this node is not listed under members')
    const { endpoint, peer } = members.get(name) ?? {}
    if (!endpoint || !peer)
      throw new DefinitionError(['members', name], 'this node needs both an endpoint and a peer address')
    const listen = { endpoint, peer, ...config.listen }
    const insecure = config.insecure || flags.insecure === true
    const guarded = !isLoopback(listen.endpoint) && !insecure
    if (guarded && (!tls || config.tokens === false)) {
      const where = config.listen.endpoint ? ['listen', 'endpoint'] : ['members', name, 'endpoint']
      throw new DefinitionError(
        where,
        'any address but loopback needs tls and tokens, or else --insecure or insecure: true',
      )
    }
    const electionTimeoutMs = toMilliseconds(config.electionTimeout) ?? 0
    if (electionTimeoutMs < MIN_ELECTION_TIMEOUT_MS) {
      throw new DefinitionError(['electionTimeout'], `must be at least ${MIN_ELECTION_TIMEOUT_MS}ms`)
    }
    const folder = resolve(dirname(file))
    const beside = (relative: string): string => resolve(folder, relative)
    return {
      name,
      cluster,
      folder,
      dataFolder: beside(config.data),
      own: { endpoint, peer },
      listen,
      members,
      seeds,
      tls: tls && { cert: beside(tls.cert), key: beside(tls.key), ca: tls.ca && beside(tls.ca) },
      tokensRequired: config.tokens ?? guarded,
      insecure,
      hosts,
      origins,
      pathPrefix,
      settings: { ...DEFAULT_SETTINGS, electionTimeoutMs, checkpointEntries },
      history: config.history.enabled
        ? {
            maxAgeMs: toWaitMs(config.history.maxAge) ?? DEFAULT_HISTORY.maxAgeMs,
            maxBytes: config.history.maxSizeMiB * MIB,
          }
        : undefined,
      logLevel,
    }
  })
}
