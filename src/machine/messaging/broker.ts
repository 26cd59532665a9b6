import type { Calendar } from '../core/calendar.js'
import type { Cleanups } from '../core/cleanups.js'
import type { Counters } from '../core/counters.js'
import type { Recalls } from '../core/recalls.js'
import type { Settings } from '../core/settings.js'
import type { WorkLimit } from '../core/work-limit.js'
import type { MemoryBudget } from '../memory/budget.js'
import type { Store } from '../store.js'
import { FlowControl } from './flow-control.js'
import { Messages } from './messages.js'
import { MessageQueues } from './queues.js'

/** The parts of messaging that channels and groups share. README.md in this folder shows how they work together. */
export interface MessageBroker {
  calendar: Calendar
  counters: Counters
  settings: Settings
  memory: MemoryBudget
  work: WorkLimit
  messages: Messages
  queues: MessageQueues
  flowControl: FlowControl
}

interface BrokerComponents {
  store: Store
  calendar: Calendar
  counters: Counters
  settings: Settings
  memory: MemoryBudget
  recalls: Recalls
  work: WorkLimit
  cleanups: Cleanups
}

/**
 * Creates the shared parts. `admitted` is called when a message that had to wait for room has entered its destinations.
 */
export function createBroker(
  components: BrokerComponents,
  admitted: (lease: number, seq: number) => void,
): MessageBroker {
  const { store, counters, settings, memory, recalls, work, cleanups } = components
  const messages = new Messages(store, counters, settings, memory)
  const queues = new MessageQueues(store, counters, messages, work, cleanups)
  const flowControl = new FlowControl(store, messages, settings, memory, recalls, admitted, work, cleanups)
  return { calendar: components.calendar, counters, settings, memory, work, messages, queues, flowControl }
}
