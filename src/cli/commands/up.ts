import { createReadStream, statSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { createInterface } from 'node:readline'
import { printable } from '../../api/errors.js'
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
import { printError } from '../output.js'
import { stopSignal } from '../signals.js'
import { statusOf } from './status.js'

const POLL_MS = 50
/** How long `ready` waits for a slow node once the others have a leader. */
const STRAGGLER_MS = 5000
/** It stops its nodes first. */
const WATCHDOG_GRACE_MS = 12_000
const WARNING = 40
const WATCHDOG_LOG = 'watchdog.log'

interface Started extends LocalNode {
  /** Set when the process that this command started has ended. Null is a clean exit. */
  failure?: string | null
  /** From outside, or by the watchdog for being slow. It is started again, so it has not failed. */
  killed?: boolean
}

export async function up({ watchdog, ...options }: LocalClusterOptions & { watchdog: boolean }): Promise<void> {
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
  // These may not yet have left the notes by which the others are found.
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
    // This process stays even if every node dies.
    while (await pause(4 * POLL_MS, stop)) await log?.()
  } finally {
    over.abort()
    // The watchdog first, or it would start the nodes again.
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
      printError(`to start it again${lastWords ? ' once that is put right' : ''}: petrel serve --config ${configFile}`)
    })
  })
  console.log(printable(`${name}: clients ${endpoint}, peers ${peer}, pid ${(running ?? child)?.pid}, log ${logFile}`))
  return child && recordOf(child.pid ?? 0)
}

function startWatchdog(dir: string, stop: AbortSignal): ProcessRecord | undefined {
  const running = isRunning(readRunFile(dir, 'watchdog'))
  if (!running) disableRespawn(dir)
  // For when the nodes have died with it.
  void keepWatchdogAlive(dir, true, { warn: () => undefined }, stop)
  if (running) return undefined
  const flags = ['--dir', dir, '--log', join(dir, WATCHDOG_LOG)]
  return recordOf(spawnPetrel(['watchdog', ...flags], { stdio: ['ignore', 'ignore', 'inherit'] }).pid ?? 0)
}

/**
 * A watchdog that a node has started cannot write to this terminal, so all write to a file. The returned function prints
 * what has been added to it.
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

/** A node may be starting another just now. That one gets the lock after this, finds no note, and exits. */
async function stopWatchdog(dir: string): Promise<void> {
  for (;;) {
    await stopProcess(readRunFile(dir, 'watchdog'), WATCHDOG_GRACE_MS)
    // With a full disk or a deleted folder there is no lock to be had, by a watchdog either.
    const unlock = nodesIn(dir).length > 0 ? await lockNodes(dir).catch(() => null) : null
    if (unlock !== undefined) {
      disableRespawn(dir)
      return unlock?.()
    }
    await new Promise((wake) => setTimeout(wake, POLL_MS))
  }
}

/** Undefined if it is told to stop first. */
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
