// The timers and clocks of the packaged library. scripts/bundle/library.js puts these in place of the globals of the
// same names, also in the code of `ws`. A cluster's time goes on while a user's test has faked the timers, so a client
// on fake timers would never send a call or renew its lease.
import timers from 'node:timers'

/**
 * Returns the function that a fake has replaced, in case the fakes were installed before the library was loaded. Jest,
 * Vitest and Sinon all use @sinonjs/fake-timers, whose fakes lead to a clock that keeps each original as `_NAME`.
 */
function original<Owner, Name extends string & keyof Owner>(owner: Owner, name: Name): Owner[Name] {
  const { clock } = owner[name] as { clock?: Record<string, Owner[Name] | undefined> }
  return clock?.[`_${name}`] ?? owner[name]
}

export const setTimeout = original(timers, 'setTimeout')
export const clearTimeout = original(timers, 'clearTimeout')
export const setImmediate = original(timers, 'setImmediate')
export const queueMicrotask = original(globalThis, 'queueMicrotask')
export const nextTick = original(process, 'nextTick')
export const hrtime = original(process, 'hrtime')

/** Stands in for `performance.now`. */
export const now = (): number => Number(hrtime.bigint()) / 1e6
