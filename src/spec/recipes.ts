import type { Protocol } from '../api/protocol.js'
import type { Recipe, RecipeAction } from '../api/recipes.js'

/** A recipe is an ordinary protocol. Its sessions are named `RECIPE/NAME`, appear on first use and vanish when idle. */
export const RECIPES: { [Name in Recipe]: Protocol & { actions: Record<RecipeAction<Name>, object> } } = {
  lock: { protocol: 'lock', places: { free: 1 }, actions: { lock: { hold: 'free' } } },
  semaphore: {
    protocol: 'semaphore',
    params: { permits: 1 },
    places: { free: 'permits' },
    actions: { acquire: { hold: 'free' } },
  },
  rwLock: {
    protocol: 'rwLock',
    places: { free: 1 },
    actions: { read: { need: 'free' }, write: { hold: 'free', when: 'running.read == 0' } },
  },
  barrier: {
    protocol: 'barrier',
    params: { parties: 2 },
    actions: { wait: { instant: true } },
    together: [{ wait: 'parties' }],
  },
  election: { protocol: 'election', places: { vacant: 1 }, actions: { lead: { hold: 'vacant' } } },
  rate: {
    protocol: 'rate',
    params: { limit: 1, per: 1000 },
    places: { available: 'limit', open: 1 },
    actions: {
      spend: { spend: 'available', per: 'per', need: 'open' },
      // The operation `pause-rate` spends the same token, for a time of its own.
      pause: { spend: 'open', per: 'per', instant: true },
    },
  },
}

/**
 * The prefix `petrel/` is reserved so that no user's session can have the name of a recipe that a later version adds.
 */
export const RESERVED_PREFIXES = [...Object.keys(RECIPES), 'petrel'].map((recipe) => `${recipe}/`)
