import { type Clock, systemClock } from '../base/clock.js'

/** Reads the same on every thread, which `performance.now()` need not. */
export const hostClock: Clock = { ...systemClock, now: () => Number(process.hrtime.bigint()) / 1e6 }
