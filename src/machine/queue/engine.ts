import type { Counters } from '../counters.js'
import type { MemoryBudget } from '../memory/budget.js'
import type { Recalls } from '../recalls.js'
import type { Settings } from '../settings.js'
import type { Store } from '../store.js'
import { Admissions } from './admissions.js'
import { Messages } from './messages.js'
import { Queues } from './queues.js'

/** What channels and groups share. */
export interface Engine {
  counters: Counters
  memory: MemoryBudget
  messages: Messages
  queues: Queues
  admissions: Admissions
}

/** `admitted` hears that a sender's wait for room is over. */
export function makeEngine(
  store: Store,
  counters: Counters,
  settings: Settings,
  memory: MemoryBudget,
  recalls: Recalls,
  admitted: (lease: number, seq: number) => void,
): Engine {
  const messages = new Messages(store, counters, settings, memory)
  const queues = new Queues(store, counters, messages)
  const admissions = new Admissions(store, messages, settings, memory, recalls, admitted)
  return { counters, memory, messages, queues, admissions }
}
