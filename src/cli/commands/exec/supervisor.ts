// The guard process of `exec`. It leads the POSIX session in which the command runs, and kills that session when `exec`
// cannot. Without a guard:
// 1. `exec` is killed or frozen, and stops renewing its lease.
// 2. The lease expires, and the cluster grants the lock to another client.
// 3. The command is still running, beside the new holder.
// Both processes know the session's id before the command starts, so either of them may die at any moment.
import { signalProcess } from '../../../base/processes.js'
import { hostClock } from '../../../client/host-clock.js'
import { prepareToStart, type StartCommand } from './command-process.js'
import { killSession } from './process-session.js'
import { type SupervisorCommand, type SupervisorReport, type Invocation, STOP_SIGNALS } from './supervisor-messages.js'

let deadline = 0
let timer: NodeJS.Timeout | undefined
let commandPid: number | undefined

async function run(startCommand: StartCommand, invocation: Invocation): Promise<SupervisorReport> {
  if (!process.connected || hostClock.now() >= deadline) killAll()
  const { pid, report } = startCommand(invocation)
  commandPid = pid
  return report
}

function finish(report: SupervisorReport): void {
  process.send?.(report, killAll)
}

/** A command such as `timeout` leaves this process's group to lead one of its own. */
function signalCommandsGroup(signal: NodeJS.Signals): void {
  if (commandPid !== undefined) signalProcess(-commandPid, signal)
}

/** Kills the command's processes, and then the guard itself. */
function killAll(): void {
  signalCommandsGroup('SIGKILL')
  killSession(process.pid)
}

function checkDeadline(): void {
  clearTimeout(timer)
  const leftMs = deadline - hostClock.now()
  if (leftMs <= 0) killAll()
  timer = setTimeout(checkSoon, leftMs)
}

/** Checks the deadline only after pending input has been read, since a later deadline may be waiting there. */
function checkSoon(): void {
  setImmediate(checkDeadline)
}

function onMessage(startCommand: StartCommand, request: SupervisorCommand): void {
  if (request.type === 'deadline') {
    deadline = request.at
    checkSoon()
  } else if (request.type === 'run') {
    run(startCommand, request).then(finish, ({ code, message }: NodeJS.ErrnoException) =>
      finish({ type: 'failed', code, message }),
    )
  } else {
    signalProcess(-process.pid, request.signal)
    signalCommandsGroup(request.signal)
  }
}

// Signals for the command's process group reach the guard too. The guard ignores them, so that the command can handle
// them.
for (const signal of [...STOP_SIGNALS, 'SIGUSR1', 'SIGUSR2']) process.on(signal, () => undefined)
process.on('disconnect', killAll)
void prepareToStart().then((startCommand) => {
  // `exec` may have ended before this process began to listen.
  if (!process.connected) killAll()
  process.on('message', (request: SupervisorCommand) => onMessage(startCommand, request))
  process.send?.({ type: 'ready' } satisfies SupervisorReport, () => undefined)
})
