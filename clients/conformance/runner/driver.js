// The runner's end of the line protocol that docs/conformance.md describes.
import { signalProcess } from '#src/base/processes.js'

/** A failure of the driver program itself. It has no `code`, so no scenario can take it for an expected error. */
export class DriverError extends Error {}

export class Driver {
  #child
  #pending = new Map()
  #lastId = 0
  #failure

  /** Runs `command` in a shell. Of Petrel's environment variables, it gets only those in `env`. */
  constructor(reaper, command, env) {
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('PETREL_'))
    this.#child = reaper.spawn(['sh', '-c', command], {
      // npm runs a script in the package's folder, and says here where its user was.
      cwd: process.env.INIT_CWD,
      env: { ...Object.fromEntries(inherited), ...env },
      stdio: 'pipe',
      onLine: (line) => this.#receive(line),
    })
    // A write fails only if the driver has ended, which is reported with its exit status.
    this.#child.process.stdin.on('error', () => undefined)
    this.#child.exited.then((status) => this.#fail(`the driver ended with ${status}: ${this.stderr}`))
  }

  get stderr() {
    return this.#child.stderr
  }

  /** Sends a command. The promise of its result has the command's `id`, by which later commands name what it made. */
  send(op, fields) {
    const id = ++this.#lastId
    // The error is made now, so that its stack has the scenario's line.
    const error = new Error()
    const result = new Promise((resolve, reject) => this.#pending.set(id, { op, error, resolve, reject }))
    if (this.#failure) this.#fail()
    else this.#child.process.stdin.write(`${JSON.stringify({ id, op, ...fields })}\n`)
    return Object.assign(result, { id })
  }

  /** Signals the driver's whole process group, since the shell may have started it as a child. */
  signal(name) {
    signalProcess(-this.#child.process.pid, name)
  }

  async stop() {
    if (this.#child.process.exitCode === null && this.#child.process.signalCode === null) this.signal('SIGKILL')
    await this.#child.exited
  }

  #receive(line) {
    let reply
    try {
      reply = JSON.parse(line)
    } catch {
      return this.#fail(`the driver wrote a line that is not JSON, and should log to stderr instead: ${line}`)
    }
    const command = this.#pending.get(reply?.id)
    if (!command) return this.#fail(`the driver answered a command that is not open: ${line}`)
    this.#pending.delete(reply.id)
    if (!reply.error) return command.resolve(reply.result ?? null)
    const { code, message } = reply.error
    command.reject(Object.assign(command.error, { code, message: `${command.op} failed with ${code}: ${message}` }))
  }

  #fail(problem) {
    this.#failure ??= new DriverError(problem)
    for (const { reject } of this.#pending.values()) reject(this.#failure)
    this.#pending.clear()
  }
}
