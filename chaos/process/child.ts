import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'

const DEFAULT_LIMIT_MS = 60_000
const POLL_MS = 20

export const PETREL = [process.execPath, fileURLToPath(new URL('../../src/cli/main.js', import.meta.url))]

/** Polls until the probe returns a truthy value, and returns that value. Throws once the time limit has passed. */
export async function eventually<T>(probe: () => T | Promise<T>, limitMs = DEFAULT_LIMIT_MS): Promise<NonNullable<T>> {
  for (const deadline = performance.now() + limitMs; performance.now() < deadline; await sleep(POLL_MS)) {
    const result = await probe()
    if (result) return result
  }
  throw new Error(`not within ${limitMs} ms: ${probe.toString()}`)
}

export interface ChildOptions extends SpawnOptions {
  /** Receives each complete line of stdout. Lines that are passed to this function are not kept in `stdout`. */
  onLine?: (line: string) => void
}

/** A child process whose output is collected as text. */
export class Child {
  stdout = ''
  stderr = ''
  readonly process: ChildProcess
  /** Resolves to the process's exit code, or to the signal that ended it. */
  readonly exited: Promise<number | string>
  private closed = false

  constructor([command = '', ...args]: string[], { onLine, ...options }: ChildOptions = {}) {
    this.process = spawn(command, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options })
    this.process.stdout?.setEncoding('utf8').on('data', (text: string) => {
      this.stdout += text
      if (!onLine) return
      const lines = this.stdout.split('\n')
      this.stdout = lines.pop() ?? ''
      for (const line of lines) onLine(line)
    })
    this.process.stderr?.setEncoding('utf8').on('data', (text: string) => (this.stderr += text))
    this.exited = once(this.process, 'close').then(([code, signal]) => {
      this.closed = true
      return (code ?? signal) as number | string
    })
  }

  async prints(pattern: RegExp): Promise<RegExpExecArray> {
    return eventually(() => {
      const match = pattern.exec(this.stdout)
      if (!match && this.closed) throw new Error(`it ended without printing ${pattern}: ${this.stdout}${this.stderr}`)
      return match
    })
  }

  stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<number | string> {
    this.process.kill(signal)
    return this.exited
  }

  async result(): Promise<{ status: number | string; stdout: string; stderr: string }> {
    return { status: await this.exited, stdout: this.stdout, stderr: this.stderr }
  }
}
