import type { Cleanups } from '../cleanups.js'
import type { Counters } from '../counters.js'
import type { MemoryBudget } from '../memory/budget.js'
import type { Recalls } from '../recalls.js'
import type { Settings } from '../settings.js'
import type { Store } from '../store.js'
import type { WorkLimit } from '../work.js'
import { Admissions } from './admissions.js'
import { Messages } from './messages.js'
import { Queues } from './queues.js'

/** What channels and groups share. */
export interface Engine {
  counters: Counters
  settings: Settings
  memory: MemoryBudget
  work: WorkLimit
  messages: Messages
  queues: Queues
  admissions: Admissions
}

interface EngineParts {
  store: Store
  counters: Counters
  settings: Settings
  memory: MemoryBudget
  recalls: Recalls
  work: WorkLimit
  cleanups: Cleanups
}

/** `admitted` hears that a sender's wait for room is over. */
export function makeEngine(parts: EngineParts, admitted: (lease: number, seq: number) => void): Engine {
  const { store, counters, settings, memory, recalls, work, cleanups } = parts
  const messages = new Messages(store, counters, settings, memory)
  const queues = new Queues(store, counters, messages, work, cleanups)
  const admissions = new Admissions(store, messages, settings, memory, recalls, admitted, work, cleanups)
  return { counters, settings, memory, work, messages, queues, admissions }
}
