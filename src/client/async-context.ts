// Node's way of knowing which async call chain is running, for re-entrant locks.
import { AsyncLocalStorage } from 'node:async_hooks'
import type { CallChains } from './platform.js'

/** The storage is created on first use, because on some versions of Node it slows down every promise of the process. */
let storage: AsyncLocalStorage<unknown> | undefined

/** The storages of all the copies of the library that the program has loaded. */
const STORAGES = Symbol.for('petrel call chain storages')
const allStorages = ((globalThis as { [STORAGES]?: AsyncLocalStorage<unknown>[] })[STORAGES] ??= [])

function ownStorage(): AsyncLocalStorage<unknown> {
  if (!storage) allStorages.push((storage = new AsyncLocalStorage()))
  return storage
}

export const callChains: CallChains = {
  current: () => storage?.getStore(),
  run: (value, work) => ownStorage().run(value, work),
}

/**
 * Calls `work` outside any chain. The library opens its sockets in this way. Otherwise:
 *
 * 1. A call that is made under a re-entrant lock causes a reconnection, and the new socket joins that call's chain.
 * 2. An unrelated message arrives on the socket, and its handler asks for the lock.
 * 3. The handler passes as if it were nested in the holder.
 *
 * The lock and the socket may belong to different copies of the library, so `work` leaves the chains of all of them.
 */
export function outsideCallChains<T>(work: () => T): T {
  return allStorages.reduce((inner, each) => () => each.run(undefined, inner), work)()
}
