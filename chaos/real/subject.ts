import { appendFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Child } from '../process/child.js'
import type { Janitor } from '../process/janitor.js'
import type { Patience } from './patience.js'
import type { Recorder } from './recorder.js'

const WALL_CLOCK = new URL('../process/wall-clock.js', import.meta.url).href
/** A wall clock that is further off than this has been shifted, and is not merely read late. */
export const SHIFTED_MS = 30 * 60_000

export interface Surroundings {
  janitor: Janitor
  recorder: Recorder
  patience: Patience
  /** Where logs go. */
  folder: string
  /** The compiled library of the faulty disk, if the nodes are to run on one. */
  diskLibrary?: string
}

export const namesOf = (subjects: Subject[]): string => subjects.map(({ name }) => name).join(', ')

/** A node or a client: a process that faults act on, through all its lives. */
export abstract class Subject {
  /** Set while a fault has it killed or paused, so that no other does the same. */
  taken = false
  /** Set while it has cause to end by itself, which is then for its fault to judge. */
  mayExit = false
  /** How its last life ended. */
  lastExit: { status: number | string; text: string } | undefined
  protected lives = 0
  protected ready = false
  private child: Child | undefined
  /** The ways in which this life has been told to end. */
  private expectedExits: (number | string)[] = []
  private shiftMs = 0

  constructor(
    readonly name: string,
    protected readonly surroundings: Surroundings,
  ) {}

  /** Node's arguments for the next life. */
  protected abstract arguments(): string[]
  /** Sets `ready` in time. */
  protected abstract onLine(line: string): void

  /** Variables to add to the environment of the next life. */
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

  /** Resolves once it is ready, or has ended as it may. */
  async start(): Promise<void> {
    this.launch()
    const settled = (): boolean => this.ready || (this.mayExit && !this.running)
    await this.surroundings.patience.until(settled, `${this.name} did not start`)
    if (this.shiftMs !== 0) this.shiftClock(this.shiftMs)
  }

  /** Runs a process that ends by itself. */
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
    // A process that dies meanwhile is told again when it starts.
    if (this.ready) this.child?.process.send(ms, () => undefined)
  }

  protected log(text: string): void {
    appendFileSync(join(this.surroundings.folder, `${this.name}.log`), text)
  }

  private async ended(failure: string, limitMs?: number): Promise<void> {
    this.expectedExits.push(0)
    await this.surroundings.patience.until(() => !this.child, failure, limitMs)
  }

  private launch(): void {
    const { janitor, recorder, patience } = this.surroundings
    patience.signal.throwIfAborted()
    this.lives++
    this.expectedExits = []
    const child = janitor.spawn([process.execPath, '--import', WALL_CLOCK, ...this.arguments()], {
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
