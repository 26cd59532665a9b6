// Runs the command of an `exec` on a thread of its guard. See command-process.ts for the reason.
import { spawnSync } from 'node:child_process'
import { parentPort, workerData } from 'node:worker_threads'
import type { SupervisorReport, Invocation } from './supervisor-messages.js'
import { statusAfter } from '../../signals.js'

/** Node does not say which real-time signal ended a process, so 128 plus its number cannot be given. */
const STATUS_AFTER_UNNAMED_SIGNAL = 255

function run({ command, args, env }: Invocation): SupervisorReport {
  try {
    const { error, status, signal } = spawnSync(command, args, { stdio: 'inherit', env })
    if (error) throw error
    return { type: 'exited', status: status ?? (signal ? statusAfter(signal) : STATUS_AFTER_UNNAMED_SIGNAL) }
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException
    return { type: 'failed', code, message: message.replace(/^spawnSync/, 'spawn') }
  }
}

parentPort?.once('message', (invocation: Invocation) => {
  const report = run(invocation)
  Atomics.store(workerData as Int32Array, 0, 1)
  parentPort?.postMessage(report)
})
parentPort?.postMessage('ready')
