import { setMaxListeners } from 'node:events'
import { existsSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { destination, type Logger, pino } from 'pino'
import { pause } from '../base/pause.js'
import { isRunning, recordOf } from '../base/processes.js'
import { loadConfig } from '../node/config.js'
import { readRunFile, removeRunFile, runFolderOf, writeRunFile } from '../node/run-files.js'
import { syncConfigBackups } from '../setup/config-backup.js'
import { configFileOf, FILES, nodesIn } from '../setup/layout.js'
import { tryLock } from '../storage/lock.js'
import { ManualRecoveryError, NodeSupervisor } from './node-supervisor.js'

const POLL_INTERVAL_MS = 500

export interface WatchdogOptions {
  /** The config file of a single node. Without it, `dir` names a folder of nodes. */
  config?: string
  dir?: string
  log?: string
  insecure?: boolean
  /** Whether nodes should restart the watchdog if it dies. Pass false when an init system does that. */
  revive: boolean
  /** Set when a node has started this watchdog to replace one that died. */
  revived?: boolean
}

/** Tries to take the lock whose holder may start and stop the nodes of the folder. */
export const lockNodes = (home: string): ReturnType<typeof tryLock> => tryLock(lockFolderOf(home))
const lockFolderOf = (home: string): string => join(runFolderOf(home), 'watchdog.lock')
const foldersIn = (home: string): string[] => [home, ...nodesIn(home).map((name) => join(home, name))]
const watchdogPidFileOf = (home: string): string => join(home, 'watchdog.pid')

/**
 * Keeps nodes running until `stop` aborts, and then stops them. If the watchdog is killed, the nodes go on running, and
 * the next watchdog takes them over.
 */
export async function runWatchdog(options: WatchdogOptions, stop: AbortSignal): Promise<void> {
  const home = resolve(options.dir ?? dirname(options.config ?? ''))
  // Every node that sees the watchdog die starts a new one, and only the first of those is needed. None is needed if
  // the run file is gone, as it is after `petrel up` has ended.
  const wanted = (): boolean => {
    const runFile = readRunFile(home, 'watchdog')
    return !options.revived || (runFile !== undefined && !isRunning(runFile))
  }
  if (!wanted()) return
  if (options.config !== undefined) await loadConfig(options.config, options)
  else if (syncConfigBackups(home).length === 0) throw new Error(`${options.dir} holds no nodes`)
  const unlock = await lockNodes(home)
  if (!unlock && !options.revived)
    throw new Error(`a watchdog is running already; its id is in ${watchdogPidFileOf(home)}`)
  try {
    if (unlock && wanted()) await new Watchdog(home, options).run(stop)
  } finally {
    await unlock?.()
  }
}

/** Removes the watchdog's run files, so that nodes do not start it again. */
export function disableRespawn(home: string): void {
  for (const folder of foldersIn(home)) removeRunFile(folder, 'watchdog')
  rmSync(watchdogPidFileOf(home), { force: true })
}

/** Runs one `NodeSupervisor` for each node, and notices nodes that are added to the folder. */
class Watchdog {
  private readonly supervisors = new Map<string, { supervisor: NodeSupervisor; done: Promise<void> }>()
  private readonly failed = new AbortController()
  private readonly logger: Logger
  private removed = false

  constructor(
    private readonly home: string,
    private readonly options: WatchdogOptions,
  ) {
    // Errors in writing the log are ignored, because the watchdog is needed most when the disk is full.
    const log = destination({ dest: options.log ?? 1, sync: true, maxLength: 1024 * 1024 }).on('error', () => undefined)
    this.logger = pino({ base: { watchdog: process.pid } }, log)
  }

  async run(stopped: AbortSignal): Promise<void> {
    const { home, options, failed } = this
    const rival = foldersIn(home)
      .map((folder) => readRunFile(folder, 'watchdog'))
      .find(isRunning)
    if (rival) throw new Error(`another watchdog, with the process id ${rival.pid}, has these nodes`)
    const stop = AbortSignal.any([stopped, failed.signal])
    setMaxListeners(0, stop)
    try {
      writeFileSync(watchdogPidFileOf(home), `${process.pid}\n`)
      this.logger.info(options.revived ? 'a new watchdog has taken over' : 'the watchdog has started')
      do {
        if (!existsSync(lockFolderOf(home)))
          throw new ManualRecoveryError(`${home} has been deleted, so its nodes are stopped`)
        if (!this.poll(stop)) break
      } while (await pause(POLL_INTERVAL_MS, stop))
    } catch (error) {
      failed.abort(error)
    }
    disableRespawn(home)
    await Promise.all([...this.supervisors.values()].map(({ done }) => done))
    if (failed.signal.aborted) throw failed.signal.reason
  }

  /** Starts supervising any new node, and restores missing run files. Returns false if its only node was removed. */
  private poll(stop: AbortSignal): boolean {
    const { home, options, supervisors } = this
    const { config } = options
    if (config !== undefined && this.removed) return false
    const files =
      config !== undefined ? [resolve(config)] : syncConfigBackups(home).map((name) => configFileOf(home, name))
    for (const folder of new Set([home, ...files.map(dirname)])) this.ensureRunFile(folder)
    for (const configFile of files) if (!supervisors.has(configFile)) this.supervise(configFile, stop)
    return true
  }

  private supervise(configFile: string, stop: AbortSignal): void {
    const { options, supervisors, logger } = this
    const several = options.config === undefined
    const supervisor = new NodeSupervisor({
      configFile,
      logFile: several ? join(dirname(configFile), FILES.log) : undefined,
      watched: true,
      insecure: options.insecure,
      retryForever: several,
      logger,
      neighbours: () => [...supervisors.values()].flatMap((other) => other.supervisor.config?.own.endpoint ?? []),
    })
    const done = supervisor.run(stop).then(
      () => {
        if (stop.aborted) return
        this.removed = true
        supervisors.delete(configFile)
      },
      (error: unknown) => this.failed.abort(error),
    )
    supervisors.set(configFile, { supervisor, done })
  }

  private ensureRunFile(folder: string): void {
    const runFile = readRunFile(folder, 'watchdog')
    if (isRunning(runFile)) return
    const { config, log, insecure, revive } = this.options
    const flags = [
      ...(config === undefined ? ['--dir', this.home] : ['--config', resolve(config)]),
      ...(log === undefined ? [] : ['--log', resolve(log)]),
      ...(insecure ? ['--insecure'] : []),
    ]
    writeRunFile(folder, 'watchdog', { ...recordOf(process.pid), revive: revive ? flags : undefined })
  }
}
