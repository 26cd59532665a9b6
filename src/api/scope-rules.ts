// The rules that say which tokens may use an operation or a query. Every definition names one as its `scope`.
import { covers, coversSession, type Scope } from './admin.js'
import { quote } from './errors.js'

/**
 * Returns undefined if a token with this scope may make the request. Otherwise it returns the reason, as the rest of a
 * sentence that begins with "the token". Rules are not asked about an admin's token, which may do everything.
 */
export type ScopeRule<Request> = (scope: Scope, request: Request) => string | undefined

export const adminOnly = (): string => "is not an admin's"

/** Allows client tokens, and refuses those of readers and of nodes. */
export const clientsOnly = (scope: Scope): string | undefined => (scope.kind === 'client' ? undefined : 'may only read')

export const anyToken = (): undefined => undefined

/** Marks a scope for the rules of cluster version 1, in which a name that begins with `rate/` is not a recipe's. */
export const beforeRates = (scope: Scope): Scope & { isBeforeRates: true } => ({ ...scope, isBeforeRates: true })

/** Refuses a token whose prefixes do not cover the name of this session, group or topic. */
export const mustCover = (scope: Scope, name: string): string | undefined =>
  ('isBeforeRates' in scope ? covers : coversSession)(scope, name) ? undefined : `does not cover ${quote(name)}`

export function mustCoverAll(scope: Scope, names: string[]): string | undefined {
  for (const name of names) {
    const refusal = mustCover(scope, name)
    if (refusal) return refusal
  }
  return undefined
}
