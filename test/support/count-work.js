import { Session } from 'node:inspector'

/**
 * Counts how many blocks of Petrel's compiled source run, by V8's coverage counters. Unlike time, the count is the same
 * on any machine. Import this before the code that is to be counted, which is instrumented when it is compiled.
 */
const session = new Session()
session.connect()
session.post('Profiler.enable')
session.post('Profiler.startPreciseCoverage', { callCount: true, detailed: true })

/** The blocks that have run since the last call. */
export function takeWork() {
  let blocks = 0
  session.post('Profiler.takePreciseCoverage', (error, { result }) => {
    if (error) throw error
    for (const { url, functions } of result) {
      if (!url.includes('/dist/src/')) continue
      for (const { ranges } of functions) for (const { count } of ranges) blocks += count
    }
  })
  return blocks
}
