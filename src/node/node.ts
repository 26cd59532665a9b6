// Assembles one node from its parts (storage, peer network, replica, client service and front ends), and runs it.
import { rm, writeFile } from 'node:fs/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { type Logger, pino } from 'pino'
import { parseAddress } from '../api/address.js'
import { compileClientMessage } from '../api/frames.js'
import { CLUSTER_VERSION, describeWaitingUpgrade } from '../api/versions.js'
import { messageOf } from '../base/assert.js'
import { systemClock } from '../base/clock.js'
import { CorruptionError } from '../base/corruption.js'
import { recordOf } from '../base/processes.js'
import { NodeCounters } from '../frontends/http/node-counters.js'
import { Gateway } from '../frontends/websocket/gateway.js'
import { Machine } from '../machine/machine.js'
import { openVerified } from '../replica/apply.js'
import { Replica } from '../replica/replica.js'
import { Evidence } from '../replica/rollback/evidence.js'
import { CLIENT_SHARE_OF_HEAP } from '../service/client-memory.js'
import { ClientService } from '../service/client-service.js'
import { HeapReporter } from '../service/heap-reporter.js'
import { saveHistoryFirst } from '../service/history/checkpoint-gate.js'
import { HistoryStore } from '../service/history/store.js'
import { WorkCounters } from '../service/metrics/work-counters.js'
import { WorkSurveyor } from '../service/metrics/work-survey.js'
import { WallClockReporter } from '../service/wall-clock-reporter.js'
import { ScheduleTicker } from '../service/schedules/ticker.js'
import { MACHINE_TYPE, type NodeReplica } from '../service/state-machine.js'
import { openDataFolder, openEvidenceFile } from '../storage/data-folder.js'
import { folderStatusOf, isCorruption, writeMarker, rootCauseOf } from '../storage/folder-status.js'
import { HistoryFolder } from '../storage/history-folder.js'
import { scrub, watchFiles } from '../storage/scrubber.js'
import { PeerNetwork } from '../transport/peer-network.js'
import { AcceptPriority } from './accept-priority.js'
import { serveClients } from './client-port.js'
import type { NodeConfig } from './config.js'
import { ThreadedDefinitionCompiler } from './definition-compiler.js'
import { heapLimitBytes, retainedLogBytesFor } from './heap-limit.js'
import { HeapShrinker, shrinkHeap } from './heap-shrinker.js'
import { checkPortFree, coverOtherFamily, logExtraAddress } from './listen.js'
import { keepWatchdogAlive, WATCHED } from './respawn-watchdog.js'
import { readRunFile, pidFileOf, writeRunFile } from './run-files.js'
import { Certificate } from './tls.js'
import { tuneForServing } from './v8-tuning.js'

const TRANSFER_POLL_MS = 5
const REMOVED = 'this node has been removed from its cluster'

type ExitReason = 'stopped' | 'removed' | { error: unknown }

/** The context of one run of a node, from its start until it has shut down. */
interface NodeRun {
  config: NodeConfig
  logger: Logger
  end(ending: ExitReason): void
  /** This signal aborts when the run is over. */
  over: AbortSignal
  /** These functions run in reverse order when the run is over. */
  cleanUps: (() => unknown)[]
}

/**
 * Runs one node until `stop` aborts or it is removed. Rejects if it cannot start, or when its disk or an invariant fails,
 * and with a CorruptionError if its data cannot be trusted.
 */
export async function runNode(config: NodeConfig, stop: AbortSignal): Promise<void> {
  const logger = pino({ level: config.logLevel, base: { node: config.name, pid: process.pid } })
  const { dataFolder } = config
  const condition = folderStatusOf(dataFolder)
  if (condition.is === 'removed') return logger.info({ reason: condition.reason }, REMOVED)
  const over = new AbortController()
  const run: NodeRun = { config, logger, end: () => undefined, over: over.signal, cleanUps: [] }
  const ended = new Promise<ExitReason>((resolve) => (run.end = resolve))
  stop.addEventListener('abort', () => run.end('stopped'))
  if (stop.aborted) run.end('stopped')
  try {
    const replica = await start(run)
    const ending = await ended
    if (typeof ending === 'object') {
      logger.fatal({ err: ending.error }, 'stopping after a failure')
      throw ending.error
    }
    logger.info(ending === 'removed' ? REMOVED : 'stopping')
    if (ending === 'removed') await writeMarker(dataFolder, 'removed', REMOVED)
    else await transferLeadership(replica, config.settings.electionTimeoutMs)
  } catch (error) {
    if (!isCorruption(error)) throw error
    const reason = messageOf(rootCauseOf(error))
    if (folderStatusOf(dataFolder).is === 'present') await writeMarker(dataFolder, 'damaged', reason)
    throw new CorruptionError(
      `the data folder ${dataFolder} is damaged: ${reason}; "petrel watchdog" replaces such a member`,
    )
  } finally {
    over.abort()
    for (const cleanUp of run.cleanUps.reverse()) await cleanUp()
  }
}

async function start(run: NodeRun): Promise<NodeReplica> {
  const { config, logger, over, cleanUps } = run
  const { name, own, listen, members, settings, folder, dataFolder, tokensRequired, insecure } = config
  const onFailure = (error: unknown): void => run.end({ error })
  const certificate = config.tls && (await Certificate.load(config.tls, logger))
  const machine = new Machine()
  const { identity, privateKey, stored, disk, writes } = await openDataFolder(dataFolder, (records) =>
    machine.store.load(records),
  )
  cleanUps.push(() => disk.close())
  const { id, cluster } = identity
  if (identity.name !== name) throw new Error(`the data folder ${dataFolder} belongs to ${identity.name}, not ${name}`)
  if (cluster !== (config.cluster ?? cluster)) throw new Error(`the data folder ${dataFolder} is of another cluster`)
  // Both ports are checked before any peer is heard, so that a node that cannot serve changes nothing. The check also
  // gives a clearer error than libp2p does.
  const clientAddresses = await checkPortFree(listen.endpoint)
  const peerAddresses = await checkPortFree(listen.peer)
  const evidenceFile = await openEvidenceFile(dataFolder)
  cleanUps.push(() => evidenceFile.close())
  const evidence = await Evidence.open(evidenceFile, writes, Math.random)
  const found = { checkpoint: stored.checkpoint.index, entries: stored.entries.length }
  writeRunFile(folder, 'node', { ...recordOf(process.pid), found })
  const watched = process.env[WATCHED] !== undefined
  for (const task of [
    watchFiles(dataFolder, over),
    scrub(() => openVerified(disk, MACHINE_TYPE.createHasher()), over),
    keepWatchdogAlive(folder, watched, logger, over),
  ]) {
    task.catch(onFailure)
  }

  // The message schema is compiled now, because later the first client would stall a node that its peers count on.
  compileClientMessage()
  const network = await PeerNetwork.start({
    id,
    cluster,
    privateKey,
    logger,
    listen: peerAddresses,
    addressOf: (member) => parseAddress(members.get(member.name)?.peer ?? member.peer),
  })
  cleanUps.push(() => network.stop())
  const historyStore = await openHistory(run, cluster)
  const counters = new NodeCounters()
  const heapBytes = heapLimitBytes()
  const acceptPriority = new AcceptPriority()
  const parts = {
    clock: acceptPriority.clock,
    random: Math.random,
    disk: saveHistoryFirst(counters.timed(disk), historyStore),
    network,
    logger,
  }
  const replica: NodeReplica = new Replica({
    id,
    stored,
    machine,
    machineType: MACHINE_TYPE,
    settings: { ...settings, retainedLogBytes: retainedLogBytesFor(heapBytes, settings.retainedLogBytes) },
    ...parts,
    evidence,
    onFailure,
    onRemoved: () => run.end('removed'),
    onMembers: () =>
      void writeRunFile(
        folder,
        'endpoints',
        service.view.committed().members.map(({ endpoint }) => endpoint),
      ),
    onCompacted: () => heapShrinker.request(),
  })
  cleanUps.push(() => replica.stop())
  const workCounters = new WorkCounters(replica)
  const workSurveyor = new WorkSurveyor(replica, workCounters, Date.now)
  const heapReporter = new HeapReporter(replica, systemClock, heapBytes)
  cleanUps.push(() => heapReporter.stop())
  const heapShrinker = new HeapShrinker(replica, systemClock, shrinkHeap)
  cleanUps.push(() => heapShrinker.stop())
  const scheduleTicker = new ScheduleTicker(replica, systemClock, Date.now)
  cleanUps.push(() => scheduleTicker.stop())
  const wallClockReporter = new WallClockReporter(replica, systemClock, Date.now)
  cleanUps.push(() => wallClockReporter.stop())
  tuneForServing()

  const compiler = new ThreadedDefinitionCompiler()
  cleanUps.push(() => compiler.close())
  const service: ClientService = new ClientService({
    cluster,
    replica,
    compiler,
    wallClock: Date.now,
    historyStore,
    recoveries: () => readRunFile(folder, 'recoveries'),
    relay: network.relay,
    logger,
    clock: systemClock,
    clientMemoryBytes: Math.floor(CLIENT_SHARE_OF_HEAP * heapBytes),
    addresses: members,
    tokensRequired,
  })
  const clientPort = serveClients(
    { cluster, config, replica, service, network, certificate, counters, workCounters, workSurveyor, logger },
    new Gateway(service, systemClock, logger),
    acceptPriority,
  )
  cleanUps.push(() => clientPort.close())
  for (const address of clientAddresses) await clientPort.listen(address)
  for (const address of [...clientAddresses.slice(1), ...peerAddresses.slice(1)]) logExtraAddress(logger, address)
  for (const covering of [
    coverOtherFamily(
      { listening: listen.endpoint, advertised: own.endpoint, insecure },
      (ip) => clientPort.listen(ip),
      logger,
      over,
    ),
    coverOtherFamily(
      { listening: listen.peer, advertised: own.peer, insecure },
      (ip) => network.listenOn(ip),
      logger,
      over,
    ),
  ]) {
    covering.catch((error: unknown) => logger.warn({ err: error }, "cannot listen on an address of this node's name"))
  }

  await writeFile(pidFileOf(folder), `${process.pid}\n`)
  cleanUps.push(() => rm(pidFileOf(folder), { force: true }))
  logger.info({ ...own, memberId: id, ...found }, 'serving')
  logWaitingUpgrade(replica, logger)
  return replica
}

async function openHistory({ config, logger, cleanUps }: NodeRun, cluster: string): Promise<HistoryStore | undefined> {
  if (!config.history) return undefined
  const files = new HistoryFolder(config.dataFolder)
  const store = await HistoryStore.open({
    files,
    cluster,
    settings: config.history,
    clock: systemClock,
    wallClock: Date.now,
    logger,
  })
  cleanUps.push(() => store?.close())
  return store
}

/**
 * Logs that an upgrade is waiting, once the node has caught up. Until then, its log may hold an upgrade that it has not
 * applied.
 */
function logWaitingUpgrade(replica: NodeReplica, logger: Logger): void {
  if (replica.machine.settings.version === CLUSTER_VERSION) return
  replica.read((current) => {
    const { version } = replica.machine.settings
    if (!current) logWaitingUpgrade(replica, logger)
    else if (version < CLUSTER_VERSION) logger.warn({ version }, describeWaitingUpgrade(version, CLUSTER_VERSION))
  })
}

/**
 * Hands leadership to another member, if this node leads, so that stopping does not leave the cluster waiting for an
 * election.
 */
async function transferLeadership(replica: NodeReplica, timeoutMs: number): Promise<void> {
  if (!replica.transferLeadership()) return
  const { raft } = replica
  const deadline = systemClock.now() + timeoutMs
  while ((raft.leader ?? raft.id) === raft.id && systemClock.now() < deadline) await sleep(TRANSFER_POLL_MS)
}
