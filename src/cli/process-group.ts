import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { constants } from 'node:os'
import { fileURLToPath } from 'node:url'
import type { HeldGrant } from '../client/grant.js'
import type { GuardOrder } from './guard.js'
import { killSession, signalProcess } from './kill-session.js'
import { complain } from './output.js'

const FORWARDED_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGWINCH'] as const
const GUARD = fileURLToPath(new URL('./guard.js', import.meta.url))

/**
 * Runs a command in a session of its own and returns its exit status, as a shell would report it, or undefined if it
 * was killed for the grant's sake. No process of the session outlives the command, the grant, or this process.
 */
export async function runUnder(grant: HeldGrant, command: string, args: string[]): Promise<number | undefined> {
  const guard = spawn(process.execPath, [GUARD], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { ...process.env, NODE_OPTIONS: '' },
  })
  await once(guard, 'spawn')
  guard.stdin.on('error', () => undefined)
  const cleanUps: (() => unknown)[] = [() => guard.kill('SIGKILL')]
  try {
    if (grant.signal.aborted) return undefined
    const env = { ...process.env, PETREL_FENCE: String(grant.fence) }
    const child = spawn(command, args, { detached: true, stdio: 'inherit', env })
    const session = child.pid
    if (session === undefined) throw (await once(child, 'error'))[0]
    const exited = once(child, 'exit') as Promise<[number | null, NodeJS.Signals]>

    const instruct = (leftMs: number): void => {
      const order: GuardOrder = { session, deadline: Number(process.hrtime.bigint()) / 1e6 + leftMs }
      guard.stdin.write(`${JSON.stringify(order)}\n`)
    }
    cleanUps.push(grant.watchTimeLeft(instruct), forwardSignals(session))
    const cutShort = Promise.race([once(grant.signal, 'abort'), once(guard, 'exit')]).then(() => undefined)
    const ending = await Promise.race([exited, cutShort])
    if (!killSession(session)) complain('part of the command runs as another user, and could not be killed')
    const [code, signal] = await exited
    return ending && (code ?? statusAfter(signal))
  } finally {
    for (const cleanUp of cleanUps) cleanUp()
  }
}

/** Returns a function that stops it. */
function forwardSignals(group: number): () => void {
  const forward = (signal: NodeJS.Signals): void => void signalProcess(-group, signal)
  // Ctrl-Z would stop the renewals and not the command, which has no terminal.
  const ignore = (): void => undefined
  process.on('SIGTSTP', ignore)
  for (const signal of FORWARDED_SIGNALS) process.on(signal, forward)
  return () => {
    process.off('SIGTSTP', ignore)
    for (const signal of FORWARDED_SIGNALS) process.off(signal, forward)
  }
}

export function statusAfter(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal]
}
