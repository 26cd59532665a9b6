import type { Clock } from '../base/clock.js'
import type { AccessOptions } from './connection/access.js'
import type { Dial } from './connection/dial.js'
import type { KeeperThread } from './lease/keeper-link.js'
import type { Journal } from './workflows/journal.js'

/** Carries a value from a function to everything that the function calls, awaits or schedules. */
export interface CallChains {
  current(): unknown
  run<T>(value: unknown, work: () => T): T
}

/**
 * What a client needs in order to run on the test kit's clock, which stands still until it jumps to the next event. The
 * kit must know which timers are events, and which of the program's functions are still at work before it jumps.
 */
export interface VirtualTime {
  /** The clock for timers that repeat for ever, such as those of pings and renewals. A jump may pass over them. */
  pollClock: Clock
  /** Returns the date in milliseconds since 1970. */
  date(): number
  /** Calls a function of the program. The clock stands still until the function's promise has settled. */
  runHandler<T>(handler: () => T | Promise<T>): T | Promise<T>
  /**
   * Returns the result of a call that may need time to pass. The clock may jump while a handler awaits the call. `runId`
   * names the run whose end the call waits for, if it does.
   */
  trackWait<T>(call: Promise<T>, description: string, runId?: string): Promise<T>
}

/**
 * What a client needs from its environment. Node (system-platform.ts), the browser and the simulator each supply one.
 */
export interface Platform {
  clock: Clock
  dial: Dial
  /** How long the platform may delay a dial before it begins. */
  dialDelayMs?: number
  /** Returns a new random id, for a client, a run or a worker. */
  newKey(): string
  /** Returns the name of a client whose program gives none. */
  defaultName?(): string
  /** Fills in the credentials that the program has left out. */
  completeAccess?(options: AccessOptions): Promise<AccessOptions>
  /**
   * Starts the thread that renews leases while the event loop is blocked. Without it, only the client's own thread
   * renews.
   */
  startKeeper?(): KeeperThread
  /** Registers a hook that a terminating signal waits for. The returned function removes the hook. */
  onTerminate?(hook: (isProgramInCharge: boolean) => Promise<void>): () => void
  /** Re-entrant locks need this, and browsers do not have it. */
  callChains?: CallChains
  /** Returns the module `@opentelemetry/api`, or undefined if it is not installed. */
  loadOpenTelemetry?(): unknown
  /** Opens a worker's journal. A platform without a disk leaves this out. */
  openJournal?(folder: string): Promise<Journal>
  /** Returns the default name and site of group instances and workers. */
  instanceDefaults?(): { name: string; site: string }
  /** Only the test kit supplies this. */
  virtualTime?: VirtualTime
}
