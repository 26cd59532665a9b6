import { statusAfter } from '../src/cli/signals.js'

export const EXIT = { pass: 0, violation: 1, usage: 2, undecided: 3 }

/**
 * Calls `stop` when the output can no longer be written, as after `| head`. Node would crash with 1, which is the
 * code of a violation, so the tool ends as a process that SIGPIPE has killed.
 */
export function onOutputClosed(stop: () => void = () => process.exit()): void {
  let status: number | undefined
  process.on('exit', () => (process.exitCode = status ?? process.exitCode))
  for (const stream of [process.stdout, process.stderr]) {
    stream.on('error', ({ code }: NodeJS.ErrnoException) => {
      status ??= code === 'EPIPE' ? statusAfter('SIGPIPE') : EXIT.undecided
      stop()
    })
  }
}
