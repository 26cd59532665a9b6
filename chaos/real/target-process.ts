import { appendFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Child } from '../process/child.js'
import type { Reaper } from '../process/reaper.js'
import type { Recorder } from './recorder.js'
import type { Waits } from './waits.js'

const WALL_CLOCK = new URL('../process/wall-clock.js', import.meta.url).href
/** The command that runs Node.js with a wall clock that faults can shift. */
export const SHIFTABLE_NODE = [process.execPath, '--import', WALL_CLOCK]
/** A wall clock that is off by more than this has been shifted by a fault, and has not merely been read late. */
export const SHIFTED_MS = 30 * 60_000

/** The services that all processes and faults of one run share. */
export interface RunContext {
  reaper: Reaper
  recorder: Recorder
  waits: Waits
  /** The folder to which the processes' logs are written. */
  folder: string
  /** The path of the faulty disk's compiled library, if the nodes are to run on a faulty disk. */
  diskLibrary?: string
}

export const namesOf = (targets: TargetProcess[]): string => targets.map(({ name }) => name).join(', ')

/** A node or client process that faults act on. The same object represents the process across all its restarts. */
export abstract class TargetProcess {
  /** True while a fault has reserved the process, so that no other fault kills or pauses it. */
  taken = false
  /**
   * True while a fault expects the process to exit by itself. The fault then checks the exit, which otherwise is a
   * violation.
   */
  mayExit = false
  /** How the process last ended. */
  lastExit: { status: number | string; text: string } | undefined
  protected starts = 0
  protected ready = false
  private child: Child | undefined
  /** The exit statuses that are expected because the tool has stopped or killed the current process. */
  private expectedExits: (number | string)[] = []
  private shiftMs = 0

  constructor(
    readonly name: string,
    protected readonly context: RunContext,
  ) {}

  /** Returns the command line for the next start. */
  protected abstract command(): string[]
  /** Handles one line of output, and sets `ready` once the output shows that the process has started. */
  protected abstract onLine(line: string): void

  /** Returns the environment variables to add for the next start. */
  protected environment(): NodeJS.ProcessEnv {
    return {}
  }

  protected onExit(): void {
    this.ready = false
  }

  get available(): boolean {
    return this.ready && !this.taken
  }

  get running(): boolean {
    return this.child !== undefined
  }

  /** Starts the process. Resolves once it is ready, or has exited while `mayExit` is set. */
  async start(): Promise<void> {
    this.launch()
    const settled = (): boolean => this.ready || (this.mayExit && !this.running)
    await this.context.waits.until(settled, `${this.name} did not start`)
    if (this.shiftMs !== 0) this.shiftClock(this.shiftMs)
  }

  /** Starts a process that is expected to finish by itself, and waits for it to end. */
  async runToEnd(failure: string, limitMs: number): Promise<void> {
    this.launch()
    await this.ended(failure, limitMs)
  }

  async stop(): Promise<void> {
    this.signal('SIGTERM')
    await this.ended(`${this.name} did not finish its calls and stop`)
  }

  async kill(): Promise<void> {
    this.expectedExits.push('SIGKILL')
    await this.child?.stop('SIGKILL')
  }

  signal(signal: NodeJS.Signals): void {
    this.child?.process.kill(signal)
  }

  shiftClock(ms: number): void {
    this.shiftMs = ms
    // A failed send is ignored, because a process that has died gets the offset again when it restarts.
    if (this.ready) this.child?.process.send(ms, () => undefined)
  }

  protected log(text: string): void {
    appendFileSync(join(this.context.folder, `${this.name}.log`), text)
  }

  private async ended(failure: string, limitMs?: number): Promise<void> {
    this.expectedExits.push(0)
    await this.context.waits.until(() => !this.child, failure, limitMs)
  }

  private launch(): void {
    const { reaper, recorder, waits } = this.context
    waits.signal.throwIfAborted()
    this.starts++
    this.expectedExits = []
    const child = reaper.spawn(this.command(), {
      stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
      env: { ...process.env, ...this.environment() },
      onLine: (line) => this.onLine(line),
    })
    this.child = child
    child.process.stderr?.on('data', (text: string) => this.log(text))
    child.process.on('message', (time) => {
      if (Math.abs(Number(time) - Date.now()) > SHIFTED_MS) recorder.count('clock jumps that a process confirmed')
    })
    void child.exited.then((status) => {
      this.child = undefined
      this.onExit()
      const how = typeof status === 'number' ? `with status ${status}` : `on ${status}`
      this.lastExit = { status, text: `${this.name} exited by itself ${how}: ${child.stderr.trim().slice(-1500)}` }
      if (!this.mayExit && !this.expectedExits.includes(status)) recorder.problem('exits', this.lastExit.text)
    })
  }
}
