// Leads the session in which an `exec` command runs. It kills that session when `exec` cannot: when that has died, or is
// frozen until its lease runs out. Both know the session before the command starts, so either may die at any moment.
import { signalProcess } from '../../base/processes.js'
import { hostClock } from '../../client/host-clock.js'
import { prepareToStart } from '../command-process.js'
import { killSession } from '../signals.js'
import { type SupervisorCommand, type SupervisorReport, type Invocation, STOP_SIGNALS } from './supervisor-messages.js'

let deadline = 0
let timer: NodeJS.Timeout | undefined
let commandPid: number | undefined

async function run(invocation: Invocation): Promise<SupervisorReport> {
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

/** Ends this process too. */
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

/** A later deadline may be waiting to be read. */
function checkSoon(): void {
  setImmediate(checkDeadline)
}

function onMessage(request: SupervisorCommand): void {
  if (request.type === 'deadline') {
    deadline = request.at
    checkSoon()
  } else if (request.type === 'run') {
    run(request).then(finish, ({ code, message }: NodeJS.ErrnoException) => finish({ type: 'failed', code, message }))
  } else {
    signalProcess(-process.pid, request.signal)
    signalCommandsGroup(request.signal)
  }
}

// Signals for the command's group reach this process too, and the command must get to handle them.
for (const signal of [...STOP_SIGNALS, 'SIGUSR1', 'SIGUSR2']) process.on(signal, () => undefined)
process.on('message', onMessage).on('disconnect', killAll)
const startCommand = await prepareToStart()
process.send?.({ type: 'ready' } satisfies SupervisorReport, () => undefined)
