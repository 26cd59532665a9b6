import { type Clock, systemClock } from '../base/clock.js'

/** Reads the same in every thread and process of a host, which `performance.now()` need not. */
export const hostClock: Clock = { ...systemClock, now: () => Number(process.hrtime.bigint()) / 1e6 }
