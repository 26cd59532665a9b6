import { MemoryBudget } from '../memory/budget.js'
import type { Store } from '../store.js'
import { Activities } from './activities.js'
import { AuthTokens } from './auth-tokens.js'
import { Calendar } from './calendar.js'
import { Cleanups } from './cleanups.js'
import { ClientEvents } from './client-events.js'
import { Counters } from './counters.js'
import { DeferredBatches } from './deferred-batches.js'
import { Leases } from './leases.js'
import { Settings } from './settings.js'
import { WorkLimit } from './work-limit.js'

/** The parts of the machine that every module may use. */
export type Core = ReturnType<typeof createCore>

/** Tables are restored in the order of their creation, so the order of these lines matters. */
export function createCore(store: Store) {
  const settings = new Settings(store)
  const memory = new MemoryBudget(store, settings)
  const tokens = new AuthTokens(store)
  const counters = new Counters(store)
  const work = new WorkLimit(settings)
  const cleanups = new Cleanups(store, counters, work)
  const deferred = new DeferredBatches(store, counters)
  const leases = new Leases(store, counters, memory, settings)
  const calendar = new Calendar(store)
  const activities = new Activities(store, tokens, calendar)
  return {
    store,
    settings,
    memory,
    tokens,
    counters,
    work,
    cleanups,
    deferred,
    leases,
    calendar,
    activities,
    events: new ClientEvents(),
  }
}
