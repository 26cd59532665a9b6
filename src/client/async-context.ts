// Node's way of knowing which async call chain is running, for re-entrant locks.
import { AsyncLocalStorage } from 'node:async_hooks'
import type { CallChains } from './platform.js'

/** The storage is created on first use, because on some versions of Node it slows down every promise of the process. */
let storage: AsyncLocalStorage<unknown> | undefined

export const callChains: CallChains = {
  current: () => storage?.getStore(),
  run: (value, work) => (storage ??= new AsyncLocalStorage()).run(value, work),
}

/**
 * Calls `work` outside any chain. The library opens its sockets in this way. Otherwise:
 *
 * 1. A call that is made under a re-entrant lock causes a reconnection, and the new socket joins that call's chain.
 * 2. An unrelated message arrives on the socket, and its handler asks for the lock.
 * 3. The handler passes as if it were nested in the holder.
 */
export const outsideCallChains = <T>(work: () => T): T => (storage ? storage.run(undefined, work) : work())
