import type { Clock } from '../base/clock.js'
import type { AccessOptions } from './connection/access.js'
import type { Dial } from './connection/dial.js'
import type { KeeperThread } from './lease/keeper-link.js'
import type { Journal } from './workflows/journal.js'

/** What a client needs of its surroundings, so that a simulator can supply it. */
export interface Platform {
  clock: Clock
  dial: Dial
  /** How long it may hold a dial back before it begins. */
  dialDelayMs?: number
  newKey(): string
  /** Fills in what the program has left out. */
  completeAccess?(options: AccessOptions): Promise<AccessOptions>
  /** Without it, only the client's own thread renews. */
  startKeeper?(): KeeperThread
  /** Has the process do something before it ends, until the returned function is called. */
  onTerminate?(hook: () => Promise<void>): () => void
  openJournal?(folder: string): Promise<Journal>
  instanceDefaults?(): { name: string; site: string }
}
