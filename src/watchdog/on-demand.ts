import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import type { Logger } from 'pino'
import { messageOf } from '../base/assert.js'
import { pause } from '../base/pause.js'
import { signalProcess } from '../base/processes.js'

const POLL_INTERVAL_MS = 200
/** A process that is not needed is stopped after this long, so that a short lull does not cost a start. */
const IDLE_MS = 3000
const BACKOFF_MS = { first: 250, max: 30_000 }
/** A process that has run for this long did not fail at its start, so its exit resets the backoff. */
const STABLE_MS = 30_000

/** Tells an `OnDemandProcess` when its command should run, and with what environment. */
export interface StartCondition {
  /**
   * Asks the cluster whether a process is needed. `busy` means that a running process should go on, but that none
   * should be started. `hasDied` is true if the last process ended without being told to.
   */
  poll(hasDied: boolean): Promise<'needed' | 'busy' | 'idle'>
  env: Record<string, string>
  /** How long the process may take to finish its work after SIGTERM. */
  graceMs: number
}

/** Runs a command while its start condition holds, and restarts the command if it dies meanwhile. */
export class OnDemandProcess {
  private child: ChildProcess | undefined
  private startAt = -Infinity
  private backoffMs = BACKOFF_MS.first
  private recovering = false
  private stopping: Promise<void> | undefined

  constructor(
    private readonly condition: StartCondition,
    private readonly command: [string, ...string[]],
    private readonly logger: Logger,
  ) {}

  /** Runs until `stop` aborts. Rejects if the command cannot be started at all. */
  async run(stop: AbortSignal): Promise<void> {
    let wantedAt = -Infinity
    try {
      do {
        const need = await this.poll()
        // If the cluster does not answer, nothing is started or stopped. A running process survives an outage by
        // itself.
        if (need !== 'idle') wantedAt = performance.now()
        if (need === 'idle' && !this.child) this.recovering = false
        if (need === 'idle' && performance.now() - wantedAt > IDLE_MS) void this.stop('it is not needed')
        if (need === 'needed' && !this.child && performance.now() >= this.startAt && !stop.aborted) await this.start()
      } while (await pause(POLL_INTERVAL_MS, stop))
    } finally {
      await this.stop('the watchdog is stopping')
    }
  }

  private async poll(): Promise<Awaited<ReturnType<StartCondition['poll']>> | undefined> {
    try {
      return await this.condition.poll(this.recovering && !this.child)
    } catch (error) {
      if ((error as { code?: string }).code === 'CLOSED') return undefined
      if ((error as { code?: string }).code !== 'UNAVAILABLE') throw error
      this.logger.warn({ reason: messageOf(error) }, 'cannot ask the cluster')
      return undefined
    }
  }

  private async start(): Promise<void> {
    const [program, ...args] = this.command
    const env = { ...process.env, ...this.condition.env, PETREL_RECOVERY: this.recovering ? '1' : undefined }
    // The command gets its own process group, so that Ctrl-C does not reach it directly. It gets SIGTERM from `stop`
    // instead, on which it hands over its work.
    const child = spawn(program, args, { env, stdio: ['ignore', 'inherit', 'inherit'], detached: true })
    await once(child, 'spawn').catch((error: unknown) => {
      throw new Error(`cannot run ${program}: ${messageOf(error)}`)
    })
    const startedAt = performance.now()
    this.child = child
    this.logger.info({ child: child.pid, recovery: this.recovering }, 'started the command')
    child.once('exit', (status, signal) => {
      this.child = undefined
      this.recovering = !this.stopping
      if (this.stopping || performance.now() - startedAt > STABLE_MS) this.backoffMs = BACKOFF_MS.first
      if (this.stopping) return
      this.logger.warn({ child: child.pid, status, signal, backoffMs: this.backoffMs }, 'the command ended')
      this.startAt = performance.now() + this.backoffMs
      this.backoffMs = Math.min(2 * this.backoffMs, BACKOFF_MS.max)
    })
  }

  private stop(reason: string): Promise<void> | undefined {
    const { child } = this
    if (child?.pid === undefined || this.stopping) return this.stopping
    const group = -child.pid
    this.logger.info({ child: child.pid, reason }, 'stopping the command')
    const killer = setTimeout(() => signalProcess(group, 'SIGKILL'), this.condition.graceMs)
    this.stopping = once(child, 'exit').then(() => {
      clearTimeout(killer)
      this.stopping = undefined
    })
    // The whole process group is signalled, because a shell would not pass the signal on to its children.
    signalProcess(group, 'SIGTERM')
    return this.stopping
  }
}
