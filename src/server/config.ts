import { dirname, resolve } from 'node:path'
import { z } from 'zod'
import { toMilliseconds } from '../base/duration.js'
import { readTextFile } from '../base/text-file.js'
import { DEFAULT_SETTINGS, type ReplicaSettings } from '../replica/replica.js'
import { compileRanges } from '../spec/address-ranges.js'
import { parseShape, Problem } from '../spec/problem.js'
import { readYaml } from '../spec/yaml-file.js'
import { isAddress, parseAddress } from '../wire/address.js'
import { durationSchema, nameSchema } from '../wire/protocol.js'

const MAX_CONFIG_BYTES = 64 * 1024
const MIN_ELECTION_TIMEOUT_MS = 50

const address = z.string().refine(isAddress, 'expected host:port, such as 127.0.0.1:7401')
const addresses = z.strictObject({
  endpoint: address.describe('Where it serves clients, as host:port.'),
  peer: address.describe('Where the other nodes reach it, as host:port.'),
})

export const configSchema = z.strictObject({
  name: nameSchema.describe('Which of the members this node is.'),
  data: z.string().min(1).default('data').describe('The data folder, relative to this file.'),
  members: z.record(nameSchema, addresses).describe('The addresses of each node, by name.'),
  insecure: z.boolean().default(false).describe('Allows serving clients, who are not authenticated, beyond loopback.'),
  electionTimeout: durationSchema
    .default(DEFAULT_SETTINGS.electionTimeoutMs)
    .describe('How long a leader may be silent before an election.'),
  checkpointEntries: z
    .int()
    .min(1)
    .default(DEFAULT_SETTINGS.checkpointEntries)
    .describe('How many log entries are applied between checkpoints.'),
  logLevel: z
    .enum(['debug', 'info', 'warn', 'error', 'silent'])
    .default('info')
    .describe('The least severe messages that are logged.'),
})

export type Addresses = z.infer<typeof addresses>

export interface NodeConfig {
  name: string
  dataFolder: string
  pidFile: string
  own: Addresses
  /** Where each member listens. Who the members are is the cluster's to say, not this file's. */
  members: Map<string, Addresses>
  settings: ReplicaSettings
  logLevel: string
}

const isLoopbackAddress = compileRanges(['127.0.0.0/8', '::1'], [])

export async function loadConfig(file: string): Promise<NodeConfig> {
  return readYaml(await readTextFile(file, MAX_CONFIG_BYTES), file, (value) => {
    const keysAt = (path: unknown[]): string[] => Object.keys((path.length === 0 ? configSchema : addresses).shape)
    const { name, data, insecure, checkpointEntries, logLevel, ...config } = parseShape(configSchema, value, keysAt)
    const members = new Map(Object.entries(config.members))
    const own = members.get(name)
    if (!own) throw new Problem(['name'], 'this node is not listed under members')
    const { host } = parseAddress(own.endpoint)
    if (!insecure && host !== 'localhost' && !isLoopbackAddress(host)) {
      const risk = 'clients are not authenticated, so any address but loopback needs insecure: true'
      throw new Problem(['members', name, 'endpoint'], risk)
    }
    const electionTimeoutMs = toMilliseconds(config.electionTimeout) ?? 0
    if (electionTimeoutMs < MIN_ELECTION_TIMEOUT_MS) {
      throw new Problem(['electionTimeout'], `must be at least ${MIN_ELECTION_TIMEOUT_MS}ms`)
    }
    const settings = { ...DEFAULT_SETTINGS, electionTimeoutMs, checkpointEntries }
    const folder = dirname(file)
    return {
      name,
      dataFolder: resolve(folder, data),
      pidFile: resolve(folder, 'pid'),
      own,
      members,
      settings,
      logLevel,
    }
  })
}
