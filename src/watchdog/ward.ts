import type { ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { dirname } from 'node:path'
import type { Logger } from 'pino'
import { messageOf } from '../base/assert.js'
import { pause } from '../base/pause.js'
import { isRunning, type ProcessRecord, recordOf, signalProcess } from '../base/processes.js'
import { loadConfig, type NodeConfig } from '../server/config.js'
import { readNote, writeNote } from '../server/notes.js'
import { conditionOf, leaveVerdict } from '../storage/condition.js'
import { HealthMonitor } from './health-monitor.js'
import { lastComplaintIn, type Launch, launchNode, runningNodeIn, stopProcess } from './node-process.js'

const BACKOFF_MS = { first: 100, longest: 8000 }
/** A run that lasts this long resets the backoff. */
const STEADY_MS = 10_000
const LOOK_EVERY_MS = 50
/**
 * After this many crashes in a row at start, the data counts as damaged. LevelDB trusts the lengths in its files, so
 * some corruption crashes it before any checksum can be verified.
 */
export const CRASHES_THAT_MEAN_DAMAGE = 3
/** The signals that count as such a crash. SIGABRT is left out, because V8 also ends with it when memory runs out. */
export const CRASHES: unknown[] = ['SIGSEGV', 'SIGBUS']
const TRIES_BEFORE_ASKING = 3

export interface WardOptions extends Launch {
  logger: Logger
  /** Returns the endpoints of the nodes that this watchdog supervises. */
  neighbours(): string[]
  /** Whether to go on trying to replace the member after a `ManualRecoveryError`, or else to give up. */
  patient: boolean
}

/** The watchdog cannot fix the problem. The message says what an operator must do. */
export class NeedsAPerson extends Error {}

/** Keeps one node running: it restarts the node when it exits or hangs, and replaces its member if its data is lost. */
export class Ward {
  config: NodeConfig | undefined
  private process: ProcessRecord | undefined
  private backoffMs = BACKOFF_MS.first
  private crashesAtStart = 0
  private failedReplacements = 0
  private lastComplaint = ''
  /** Why the node must be restarted. The reason is recorded in the `recoveries` run file at the next start. */
  private mishap: string | undefined
  private readonly folder: string

  constructor(private readonly options: WardOptions) {
    this.folder = dirname(options.configFile)
  }

  /** Supervises the node until it has been removed from its cluster, or until `stop` aborts, which stops the node. */
  async run(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      const began = performance.now()
      try {
        if ((await this.tend(stop)) === 'removed') return this.say('info', 'has been removed from the cluster')
      } catch (error) {
        if (error instanceof NeedsAPerson && !this.options.patient) throw error
        if (!stop.aborted && messageOf(error) !== this.lastComplaint) this.say('error', messageOf(error))
        this.lastComplaint = messageOf(error)
      }
      if (performance.now() - began > STEADY_MS) this.backoffMs = BACKOFF_MS.first
      await pause(this.backoffMs, stop)
      this.backoffMs = Math.min(2 * this.backoffMs, BACKOFF_MS.longest)
    }
    await stopProcess(isRunning(this.process) ? this.process : runningNodeIn(this.folder))
  }

  /** Starts the node, or finds it running, and watches it until its process ends. */
  private async tend(stop: AbortSignal): Promise<'removed' | undefined> {
    const { configFile, insecure } = this.options
    const config = (this.config = await loadConfig(configFile, { insecure }).catch((error: unknown) => {
      throw new Error(`cannot be started: ${messageOf(error)}`)
    }))
    const first = this.process === undefined
    let child: ChildProcess | undefined
    const running = isRunning(this.process) ? this.process : runningNodeIn(this.folder)
    if (running) this.say('debug', 'is running, and is now watched', { nodePid: running.pid })
    else {
      if (!(await this.hasData(config, stop))) return 'removed'
      if (stop.aborted) return undefined
      this.countRecovery()
      child = launchNode(this.options)
      this.say('info', first ? 'is starting' : 'is starting again, to check its data and rejoin', {
        nodePid: child.pid,
      })
    }
    const record = (this.process = running ?? recordOf(child?.pid ?? 0))
    const served = await this.watch(config, record, child !== undefined, stop)
    if (stop.aborted) return undefined
    if (conditionOf(config.dataFolder).is === 'removed') return 'removed'
    await this.noteEnd(config, child, served)
    return undefined
  }

  /** Replaces the member if its data is missing or damaged. Returns false if the node has been removed. */
  private async hasData(config: NodeConfig, stop: AbortSignal): Promise<boolean> {
    const { is, reason } = conditionOf(config.dataFolder)
    if (is === 'present' || is === 'removed') return is === 'present'
    if (this.failedReplacements === 0)
      this.say('warn', `has lost its data (${reason}), so its member is being replaced`)
    try {
      // The module is loaded late, because it imports most of a node's code, which a watchdog does not otherwise need.
      const { replaceThroughQuorum } = await import('./replacement.js')
      const done = await replaceThroughQuorum(config, this.options.neighbours(), stop)
      this.failedReplacements = 0
      if (done) this.mishap = 'it had lost its data, and was replaced'
      const kept = done?.setAside ? `, and its old data is in ${done.setAside}` : ''
      if (done) this.say('info', `has joined again as member ${done.memberId}${kept}`, done)
      return done !== undefined
    } catch (error) {
      const problem = `cannot be replaced: ${messageOf(error)}`
      if (++this.failedReplacements < TRIES_BEFORE_ASKING) throw new Error(problem)
      const remedy =
        'Bring a majority of the other members back. If they are lost for good, found a new cluster ' +
        'with "petrel recover" from a member that has its data, or with "petrel restore" from a backup'
      throw new NeedsAPerson(`${problem}. ${remedy}`)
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
      ready: () => launched && this.sayRecovered(),
      spared: (reason) => this.say('warn', `fails its health check, and is left running since ${reason}`),
    })
    const killing = monitor.untilHung(ended.signal).then((hung) => {
      if (!hung || !isRunning(record)) return
      this.say('warn', hung === 'disk' ? 'is being killed, since its disk hangs' : 'is being killed, since it hangs')
      signalProcess(record.pid, 'SIGKILL')
    })
    while (isRunning(record) && (await pause(LOOK_EVERY_MS, stop)));
    ended.abort()
    await killing
    return monitor.hasListened
  }

  private countRecovery(): void {
    if (this.mishap === undefined) return
    const count = (readNote(this.folder, 'recoveries')?.count ?? 0) + 1
    writeNote(this.folder, 'recoveries', { count, at: Date.now(), reason: this.mishap })
    this.mishap = undefined
  }

  private sayRecovered(): void {
    const { checkpoint = 0, entries = 0 } = readNote(this.folder, 'node')?.found ?? {}
    const found = `a checkpoint at entry ${checkpoint} and ${entries} log entries`
    this.say('info', `is serving: it verified ${found}, and has caught up with the cluster`, { checkpoint, entries })
    this.lastComplaint = ''
  }

  private async noteEnd({ dataFolder }: NodeConfig, child: ChildProcess | undefined, served: boolean): Promise<void> {
    // A process disappears a moment before its parent receives the exit status.
    if (child?.pid !== undefined && child.exitCode === null && child.signalCode === null) await once(child, 'exit')
    const how = child ? ` (${child.signalCode ?? `exit ${child.exitCode}`})` : ''
    const lastWords = child?.exitCode ? await lastComplaintIn(this.options.logFile) : undefined
    this.say('warn', `has stopped${how}${lastWords ? `: ${lastWords}` : ''}`)
    this.mishap = `it had stopped${how}`
    this.crashesAtStart = !served && CRASHES.includes(child?.signalCode ?? '') ? this.crashesAtStart + 1 : 0
    if (this.crashesAtStart < CRASHES_THAT_MEAN_DAMAGE) return
    this.crashesAtStart = 0
    await leaveVerdict(dataFolder, 'damaged', 'the node crashes each time that it reads it')
  }

  private say(level: 'debug' | 'info' | 'warn' | 'error', what: string, fields: object = {}): void {
    const node = this.config?.name ?? this.folder
    this.options.logger[level]({ node, ...fields }, `${node} ${what}`)
  }
}
