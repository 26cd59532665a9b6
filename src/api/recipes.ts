// A recipe is a built-in protocol that needs no setting up: the client names it, and the cluster supplies the protocol
// (see spec/recipes.ts). The library, HTTP and the `uses` of a workflow all build their requests from the table below.

interface RecipeForm {
  /** The actions of the recipe's protocol. If there are several, a request must name one under the key `action`. */
  actions: readonly [string, ...string[]]
  /** The protocol's param, if it has one. Every request must give its value, under a key of the same name. */
  param?: 'permits' | 'parties'
  /** Whether a request may run the action several times at once, under the key `count`. */
  takesCount?: boolean
}

const RECIPE_FORMS = {
  lock: { actions: ['lock'] },
  semaphore: { actions: ['acquire'], param: 'permits', takesCount: true },
  rwLock: { actions: ['read', 'write'] },
  barrier: { actions: ['wait'], param: 'parties' },
  election: { actions: ['lead'] },
} as const satisfies Record<string, RecipeForm>

export type Recipe = keyof typeof RECIPE_FORMS
export type RecipeAction<Name extends Recipe> = (typeof RECIPE_FORMS)[Name]['actions'][number]

export const RECIPE_NAMES = Object.keys(RECIPE_FORMS) as readonly Recipe[]

/** The recipes that a workflow's task can hold while it runs. */
export const TASK_RECIPES = ['lock', 'semaphore', 'rwLock'] as const satisfies Recipe[]

export const formOf = (recipe: Recipe): RecipeForm => RECIPE_FORMS[recipe]

/** What a request may say about a recipe besides its name. `keysOf` tells which keys go with which recipe. */
export interface RecipeArguments {
  action?: string
  permits?: number
  parties?: number
  count?: number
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
  const { actions, param, takesCount } = formOf(recipe)
  const required: (keyof RecipeArguments)[] = actions.length > 1 ? ['action'] : []
  if (param) required.push(param)
  return { required, optional: takesCount ? ['count'] : [] }
}

/** Builds the target of a request. The caller has already checked the arguments against `keysOf`. */
export function recipeTarget(recipe: Recipe, name: string, given?: RecipeArguments): RecipeTarget {
  const { actions, param, takesCount } = formOf(recipe)
  const target: RecipeTarget = { recipe, name, action: given?.action ?? actions[0] }
  if (param && given?.[param] !== undefined) target.params = { [param]: given[param] }
  if (takesCount) target.count = given?.count
  return target
}

/** Returns the recipe that a session belongs to. The sessions of a recipe are named `RECIPE/NAME`. */
export function recipeOf(session: string): Recipe | undefined {
  return RECIPE_NAMES.find((recipe) => session.startsWith(`${recipe}/`))
}
