// The side of `exec` that talks to the guard process (supervisor.ts).
import { hostClock } from '../../../client/host-clock.js'
import type { HeldGrant } from '../../../client/sessions/grant.js'
import { printError } from '../../output.js'
import { statusAfter } from '../../signals.js'
import { killSession, sessionEnds } from './process-session.js'
import { takeSupervisor } from './start-supervisor.js'
import { type SupervisorCommand, type SupervisorReport, STOP_SIGNALS } from './supervisor-messages.js'

const FORWARDED_SIGNALS = [...STOP_SIGNALS, 'SIGWINCH'] as const
/** A revoked command has this long between SIGTERM and SIGKILL, and at most half of its grant's time left. */
const REVOKED_GRACE_MS = 2000

export interface Outcome {
  /** This is false only if it is certain that no part of the command ran. */
  started: boolean
  /**
   * The exit status as a shell would report it, or undefined if the command was killed because the grant or the guard
   * ended.
   */
  status?: number
}

/**
 * Runs a command in the POSIX session of a new guard process, and throws if the command cannot be run. No process of
 * that session outlives the command, the grant, the guard or this process.
 */
export async function runSupervised(grant: HeldGrant, command: string, args: string[]): Promise<Outcome> {
  if (grant.signal.aborted) return { started: false }
  const { child: supervisor, ready, closed } = takeSupervisor()
  if (supervisor.pid === undefined) throw await closed.catch((error: unknown) => error)
  const send = (message: SupervisorCommand): void => {
    // The guard is resumed in case someone has stopped it, since it could then neither pass on signals nor report the
    // end.
    supervisor.kill('SIGCONT')
    // A message can only fail to arrive if the guard has ended, which is handled below.
    supervisor.send(message, () => undefined)
  }
  let last: SupervisorReport | undefined
  let earlySignal: NodeJS.Signals | undefined
  let stopRenewing: (() => void) | undefined
  let started = false
  let deadline = 0
  const setDeadline = (at: number): void => send({ type: 'deadline', at: (deadline = at) })
  const cutShort = (): void => {
    stopRenewing?.()
    if (!started || grant.lost?.code !== 'REVOKED') return setDeadline(0)
    // A revoked command may clean up until the last deadline that the guard was given. That deadline comes from a
    // renewal before the revocation, so the cluster keeps the grant's tokens at least that long.
    const now = hostClock.now()
    send({ type: 'signal', signal: 'SIGTERM' })
    setDeadline(now + Math.min(REVOKED_GRACE_MS, (deadline - now) / 2))
  }
  const begin = (): void => {
    if (earlySignal || grant.signal.aborted) return cutShort()
    started = true
    stopRenewing = grant.watchDeadline(setDeadline)
    send({ type: 'run', command, args, env: { ...process.env, PETREL_FENCE: String(grant.fence) } })
  }
  const stopForwarding = forwardSignals((signal) => {
    if (last) send({ type: 'signal', signal })
    else if (signal !== 'SIGWINCH') earlySignal = signal
  })
  grant.signal.addEventListener('abort', cutShort)
  supervisor.on('message', (report: SupervisorReport) => (last = report))
  void ready.then(() => {
    last = { type: 'ready' }
    begin()
  })
  await closed
  stopRenewing?.()
  stopForwarding()
  grant.signal.removeEventListener('abort', cutShort)

  if (!killSession(supervisor.pid)) printError('part of the command runs as another user, and could not be killed')
  else if (!(await sessionEnds(supervisor.pid)))
    printError('part of the command has been killed, but is stuck in the kernel')
  if (last?.type === 'failed') throw Object.assign(new Error(last.message), { code: last.code })
  return { started, status: last?.type === 'exited' ? last.status : earlySignal && statusAfter(earlySignal) }
}

/** Passes signals to `forward` until the returned function is called. */
function forwardSignals(forward: (signal: NodeJS.Signals) => void): () => void {
  // Ctrl-Z is ignored, because it would stop the lease's renewals but not the command, which has no terminal.
  const ignore = (): void => undefined
  process.on('SIGTSTP', ignore)
  for (const signal of FORWARDED_SIGNALS) process.on(signal, forward)
  return () => {
    process.off('SIGTSTP', ignore)
    for (const signal of FORWARDED_SIGNALS) process.off(signal, forward)
  }
}
