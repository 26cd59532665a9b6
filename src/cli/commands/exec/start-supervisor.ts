// Starts the guard process (supervisor.ts) of an `exec`.
import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'

const SUPERVISOR = fileURLToPath(new URL('./supervisor.js', import.meta.url))
/** An unused guard is ended after this long, so that a long queue of `exec`s does not take twice the memory. */
const KEEP_UNUSED_MS = 1000

export interface Supervisor {
  child: ChildProcess
  /** Resolves when the guard can take a command. It stays pending if the guard ends before that. */
  ready: Promise<void>
  /** Resolves when the guard has ended, and rejects if it could not be started. */
  closed: Promise<unknown>
}

function startSupervisor(): Supervisor {
  const child = spawn(process.execPath, [SUPERVISOR], {
    detached: true,
    stdio: ['inherit', 'inherit', 'inherit', 'ipc'],
    // The guard needs no preloads and no certificates, which take long to load. The command gets its own environment.
    env: { ...process.env, NODE_OPTIONS: '', NODE_EXTRA_CA_CERTS: undefined },
  })
  const closed = once(child, 'close')
  // Only a guard that is used reports its failure.
  closed.catch(() => undefined)
  return { child, closed, ready: new Promise((resolve) => child.once('message', () => resolve())) }
}

/** A guard that starts while `exec` loads, connects and asks for its grant. It runs nothing until it gets a command. */
let spare: Supervisor | undefined
let discardTimer: NodeJS.Timeout | undefined

/** Starts the spare guard, unless there is one. */
export function startSpareSupervisor(): void {
  if (spare) return
  spare = startSupervisor()
  discardTimer = setTimeout(discardSpareSupervisor, KEEP_UNUSED_MS)
}

/** Returns the spare guard if it is still there, and otherwise a new one. */
export function takeSupervisor(): Supervisor {
  const taken = spare
  if (taken?.child.pid === undefined || !taken.child.connected) return startSupervisor()
  spare = undefined
  return taken
}

/** Ends the spare guard, unless it has been taken. */
export function discardSpareSupervisor(): void {
  clearTimeout(discardTimer)
  // A guard that could not be started has no process to signal.
  if (spare?.child.pid !== undefined) spare.child.kill('SIGKILL')
  spare = undefined
}
