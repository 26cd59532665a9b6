// The reaper process reads `+PID` and `-PID` lines until its input closes, which happens however its parent dies.
// The reaper then kills the process groups that are still listed, and removes the folder that its argument names.
import { createInterface } from 'node:readline'
import { assertDefined } from '../../src/base/assert.js'
import { signalProcess } from '../../src/base/processes.js'
import { removeFolderInUse } from './remove-folder.js'

const running = new Set<number>()
for await (const line of createInterface({ input: process.stdin })) {
  if (line.startsWith('+')) running.add(Number(line.slice(1)))
  else running.delete(Number(line.slice(1)))
}
for (const pid of running) signalProcess(-pid, 'SIGKILL')
removeFolderInUse(assertDefined(process.argv[2], 'the folder'))
