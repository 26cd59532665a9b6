/** The client names a recipe, and the cluster supplies its protocol. */
export const RECIPE_NAMES = ['lock', 'semaphore', 'rwLock', 'barrier', 'election'] as const

export type Recipe = (typeof RECIPE_NAMES)[number]

/** The recipe whose session has this name. */
export function recipeOf(session: string): Recipe | undefined {
  return RECIPE_NAMES.find((recipe) => session.startsWith(`${recipe}/`))
}
