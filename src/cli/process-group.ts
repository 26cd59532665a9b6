import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { constants } from 'node:os'

const FORWARDED_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGWINCH'] as const
/** Its input closes when this process dies, even by SIGKILL, and it then kills the group whose id it has read. */
const GUARD_SCRIPT = 'read group || exit; read dismissed || kill -s KILL -- "-$group"'

/**
 * Runs a command in a process group of its own and returns its exit status, as a shell would report it.
 * No process of the group outlives the command, the `lost` signal, or this process.
 */
export async function runInGroup(
  command: string,
  args: string[],
  env: NodeJS.ProcessEnv,
  lost: AbortSignal,
): Promise<number> {
  const guard = spawn('/bin/sh', ['-c', GUARD_SCRIPT], { detached: true, stdio: ['pipe', 'ignore', 'ignore'] })
  guard.stdin.on('error', () => undefined)
  const child = spawn(command, args, { detached: true, stdio: 'inherit', env })
  const group = child.pid
  if (group !== undefined) guard.stdin.write(`${group}\n`)
  const signalGroup = (signal: NodeJS.Signals): void => {
    try {
      if (group !== undefined) process.kill(-group, signal)
    } catch {
      // The group is already empty.
    }
  }
  const kill = (): void => signalGroup('SIGKILL')
  // Ctrl-Z would stop the renewals and not the command, which has no terminal.
  const ignore = (): void => undefined
  process.on('SIGTSTP', ignore)
  for (const signal of FORWARDED_SIGNALS) process.on(signal, signalGroup)
  lost.addEventListener('abort', kill)
  try {
    const [code, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals]
    return code ?? statusAfter(signal)
  } finally {
    kill()
    guard.stdin.end(group === undefined ? '' : 'done\n')
    lost.removeEventListener('abort', kill)
    process.off('SIGTSTP', ignore)
    for (const signal of FORWARDED_SIGNALS) process.off(signal, signalGroup)
  }
}

export function statusAfter(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal]
}
