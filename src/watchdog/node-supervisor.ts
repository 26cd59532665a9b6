import type { ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { dirname } from 'node:path'
import type { Logger } from 'pino'
import { messageOf } from '../base/assert.js'
import { pause } from '../base/pause.js'
import { isRunning, type ProcessRecord, recordOf, signalProcess } from '../base/processes.js'
import { loadConfig, type NodeConfig } from '../node/config.js'
import { readRunFile, writeRunFile } from '../node/run-files.js'
import { folderStatusOf, writeMarker } from '../storage/folder-status.js'
import { HealthMonitor } from './health-monitor.js'
import { lastErrorIn, type Launch, launchNode, runningNodeIn, stopProcess } from './node-process.js'

const BACKOFF_MS = { first: 100, max: 8000 }
/** A run that lasts this long resets the backoff. */
const STEADY_MS = 10_000
const POLL_INTERVAL_MS = 50
/**
 * After this many crashes in a row at start, the data counts as damaged. LevelDB trusts the lengths in its files, so
 * some corruption crashes it before any checksum can be verified.
 */
export const CRASHES_THAT_MEAN_DAMAGE = 3
/** The signals that count as such a crash. SIGABRT is left out, because V8 also ends with it when memory runs out. */
export const CRASHES: unknown[] = ['SIGSEGV', 'SIGBUS']
const MAX_REPLACEMENT_TRIES = 3

export interface NodeSupervisorOptions extends Launch {
  logger: Logger
  /** Returns the endpoints of the nodes that this watchdog supervises. */
  neighbours(): string[]
  /** Whether to go on trying to replace the member after a `ManualRecoveryError`, or else to give up. */
  retryForever: boolean
}

/** The watchdog cannot fix the problem. The message says what an operator must do. */
export class ManualRecoveryError extends Error {}

/** Keeps one node running: it restarts the node when it exits or hangs, and replaces its member if its data is lost. */
export class NodeSupervisor {
  config: NodeConfig | undefined
  private process: ProcessRecord | undefined
  private backoffMs = BACKOFF_MS.first
  private crashesAtStart = 0
  private failedReplacements = 0
  private lastLoggedError = ''
  /** Why the node must be restarted. The reason is recorded in the `recoveries` run file at the next start. */
  private lastFailure: string | undefined
  private readonly folder: string

  constructor(private readonly options: NodeSupervisorOptions) {
    this.folder = dirname(options.configFile)
  }

  /** Supervises the node until it has been removed from its cluster, or until `stop` aborts, which stops the node. */
  async run(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      const began = performance.now()
      try {
        if ((await this.superviseOneRun(stop)) === 'removed')
          return this.log('info', 'has been removed from the cluster')
      } catch (error) {
        if (error instanceof ManualRecoveryError && !this.options.retryForever) throw error
        if (!stop.aborted && messageOf(error) !== this.lastLoggedError) this.log('error', messageOf(error))
        this.lastLoggedError = messageOf(error)
      }
      if (performance.now() - began > STEADY_MS) this.backoffMs = BACKOFF_MS.first
      await pause(this.backoffMs, stop)
      this.backoffMs = Math.min(2 * this.backoffMs, BACKOFF_MS.max)
    }
    await stopProcess(isRunning(this.process) ? this.process : runningNodeIn(this.folder))
  }

  /** Starts the node, or finds it running, and watches it until its process ends. */
  private async superviseOneRun(stop: AbortSignal): Promise<'removed' | undefined> {
    const { configFile, insecure } = this.options
    const config = (this.config = await loadConfig(configFile, { insecure }).catch((error: unknown) => {
      throw new Error(`cannot be started: ${messageOf(error)}`)
    }))
    const first = this.process === undefined
    let child: ChildProcess | undefined
    const running = isRunning(this.process) ? this.process : runningNodeIn(this.folder)
    if (running) {
      this.log('debug', 'is running, and is now watched', { nodePid: running.pid })
      // Something else has started the node, so an earlier failure is not the reason for the next restart.
      this.lastFailure = undefined
    } else {
      if (!(await this.hasData(config, stop))) return 'removed'
      if (stop.aborted) return undefined
      this.countRecovery()
      child = launchNode(this.options)
      this.log('info', first ? 'is starting' : 'is starting again, to check its data and rejoin', {
        nodePid: child.pid,
      })
    }
    const record = (this.process = running ?? recordOf(child?.pid ?? 0))
    const served = await this.watch(config, record, child !== undefined, stop)
    if (stop.aborted) return undefined
    if (folderStatusOf(config.dataFolder).is === 'removed') return 'removed'
    await this.noteEnd(config, child, served)
    return undefined
  }

  /** Replaces the member if its data is missing or damaged. Returns false if the node has been removed. */
  private async hasData(config: NodeConfig, stop: AbortSignal): Promise<boolean> {
    const { is, reason } = folderStatusOf(config.dataFolder)
    if (is === 'present' || is === 'removed') return is === 'present'
    if (this.failedReplacements === 0)
      this.log('warn', `has lost its data (${reason}), so its member is being replaced`)
    try {
      // The module is loaded late, because it imports most of a node's code, which a watchdog does not otherwise need.
      const { replaceThroughQuorum } = await import('./replacement.js')
      const done = await replaceThroughQuorum(config, this.options.neighbours(), stop)
      this.failedReplacements = 0
      if (done) this.lastFailure = 'it had lost its data, and was replaced'
      const kept = done?.setAside ? `, and its old data is in ${done.setAside}` : ''
      if (done) this.log('info', `has joined again as member ${done.memberId}${kept}`, done)
      return done !== undefined
    } catch (error) {
      const problem = `cannot be replaced: ${messageOf(error)}`
      if (++this.failedReplacements < MAX_REPLACEMENT_TRIES) throw new Error(problem)
      const remedy =
        'Bring a majority of the other members back. If they are lost for good, found a new cluster ' +
        'with "petrel recover" from a member that has its data, or with "petrel restore" from a backup'
      throw new ManualRecoveryError(`${problem}. ${remedy}`)
    }
  }

  /** Waits for the process to end, and kills it if it hangs. Returns whether the node ever accepted a connection. */
  private async watch(
    config: NodeConfig,
    record: ProcessRecord,
    launched: boolean,
    stop: AbortSignal,
  ): Promise<boolean> {
    const ended = new AbortController()
    const monitor = new HealthMonitor(config, record.pid, launched, {
      ready: () => launched && this.logRecovered(),
      spared: (reason) => this.log('warn', `fails its health check, and is left running since ${reason}`),
    })
    const killing = monitor.untilHung(ended.signal).then((hung) => {
      if (!hung || !isRunning(record)) return
      this.log('warn', hung === 'disk' ? 'is being killed, since its disk hangs' : 'is being killed, since it hangs')
      this.lastFailure = hung === 'disk' ? 'its disk hung, and it was killed' : 'it hung, and was killed'
      signalProcess(record.pid, 'SIGKILL')
    })
    while (isRunning(record) && (await pause(POLL_INTERVAL_MS, stop)));
    ended.abort()
    await killing
    return monitor.hasListened
  }

  private countRecovery(): void {
    if (this.lastFailure === undefined) return
    const count = (readRunFile(this.folder, 'recoveries')?.count ?? 0) + 1
    writeRunFile(this.folder, 'recoveries', { count, at: Date.now(), reason: this.lastFailure })
    this.lastFailure = undefined
  }

  private logRecovered(): void {
    const { checkpoint = 0, entries = 0 } = readRunFile(this.folder, 'node')?.found ?? {}
    const found = `a checkpoint at entry ${checkpoint} and ${entries} log entries`
    this.log('info', `is serving: it verified ${found}, and has caught up with the cluster`, { checkpoint, entries })
    this.lastLoggedError = ''
  }

  private async noteEnd({ dataFolder }: NodeConfig, child: ChildProcess | undefined, served: boolean): Promise<void> {
    // A process disappears a moment before its parent receives the exit status.
    if (child?.pid !== undefined && child.exitCode === null && child.signalCode === null) await once(child, 'exit')
    const how = child ? ` (${child.signalCode ?? `exit ${child.exitCode}`})` : ''
    const exitError = child?.exitCode ? await lastErrorIn(this.options.logFile) : undefined
    this.log('warn', `has stopped${how}${exitError ? `: ${exitError}` : ''}`)
    this.lastFailure ??= `it had stopped${how}`
    this.crashesAtStart = !served && CRASHES.includes(child?.signalCode ?? '') ? this.crashesAtStart + 1 : 0
    if (this.crashesAtStart < CRASHES_THAT_MEAN_DAMAGE) return
    this.crashesAtStart = 0
    await writeMarker(dataFolder, 'damaged', 'the node crashes each time that it reads it')
  }

  private log(level: 'debug' | 'info' | 'warn' | 'error', what: string, fields: object = {}): void {
    const node = this.config?.name ?? this.folder
    this.options.logger[level]({ node, ...fields }, `${node} ${what}`)
  }
}
