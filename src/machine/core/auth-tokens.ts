import { hash } from 'node:crypto'
import type { Scope } from '../../api/admin.js'
import type { OperationOf } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { TokenView } from '../../api/views/cluster.js'
import { compareText } from '../../base/collections.js'
import { SortedList } from '../../base/sorted-list.js'
import { SETTINGS_SIZING } from '../memory/sizing.js'
import type { Store, Table } from '../store.js'

const ID_LENGTH = 16

export interface AuthToken extends TokenView {
  digest: string
}

/** Hashes a token's secret. Secrets are long and random, so a quick hash without a salt is enough. */
export const digestOfSecret = (secret: string): string => hash('sha256', secret)

export const idOfDigest = (digest: string): string => digest.slice(0, ID_LENGTH)

/** Holds the access tokens that clients may present. The cluster stores only the digest of each token's secret. */
export class AuthTokens {
  /**
   * The number of revocations that this node has applied. Open connections are checked again only when it has risen.
   */
  revocations = 0
  /** All tokens by name and then by id, for paged reads. */
  readonly sorted = new SortedList<AuthToken>((a, b) => compareText(a.name, b.name) || compareText(a.id, b.id))
  private readonly table: Table<AuthToken>
  private readonly byId = new Map<string, AuthToken>()

  constructor(store: Store) {
    this.table = store.table<AuthToken>(
      'token',
      ({ id }) => id,
      (token) => this.track(token),
      SETTINGS_SIZING,
    )
  }

  get(id: string): AuthToken | undefined {
    return this.byId.get(id)
  }

  withSecret(secret: string): AuthToken | undefined {
    const digest = digestOfSecret(secret)
    const token = this.byId.get(idOfDigest(digest))
    return token?.digest === digest ? token : undefined
  }

  list(): TokenView[] {
    return [...this.sorted].map(({ id, name, scope }) => ({ id, name, scope }))
  }

  /** Creates a token. Each node has only one token, so a new token for a node revokes that node's previous one. */
  create({ name, digest, scope }: Omit<OperationOf<'create-token'>, 'type'>): void {
    const token = { id: idOfDigest(digest), name, scope, digest }
    if (this.byId.has(token.id)) throw new PetrelError('INVALID', 'a token with this secret exists')
    if (this.byId.size >= LIMITS.tokens) throw new PetrelError('LIMIT', `a cluster has at most ${LIMITS.tokens} tokens`)
    if (scope.kind === 'node') this.removeAll((other) => other.kind === 'node' && other.node === scope.node)
    this.track(token)
    this.table.save(token)
  }

  /**
   * Revokes every token that has this name or id. `keepAnAdmin` refuses to revoke the last admin token, and is set for
   * a caller who could not get in again without one.
   */
  revoke(nameOrId: string, keepAnAdmin: boolean): void {
    const all = [...this.byId.values()]
    const chosen = all.filter(({ id, name }) => id === nameOrId || name === nameOrId)
    if (chosen.length === 0) throw new PetrelError('NOT_FOUND', `no token has the name or id ${quote(nameOrId)}`)
    if (keepAnAdmin && !all.some((token) => token.scope.kind === 'admin' && !chosen.includes(token))) {
      throw new PetrelError('FORBIDDEN', 'no admin token would be left, so create another first')
    }
    for (const token of chosen) this.remove(token)
  }

  removeAll(matches: (scope: Scope) => boolean): void {
    for (const token of this.byId.values()) if (matches(token.scope)) this.remove(token)
  }

  private track(token: AuthToken): void {
    this.byId.set(token.id, token)
    this.sorted.add(token)
  }

  private remove(token: AuthToken): void {
    this.sorted.delete(token)
    this.byId.delete(token.id)
    this.table.delete(token)
    this.revocations++
  }
}
