// Node's real timers and clock. They are read when this module loads, and not from the globals, because the fake timers of
// a test framework replace the globals, and some also replace the properties of `node:timers`.
import { performance } from 'node:perf_hooks'
import timers from 'node:timers'

export const { setImmediate, setTimeout, clearTimeout } = timers
export const realNow = performance.now.bind(performance)
