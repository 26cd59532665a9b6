import { compileProtocol } from './compile.js'

/** A recipe is an ordinary protocol. Its sessions are named `recipe/NAME`, appear on first use and vanish when idle. */
export const RECIPES = {
  lock: {
    action: 'lock',
    protocol: compileProtocol({ protocol: 'lock', places: { free: 1 }, actions: { lock: { hold: 'free' } } }),
  },
}

export type Recipe = keyof typeof RECIPES

/** More than exist, so that no user's session can stand in the way of a recipe that a later version adds. */
export const RESERVED_PREFIXES = ['lock/', 'semaphore/', 'rwLock/', 'barrier/', 'election/', 'petrel/']
