// The library's locks, semaphores, readers-writer locks and barriers.
import { PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { type Recipe, type RecipeArguments, recipeTarget } from '../../api/recipes.js'
import { checkCount, checkName, checkOptions } from '../arguments.js'
import type { ClientContext } from '../context.js'
import type { CallChains } from '../platform.js'
import { Holdable, type WaitOptions } from './holdable.js'

/** The options of `client.lock`. */
export interface LockOptions {
  /**
   * Lets a `run` pass, with the same fence and signal, if it is nested in a `run` that holds the lock: in the same
   * async call chain, and on the same client. Both must give this option. It is not available in browsers.
   */
  reentrant?: boolean
}

/** The options of `client.semaphore`. */
export interface SemaphoreOptions {
  /**
   * How many permits the semaphore has. Every client must give the same number, unless a quota or an operator has set
   * it. The number may then be left out.
   */
  permits?: number
  /** How many permits a request takes, unless the request gives its own `count`. The default is 1. */
  count?: number
}

/** A readers-writer lock, which any number of readers or else one writer can hold. */
export interface RwLock {
  /** The shared side of the lock. */
  read: Holdable
  /** The exclusive side of the lock. */
  write: Holdable
}

/** A barrier, which lets its callers go on together once enough of them are waiting. */
export interface Barrier {
  /**
   * Resolves once `parties` calls are waiting. Later calls wait for the next round. A call that is withdrawn no longer
   * counts.
   */
  wait(options?: WaitOptions): Promise<{ fence: number }>
}

/** `given` is a function so that its checks run with each request, and bad arguments reject that request's promise. */
export function recipe(context: ClientContext, kind: Recipe, name: string, given?: () => RecipeArguments): Holdable {
  const sources = [{ target: () => recipeTarget(kind, checkName(name, kind), given?.()) }]
  return new Holdable(context, () => sources)
}

export function lock(
  context: ClientContext,
  chains: CallChains | undefined,
  name: string,
  options?: LockOptions,
): Holdable {
  if (options === undefined) return recipe(context, 'lock', name)
  const sources = () => {
    checkOptions(options, ['reentrant'], 'lock')
    const { reentrant = false } = options
    if (typeof reentrant !== 'boolean') throw new PetrelError('INVALID', 'reentrant: expected true or false')
    if (reentrant && !chains) {
      throw new PetrelError(
        'INVALID',
        'reentrant: a browser cannot tell which async call chain is running; pass the grant to the nested code instead',
      )
    }
    const target = () => recipeTarget('lock', checkName(name, 'lock'))
    return [{ target, reentrant: reentrant && chains ? { name, chains } : undefined }]
  }
  return new Holdable(context, sources)
}

export function semaphore(context: ClientContext, name: string, options: SemaphoreOptions): Holdable {
  return recipe(context, 'semaphore', name, () => {
    checkOptions(options, ['permits', 'count'], 'semaphore')
    const permits =
      options.permits === undefined ? undefined : checkCount(options.permits, 'permits', LIMITS.initialTokens)
    return { permits, count: checkCount(options.count ?? 1, 'count', LIMITS.initialTokens) }
  })
}

export function rwLock(context: ClientContext, name: string): RwLock {
  const side = (action: keyof RwLock): Holdable => recipe(context, 'rwLock', name, () => ({ action }))
  return { read: side('read'), write: side('write') }
}

export function barrier(context: ClientContext, name: string, options: { parties?: number }): Barrier {
  const arrival = recipe(context, 'barrier', name, () => {
    checkOptions(options, ['parties'], 'barrier')
    return {
      parties: options.parties === undefined ? undefined : checkCount(options.parties, 'parties', LIMITS.parties),
    }
  })
  return { wait: (waitOptions) => arrival.fire(waitOptions) }
}
