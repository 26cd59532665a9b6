// A recipe is a built-in protocol that needs no setting up: the client names it, and the cluster supplies the protocol
// (see spec/recipes.ts). The library, HTTP and the `uses` of a workflow all build their requests from the table below.

interface RecipeForm {
  /** The actions of the recipe's protocol. If there are several, a request must name one under the key `action`. */
  actions: readonly [string, ...string[]]
  /** The protocol's params. A request gives their values under keys of the same names, or leaves them to a quota. */
  params?: readonly ('permits' | 'parties' | 'limit' | 'per')[]
  /** The key under which a request may ask to run the action several times at once. */
  countKey?: 'count' | 'cost'
}

const RECIPE_FORMS = {
  lock: { actions: ['lock'] },
  semaphore: { actions: ['acquire'], params: ['permits'], countKey: 'count' },
  rwLock: { actions: ['read', 'write'] },
  barrier: { actions: ['wait'], params: ['parties'] },
  election: { actions: ['lead'] },
  rate: { actions: ['spend'], params: ['limit', 'per'], countKey: 'cost' },
} as const satisfies Record<string, RecipeForm>

export type Recipe = keyof typeof RECIPE_FORMS
export type RecipeAction<Name extends Recipe> = (typeof RECIPE_FORMS)[Name]['actions'][number]

export const RECIPE_NAMES = Object.keys(RECIPE_FORMS) as readonly Recipe[]

/** The recipes that a workflow's task can hold while it runs. */
export const TASK_RECIPES = ['lock', 'semaphore', 'rwLock', 'rate'] as const satisfies Recipe[]

export const formOf = (recipe: Recipe): RecipeForm => RECIPE_FORMS[recipe]

/** What a request may say about a recipe besides its name. `keysOf` tells which keys go with which recipe. */
export interface RecipeArguments {
  action?: string
  permits?: number
  parties?: number
  count?: number
  limit?: number
  /** In milliseconds. See `toPeriodMs`. */
  per?: number
  cost?: number
}

export interface RecipeTarget {
  recipe: Recipe
  name: string
  action: string
  params?: Record<string, number>
  count?: number
}

/** Returns the keys that a request for the recipe must have, and those that it may have. */
export function keysOf(recipe: Recipe): Record<'required' | 'optional', (keyof RecipeArguments)[]> {
  const { actions, params = [], countKey } = formOf(recipe)
  const required: (keyof RecipeArguments)[] = actions.length > 1 ? ['action'] : []
  return { required, optional: countKey ? [...params, countKey] : [...params] }
}

/** Builds the target of a request. The caller has already checked the arguments against `keysOf`. */
export function recipeTarget(recipe: Recipe, name: string, given?: RecipeArguments): RecipeTarget {
  const { actions, params = [], countKey } = formOf(recipe)
  const target: RecipeTarget = { recipe, name, action: given?.action ?? actions[0] }
  for (const param of params) if (given?.[param] !== undefined) (target.params ??= {})[param] = given[param]
  if (countKey) target.count = given?.[countKey]
  return target
}

/** Returns a param of the recipe that has not been given, which a quota must then supply. */
export const omittedParam = (recipe: Recipe, given: object = {}): string | undefined =>
  formOf(recipe).params?.find((param) => !(param in given))

/** Returns the recipe that a session belongs to. The sessions of a recipe are named `RECIPE/NAME`. */
export function recipeOf(session: string): Recipe | undefined {
  return RECIPE_NAMES.find((recipe) => session.startsWith(`${recipe}/`))
}
