import { type ErrorCode, PetrelError } from '../wire/errors.js'
import { LIMITS } from '../wire/limits.js'
import type { Recipe } from '../wire/recipes.js'
import { checkCount, checkDuration, checkName, checkOptions } from './arguments.js'
import type { Core } from './core.js'
import type { Grant } from './grant.js'
import { Holdable, type WaitOptions } from './holdable.js'

export interface SemaphoreOptions {
  /** Every client must say the same, unless an operator has set it. */
  permits: number
  /** How many permits a request takes unless it says otherwise; by default 1. */
  count?: number
}

export interface RwLock {
  read: Holdable
  write: Holdable
}

export interface Barrier {
  /** Resolves once `parties` calls are waiting. The calls after them wait for the next round. */
  wait(options?: WaitOptions): Promise<{ fence: number }>
}

/** Holding it is one term, with no further campaign. */
export interface Election extends Holdable {
  /**
   * Runs `work` whenever this client is elected, and campaigns again if it loses the lead or the cluster. It resolves
   * with what `work` returns while still leading, or with undefined once the client is closed.
   */
  lead<T>(work: (grant: Grant) => T | Promise<T>, options?: WaitOptions): Promise<T | undefined>
}

const SETBACKS: ErrorCode[] = ['LEASE_LOST', 'REVOKED', 'UNAVAILABLE', 'OUTCOME_UNKNOWN']

type Settings = () => { params: Record<string, number>; count?: number }

export function recipe(core: Core, kind: Recipe, name: string, action: string, settings?: Settings): Holdable {
  const subjects = [{ target: () => ({ recipe: kind, name: checkName(name, kind), action, ...settings?.() }) }]
  return new Holdable(core, () => subjects)
}

export function semaphore(core: Core, name: string, options: SemaphoreOptions): Holdable {
  return recipe(core, 'semaphore', name, 'acquire', () => {
    checkOptions(options, ['permits', 'count'], 'semaphore')
    const permits = checkCount(options.permits, 'permits', LIMITS.initialTokens)
    return { params: { permits }, count: checkCount(options.count ?? 1, 'count', LIMITS.initialTokens) }
  })
}

export function barrier(core: Core, name: string, options: { parties: number }): Barrier {
  const arrival = recipe(core, 'barrier', name, 'wait', () => {
    checkOptions(options, ['parties'], 'barrier')
    return { params: { parties: checkCount(options.parties, 'parties', LIMITS.parties) } }
  })
  return { wait: (waitOptions) => arrival.fire(waitOptions) }
}

export function election(core: Core, name: string): Election {
  const office = recipe(core, 'election', name, 'lead')

  async function campaign(options: WaitOptions): Promise<Grant | undefined> {
    const until =
      options.timeout === undefined ? undefined : core.clock.now() + checkDuration(options.timeout, 'timeout')
    for (;;) {
      try {
        return await office.acquire({
          ...options,
          timeout: until === undefined ? undefined : Math.max(0, until - core.clock.now()),
        })
      } catch (error) {
        if (!(error instanceof PetrelError) || error === options.signal?.reason) throw error
        if (core.closed) return undefined
        if (!SETBACKS.includes(error.code) || core.clock.now() >= (until ?? Infinity)) throw error
      }
    }
  }

  return Object.assign<Holdable, Pick<Election, 'lead'>>(office, {
    async lead(work, options = {}) {
      if (typeof work !== 'function') throw new PetrelError('INVALID', 'lead takes a function, and then its options')
      checkOptions(options, ['timeout', 'signal', 'label'], 'lead')
      core.checkOpen()
      // The next campaign begins only when the last term's work has ended, so one client never runs two.
      for (let grant; (grant = await campaign(options));) {
        try {
          const result = await work(grant)
          if (!grant.signal.aborted) return result
        } catch (error) {
          if (!grant.signal.aborted) throw error
        } finally {
          // If the cluster does not hear of it, the end of the lease does the same.
          await grant.release().catch(() => undefined)
        }
      }
      return undefined
    },
  })
}
