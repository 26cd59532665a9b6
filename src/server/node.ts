import { rm, writeFile } from 'node:fs/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { type Logger, pino } from 'pino'
import { systemClock } from '../base/clock.js'
import { Machine } from '../machine/machine.js'
import { Gateway } from '../replica/gateway.js'
import { Replica } from '../replica/replica.js'
import { openDataFolder } from '../storage/data-folder.js'
import { PeerNetwork } from '../transport/peer-network.js'
import { parseAddress } from '../wire/address.js'
import { serveClients } from './client-port.js'
import type { NodeConfig } from './config.js'
import { tuneForServing } from './engine.js'
import { shrinkHeap } from './heap.js'
import { checkPortFree } from './ports.js'
import { ThreadedProtocolReader } from './protocol-reader.js'

const HAND_OVER_POLL_MS = 5

/** Runs one node until `stop` aborts. Rejects if it cannot start, or when its disk or an invariant fails. */
export async function runNode(config: NodeConfig, stop: AbortSignal): Promise<void> {
  const logger = pino({ level: config.logLevel, base: { node: config.name, pid: process.pid } })
  const cleanUps: (() => unknown)[] = []
  try {
    let finish: (failure?: { error: unknown }) => void = () => undefined
    const finished = new Promise<{ error: unknown } | undefined>((resolve) => (finish = resolve))
    stop.addEventListener('abort', () => finish())
    const replica = await start(config, logger, cleanUps, (error) => finish({ error }))
    const failure = stop.aborted ? undefined : await finished
    if (failure) {
      logger.fatal({ err: failure.error }, 'stopping after a failure')
      throw failure.error
    }
    logger.info('stopping')
    await handOver(replica, config.settings.electionTimeoutMs)
  } finally {
    for (const cleanUp of cleanUps.reverse()) await cleanUp()
  }
}

async function start(
  config: NodeConfig,
  logger: Logger,
  cleanUps: (() => unknown)[],
  onFailure: (error: unknown) => void,
): Promise<Replica> {
  const { name, own, members, settings, dataFolder, pidFile } = config
  const machine = new Machine()
  const { identity, privateKey, stored, disk } = await openDataFolder(dataFolder, (records) =>
    machine.store.load(records),
  )
  cleanUps.push(() => disk.close())
  const { id, cluster } = identity
  if (identity.name !== name) throw new Error(`the data folder ${dataFolder} belongs to ${identity.name}, not ${name}`)
  // Both before any peer is heard, so that a node that cannot serve changes nothing. libp2p's own error is opaque.
  await checkPortFree(own.endpoint)
  await checkPortFree(own.peer)

  const network = await PeerNetwork.start({
    id,
    cluster,
    privateKey,
    logger,
    listen: parseAddress(own.peer),
    addressOf: (member) => parseAddress(members.get(member.name)?.peer ?? member.peer),
  })
  cleanUps.push(() => network.stop())
  const parts = { clock: systemClock, random: Math.random, disk, network, logger }
  const replica = new Replica({ id, stored, machine, settings, onFailure, onShrunk: shrinkHeap, ...parts })
  cleanUps.push(() => replica.stop())
  tuneForServing()

  const protocols = new ThreadedProtocolReader()
  cleanUps.push(() => protocols.close())
  const endpoints = new Map([...members].map(([member, { endpoint }]) => [member, endpoint]))
  cleanUps.push(await serveClients(own.endpoint, new Gateway({ cluster, replica, protocols, logger, endpoints })))

  await writeFile(pidFile, `${process.pid}\n`)
  cleanUps.push(() => rm(pidFile, { force: true }))
  logger.info({ ...own, checkpoint: stored.checkpoint.index, entries: stored.entries.length }, 'serving')
  return replica
}

async function handOver(replica: Replica, timeoutMs: number): Promise<void> {
  if (!replica.transferLeadership()) return
  const { raft } = replica
  const deadline = systemClock.now() + timeoutMs
  while ((raft.leader ?? raft.id) === raft.id && systemClock.now() < deadline) await sleep(HAND_OVER_POLL_MS)
}
