// Reads `+PID` and `-PID` until its input ends, as it does however its parent dies. Then it kills the process groups
// that are still listed, and removes the folder that its argument names.
import { rmSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { present } from '../../src/base/assert.js'
import { signalProcess } from '../../src/base/processes.js'

const running = new Set<number>()
for await (const line of createInterface({ input: process.stdin })) {
  if (line.startsWith('+')) running.add(Number(line.slice(1)))
  else running.delete(Number(line.slice(1)))
}
for (const pid of running) signalProcess(-pid, 'SIGKILL')
// A dying process may still add a file.
rmSync(present(process.argv[2], 'the folder'), { recursive: true, force: true, maxRetries: 5 })
