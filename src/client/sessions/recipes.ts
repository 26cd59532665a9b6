import { LIMITS } from '../../api/limits.js'
import { type Recipe, type RecipeArguments, recipeTarget } from '../../api/recipes.js'
import { checkCount, checkName, checkOptions } from '../arguments.js'
import type { ClientContext } from '../context.js'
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

/** `given` is a function so that its checks run with each request, and bad arguments reject that request's promise. */
export function recipe(context: ClientContext, kind: Recipe, name: string, given?: () => RecipeArguments): Holdable {
  const sources = [{ target: () => recipeTarget(kind, checkName(name, kind), given?.()) }]
  return new Holdable(context, () => sources)
}

export function semaphore(context: ClientContext, name: string, options: SemaphoreOptions): Holdable {
  return recipe(context, 'semaphore', name, () => {
    checkOptions(options, ['permits', 'count'], 'semaphore')
    const permits = checkCount(options.permits, 'permits', LIMITS.initialTokens)
    return { permits, count: checkCount(options.count ?? 1, 'count', LIMITS.initialTokens) }
  })
}

export function rwLock(context: ClientContext, name: string): RwLock {
  const side = (action: keyof RwLock): Holdable => recipe(context, 'rwLock', name, () => ({ action }))
  return { read: side('read'), write: side('write') }
}

export function barrier(context: ClientContext, name: string, options: { parties: number }): Barrier {
  const arrival = recipe(context, 'barrier', name, () => {
    checkOptions(options, ['parties'], 'barrier')
    return { parties: checkCount(options.parties, 'parties', LIMITS.parties) }
  })
  return { wait: (waitOptions) => arrival.fire(waitOptions) }
}
