// The parent of an `exec` command. It kills the command when `exec` cannot: when that has died, or is frozen until its
// lease runs out. Since it also starts the command, there is no moment in which the command runs unwatched.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { type GuardOrder, type GuardReport, hostTimeMs, type Invocation, STOP_SIGNALS } from './guard-messages.js'
import { killSession, signalProcess, statusAfter } from './signals.js'

let deadline = 0
let timer: NodeJS.Timeout | undefined
let session: number | undefined
let struck = false

async function run({ command, args, env }: Invocation): Promise<GuardReport> {
  if (!process.connected || hostTimeMs() >= deadline) return { type: 'ended', allKilled: true }
  const child = spawn(command, args, { detached: true, stdio: 'inherit', env })
  session = child.pid
  if (session === undefined) throw (await once(child, 'error'))[0]
  report({ type: 'started', session })
  const [code, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals]
  return { type: 'ended', status: struck ? undefined : (code ?? statusAfter(signal)), allKilled: killSession(session) }
}

function report(message: GuardReport): void {
  process.send?.(message, () => message.type === 'started' || process.exit())
}

function strike(): void {
  struck = true
  if (session !== undefined) killSession(session)
}

function checkDeadline(): void {
  clearTimeout(timer)
  const leftMs = deadline - hostTimeMs()
  if (leftMs <= 0) strike()
  else timer = setTimeout(checkSoon, leftMs).unref()
}

/** A later deadline may be waiting to be read. */
function checkSoon(): void {
  setImmediate(checkDeadline)
}

function obey(order: GuardOrder): void {
  if (order.type === 'deadline') {
    deadline = order.at
    checkSoon()
  } else if (order.type === 'run') {
    run(order).then(report, ({ code, message }: NodeJS.ErrnoException) => report({ type: 'failed', code, message }))
  } else if (session !== undefined) {
    signalProcess(-session, order.signal)
  }
}

// A service manager signals every process of a unit, and the command must still get to clean up.
for (const signal of STOP_SIGNALS) process.on(signal, () => undefined)
process.on('message', obey).on('disconnect', strike)
