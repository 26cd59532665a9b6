import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import type { HeldGrant } from '../client/grant.js'
import { hostClock } from '../client/host-clock.js'
import { type GuardOrder, type GuardReport, STOP_SIGNALS } from './guard-messages.js'
import { complain } from './output.js'
import { killSession, sessionEnds, statusAfter } from './signals.js'

const FORWARDED_SIGNALS = [...STOP_SIGNALS, 'SIGWINCH'] as const
const GUARD = fileURLToPath(new URL('./guard.js', import.meta.url))
/** A revoked command has this long between SIGTERM and SIGKILL, and at most half of its grant's time left. */
const REVOKED_GRACE_MS = 2000

export interface Outcome {
  /** False if it is certain that none of the command ran. */
  started: boolean
  /** As a shell would report it. Undefined if the command was killed for the grant's sake. */
  status?: number
}

/**
 * Runs a command in a guard's session, and throws if it cannot be run. No process of the session outlives the command,
 * the grant, the guard or this process.
 */
export async function runUnder(grant: HeldGrant, command: string, args: string[]): Promise<Outcome> {
  if (grant.signal.aborted) return { started: false }
  const guard = spawn(process.execPath, [GUARD], {
    detached: true,
    stdio: ['inherit', 'inherit', 'inherit', 'ipc'],
    env: { ...process.env, NODE_OPTIONS: '' },
  })
  if (guard.pid === undefined) throw (await once(guard, 'error'))[0]
  const order = (message: GuardOrder): void => {
    // A guard that someone has stopped could neither pass on signals nor say that the command is done.
    guard.kill('SIGCONT')
    // An order can only fail to arrive if the guard has ended, which is handled below.
    guard.send(message, () => undefined)
  }
  let last: GuardReport | undefined
  let earlySignal: NodeJS.Signals | undefined
  let stopRenewing: (() => void) | undefined
  let started = false
  let deadline = 0
  const setDeadline = (at: number): void => order({ type: 'deadline', at: (deadline = at) })
  const cutShort = (): void => {
    stopRenewing?.()
    if (!started || grant.lost?.code !== 'REVOKED') return setDeadline(0)
    // The tokens stay until the last deadline that the guard was given, since that renewal came before the revocation.
    const now = hostClock.now()
    order({ type: 'signal', signal: 'SIGTERM' })
    setDeadline(now + Math.min(REVOKED_GRACE_MS, (deadline - now) / 2))
  }
  const begin = (): void => {
    if (earlySignal || grant.signal.aborted) return cutShort()
    started = true
    stopRenewing = grant.watchDeadline(setDeadline)
    order({ type: 'run', command, args, env: { ...process.env, PETREL_FENCE: String(grant.fence) } })
  }
  const stopForwarding = forwardSignals((signal) => {
    if (last) order({ type: 'signal', signal })
    else if (signal !== 'SIGWINCH') earlySignal = signal
  })
  grant.signal.addEventListener('abort', cutShort)
  guard.on('message', (report: GuardReport) => {
    last = report
    if (report.type === 'ready') begin()
  })
  await once(guard, 'close')
  stopRenewing?.()
  stopForwarding()
  grant.signal.removeEventListener('abort', cutShort)

  if (!killSession(guard.pid)) complain('part of the command runs as another user, and could not be killed')
  else if (!(await sessionEnds(guard.pid))) complain('part of the command has been killed, but is stuck in the kernel')
  if (last?.type === 'failed') throw Object.assign(new Error(last.message), { code: last.code })
  return { started, status: last?.type === 'exited' ? last.status : earlySignal && statusAfter(earlySignal) }
}

/** Returns a function that stops it. */
function forwardSignals(forward: (signal: NodeJS.Signals) => void): () => void {
  // Ctrl-Z would stop the renewals and not the command, which has no terminal.
  const ignore = (): void => undefined
  process.on('SIGTSTP', ignore)
  for (const signal of FORWARDED_SIGNALS) process.on(signal, forward)
  return () => {
    process.off('SIGTSTP', ignore)
    for (const signal of FORWARDED_SIGNALS) process.off(signal, forward)
  }
}
