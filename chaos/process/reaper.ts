import { mkdtempSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { signalProcess } from '../../src/base/processes.js'
import { Child, type ChildOptions } from './child.js'

const MAIN = fileURLToPath(new URL('reaper-main.js', import.meta.url))

/**
 * Owns a temporary folder and child processes, and cleans them up when this process ends, even by SIGKILL. A separate
 * process does the cleaning, because a child that is paused cannot notice that its parent has died.
 */
export class Reaper {
  readonly folder = mkdtempSync(join(tmpdir(), 'petrel-chaos-'))
  private readonly children = new Set<Child>()
  private readonly watcher = new Child([process.execPath, MAIN, this.folder], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  })
  private closed = false

  spawn(command: string[], options: ChildOptions): Child {
    if (this.closed) throw new Error('the run is over')
    // The child gets its own process group, so that Ctrl-C reaches only this process and no child seems to exit by
    // itself.
    const child = new Child(command, { ...options, detached: true })
    const { pid } = child.process
    if (pid === undefined) return child
    this.children.add(child)
    this.watcher.process.stdin?.write(`+${pid}\n`)
    child.process.once('exit', () => {
      // The rest of the child's process group is killed too, so that a node does not outlive its watchdog.
      signalProcess(-pid, 'SIGKILL')
      this.watcher.process.stdin?.write(`-${pid}\n`)
    })
    void child.exited.then(() => this.children.delete(child))
    return child
  }

  async close(): Promise<void> {
    this.closed = true
    await Promise.all([...this.children].map((child) => child.stop('SIGKILL')))
    this.watcher.process.stdin?.end()
    await this.watcher.exited
  }
}
