import { type Clock, systemClock } from '../base/clock.js'

/** A clock that reads the same in every thread and process of a host, which `performance.now()` need not do. */
export const hostClock: Clock = { ...systemClock, now: () => Number(process.hrtime.bigint()) / 1e6 }
