// `petrel up` runs a local cluster in the foreground: a process for each node, and a watchdog.
import { createReadStream, statSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { createInterface } from 'node:readline'
import type { Command } from 'commander'
import { printable } from '../../api/errors.js'
import { DEFAULT_NODE_COUNT, DEFAULT_PORT } from '../../api/limits.js'
import { pause } from '../../base/pause.js'
import { isRunning, type ProcessRecord, recordOf } from '../../base/processes.js'
import { loadConfig } from '../../node/config.js'
import { sizeHeapsOfNodes } from '../../node/heap-limit.js'
import { keepWatchdogAlive, spawnPetrel } from '../../node/respawn-watchdog.js'
import { readRunFile, runFolderOf } from '../../node/run-files.js'
import { FILES, nodesIn } from '../../setup/layout.js'
import { type LocalClusterOptions, type LocalNode, prepareLocalCluster } from '../../setup/local-cluster.js'
import { accessOf } from '../../setup/node-access.js'
import { isHeld, tryLock } from '../../storage/lock.js'
import { lastErrorIn, launchNode, runningNodeIn, stopProcess } from '../../watchdog/node-process.js'
import { disableRespawn, lockNodes } from '../../watchdog/watchdog.js'
import { DEFAULT_DIR, nodeCount, portNumber } from '../options.js'
import { printError } from '../output.js'
import { stopSignal } from '../signals.js'
import { statusOf } from './status.js'

const POLL_MS = 50
/** Once the cluster has a leader, the `ready` line waits at most this long for a slow node or watchdog. */
const STRAGGLER_MS = 5000
/** The watchdog gets this long to exit, since it stops its nodes first. */
const WATCHDOG_GRACE_MS = 12_000
/** This is the number of pino's level `warn`. */
const WARNING = 40
const WATCHDOG_LOG = 'watchdog.log'

interface Started extends LocalNode {
  /** This is set once the process that `up` started has ended: to the error's text, or to null after a clean exit. */
  failure?: string | null
  /**
   * The process was killed, by hand or by the watchdog for being slow. The watchdog restarts it, so this is no failure.
   */
  killed?: boolean
}

export function defineUp(command: Command): void {
  command
    .option('--nodes <count>', `how many nodes a new cluster has (default: ${DEFAULT_NODE_COUNT})`, nodeCount)
    .option('--dir <folder>', 'where the cluster keeps its data', DEFAULT_DIR)
    .option(
      '--port <port>',
      `the first client port; peer ports are 100 higher (default: ${DEFAULT_PORT}, or the cluster's earlier port)`,
      portNumber,
    )
    .option('--no-watchdog', 'do not restart nodes that die')
    .action(up)
}

async function up({ watchdog, ...options }: LocalClusterOptions & { watchdog: boolean }): Promise<void> {
  const dir = resolve(options.dir)
  const lock = join(runFolderOf(dir), 'up.lock')
  const inUse = new Error(`${options.dir} is in use by another process, which is another "petrel up"`)
  if (await isHeld(lock)) throw inUse
  const nodes: Started[] = await prepareLocalCluster({ ...options, adopt: watchdog })
  const unlock = await tryLock(lock)
  if (!unlock) throw inUse
  sizeHeapsOfNodes(nodes.length)
  const over = new AbortController()
  const stop = AbortSignal.any([stopSignal(), over.signal])
  // Running processes are found by their run files. A child that has just started may not have written one yet, so the
  // children are also remembered here.
  const children: { nodes: (ProcessRecord | undefined)[]; watchdog?: ProcessRecord } = { nodes: [] }
  try {
    if (!watchdog) await stopWatchdog(dir)
    for (const node of nodes) children.nodes.push(start(node, watchdog, stop))
    const log = watchdog ? relayOf(join(dir, WATCHDOG_LOG)) : undefined
    if (watchdog) children.watchdog = startWatchdog(dir, stop)
    const leader = await awaitLeader(nodes, () => !watchdog || isRunning(readRunFile(dir, 'watchdog')), log, stop)
    if (leader !== undefined) {
      console.log(`ready: ${leader} leads; PETREL_ENDPOINTS=${nodes.map(({ endpoint }) => endpoint).join(',')}`)
    }
    // `up` keeps running until it is told to stop, even if every node dies.
    while (await pause(4 * POLL_MS, stop)) await log?.()
  } finally {
    over.abort()
    // The watchdog is stopped first, or it would start the nodes again.
    await stopProcess(children.watchdog, WATCHDOG_GRACE_MS)
    await stopWatchdog(dir)
    await Promise.all(children.nodes.map((node) => stopProcess(node)))
    await Promise.all(nodesIn(dir).map((name) => stopProcess(runningNodeIn(join(dir, name)))))
    await unlock()
  }
}

function start(node: Started, watched: boolean, stop: AbortSignal): ProcessRecord | undefined {
  const { name, endpoint, peer, folder, configFile } = node
  const logFile = join(folder, FILES.log)
  const running = runningNodeIn(folder)
  const child = running ? undefined : launchNode({ configFile, logFile, watched })
  child?.once('exit', (code, signal) => {
    node.killed = watched && signal === 'SIGKILL'
    if (node.killed) return
    void (code ? lastErrorIn(logFile) : Promise.resolve(undefined)).then((lastWords) => {
      const report = `${name} has stopped (${signal ?? `exit ${code}`})${lastWords ? `: ${lastWords}` : ''}`
      node.failure = code === 0 ? null : report
      if (stop.aborted || watched) return
      printError(report)
      printError(`to start it again${lastWords ? ' once that is fixed' : ''}: petrel serve --config ${configFile}`)
    })
  })
  console.log(printable(`${name}: clients ${endpoint}, peers ${peer}, pid ${(running ?? child)?.pid}, log ${logFile}`))
  return child && recordOf(child.pid ?? 0)
}

function startWatchdog(dir: string, stop: AbortSignal): ProcessRecord | undefined {
  const running = isRunning(readRunFile(dir, 'watchdog'))
  if (!running) disableRespawn(dir)
  // Nodes normally restart a dead watchdog. `up` does so too, in case the nodes have died together with it.
  void keepWatchdogAlive(dir, true, { warn: () => undefined }, stop)
  if (running) return undefined
  const flags = ['--dir', dir, '--log', join(dir, WATCHDOG_LOG)]
  return recordOf(spawnPetrel(['watchdog', ...flags], { stdio: ['ignore', 'ignore', 'inherit'] }).pid ?? 0)
}

/**
 * Returns a function that prints what has been added to the watchdog's log. Every watchdog logs to that file, because a
 * watchdog that a node has restarted cannot write to this terminal.
 */
function relayOf(file: string): () => Promise<void> {
  const sizeNow = (): number => statSync(file, { throwIfNoEntry: false })?.size ?? 0
  let start = sizeNow()
  return async () => {
    const end = sizeNow()
    const lines = end > start ? createInterface(createReadStream(file, { start, end: end - 1 })) : []
    start = end
    for await (const line of lines) {
      const [, level, text] = /^\{"level":(\d+),.*"msg":("(?!the watchdog has started).*")\}$/.exec(line) ?? []
      if (text === undefined) continue
      if (Number(level) >= WARNING) printError(JSON.parse(text) as string)
      else console.log(printable(JSON.parse(text) as string))
    }
  }
}

/**
 * Stops the watchdog for good, although the nodes restart a watchdog that dies:
 * 1. A node sees that the watchdog is gone, and starts another.
 * 2. If the new watchdog gets the nodes' lock first, the next round of the loop stops it too.
 * 3. If this function gets the lock first, it disables respawning before it unlocks. The new watchdog then gets the
 *    lock, finds respawning disabled, and exits.
 */
async function stopWatchdog(dir: string): Promise<void> {
  for (;;) {
    await stopProcess(readRunFile(dir, 'watchdog'), WATCHDOG_GRACE_MS)
    // If the disk is full or the folder is deleted, the lock cannot be taken, and no watchdog can take it either.
    const unlock = nodesIn(dir).length > 0 ? await lockNodes(dir).catch(() => null) : null
    if (unlock !== undefined) {
      disableRespawn(dir)
      return unlock?.()
    }
    await new Promise((wake) => setTimeout(wake, POLL_MS))
  }
}

/** Waits until the cluster is ready, and returns the leader's name. Returns undefined if `stop` aborts first. */
async function awaitLeader(
  nodes: Started[],
  watchdogReady: () => boolean,
  relay: (() => Promise<void>) | undefined,
  stop: AbortSignal,
): Promise<string | undefined> {
  const access = nodes[0] && (await accessOf(await loadConfig(nodes[0].configFile)))
  let ledSince = Infinity
  while (await pause(POLL_MS, stop)) {
    if (nodes.some(({ killed }) => killed)) await relay?.()
    const alive = nodes.filter(({ failure }) => failure === undefined)
    const failures = nodes.flatMap(({ failure }) => failure ?? [])
    if (alive.length <= failures.length) {
      const count = `only ${alive.length} of ${nodes.length} nodes could start, which is no majority`
      throw new Error([count, ...failures].join('. ') + '. If their data is lost, see "petrel recover --help"')
    }
    const endpoints = alive.map(({ endpoint }) => endpoint)
    const status = await statusOf(endpoints, access).catch(() => undefined)
    if (!status?.leader) continue
    ledSince = Math.min(ledSince, performance.now())
    const joined = status.nodes.filter(({ applied }) => applied !== null && applied > 0).length
    if ((joined >= alive.length && watchdogReady()) || performance.now() - ledSince > STRAGGLER_MS) return status.leader
  }
  return undefined
}
