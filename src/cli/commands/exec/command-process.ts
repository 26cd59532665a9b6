// Starts the command of an `exec`. Node's `spawn` reports a process that a real-time signal has killed as having exited
// with status 0, which would finish the command's actions. Only `spawnSync` tells the two apart. That call blocks, and
// the guard must keep watching its deadline, so on Linux it runs on another thread.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { Worker } from 'node:worker_threads'
import { HAS_PROC, statOf } from '../../../base/processes.js'
import { statusAfter } from '../../signals.js'
import { processIds } from './process-session.js'
import type { Invocation, SupervisorReport } from './supervisor-messages.js'

/**
 * The search for the command's pid gives up after this long. /proc may hide a command that runs as another user, and
 * the guard must soon get back to watching its deadline.
 */
const SEARCH_MS = 500

/** Starts the command. By the time that the function returns, the command can be signalled or has ended. */
export type StartCommand = (invocation: Invocation) => { pid: number | undefined; report: Promise<SupervisorReport> }

const startDirectly: StartCommand = ({ command, args, env }) => {
  const child = spawn(command, args, { stdio: 'inherit', env })
  const report = once(child, 'exit').then(([code, signal]): SupervisorReport => {
    return { type: 'exited', status: (code as number | null) ?? statusAfter(signal as NodeJS.Signals) }
  })
  return { pid: child.pid, report }
}

export async function prepareToStart(): Promise<StartCommand> {
  if (!HAS_PROC) return startDirectly
  const hasEnded = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT))
  // With streams of its own, the thread leaves alone the standard output and error that the command inherits.
  const options = { workerData: hasEnded, stdout: true, stderr: true }
  const thread = new Worker(new URL('./command-thread.js', import.meta.url), options)
  await once(thread, 'message')
  return (invocation) => {
    const report = once(thread, 'message').then(([message]) => message as SupervisorReport)
    thread.postMessage(invocation)
    // The command is the guard's only child. It may already have left the guard's session, so any session will do.
    const findChild = (): number | undefined => processIds().find((pid) => statOf(pid)?.parent === process.pid)
    let pid: number | undefined
    const giveUpAt = performance.now() + SEARCH_MS
    while (pid === undefined && performance.now() < giveUpAt && Atomics.wait(hasEnded, 0, 0, 1) === 'timed-out') {
      pid = findChild()
    }
    return { pid, report }
  }
}
