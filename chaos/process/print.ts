import { writeSync } from 'node:fs'

const FULL_PIPE_WAIT_MS = 1
const neverNotified = new Int32Array(new SharedArrayBuffer(4))

/**
 * Returns only once the whole line is in stdout's pipe, because `process.stdout` may buffer a line and a kill would then
 * lose it. Any use of `process.stdout`, even by Node itself, makes the pipe non-blocking, so a full pipe may take part
 * of the line or none of it.
 */
export function printUnbuffered(line: string): void {
  const bytes = Buffer.from(`${line}\n`)
  for (let written = 0; written < bytes.length;) {
    try {
      written += writeSync(1, bytes, written)
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') throw error
      Atomics.wait(neverNotified, 0, 0, FULL_PIPE_WAIT_MS)
    }
  }
}
