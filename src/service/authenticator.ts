import { hash } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import type { Scope } from '../api/admin.js'
import { PetrelError } from '../api/errors.js'
import type { AuthTokens } from '../machine/core/auth-tokens.js'
import type { NodeReplica } from './state-machine.js'

const CLIENT_ID_LENGTH = 22

/** The identity and permissions of a connection or an HTTP request. */
export interface Caller {
  /** The id of the caller's token. It is absent if the caller presented none. */
  token?: string
  scope: Scope
}

/** Whether the caller is an operator or a watchdog, who may connect even when the node is at its connection limit. */
export const isPrivileged = ({ token, scope }: Caller): boolean =>
  token !== undefined && ['admin', 'node'].includes(scope.kind)

/** A token that was revoked and then created again from the same secret, with another scope, counts as revoked. */
export const isRevoked = (tokens: AuthTokens, { token, scope }: Caller): boolean =>
  token !== undefined && !isDeepStrictEqual(tokens.get(token)?.scope, scope)

/** Authenticates clients: it finds the token, and so the scope, that belongs to the secret which a client presents. */
export class Authenticator {
  constructor(
    private readonly replica: NodeReplica,
    private readonly cluster: string,
    /** When tokens are not required, a caller without one has an admin's scope. */
    private readonly tokensRequired: boolean,
  ) {}

  /**
   * Calls back with the caller or an error. An unknown secret is refused only after a linearizable read, because its
   * token may have been created in an entry that this node has not applied yet.
   */
  authenticate(secret: string | undefined, then: (caller: Caller | PetrelError) => void): void {
    if (secret === undefined) {
      const refusal = 'this cluster needs a token; set PETREL_TOKEN or PETREL_TOKEN_FILE'
      return then(this.tokensRequired ? new PetrelError('FORBIDDEN', refusal) : { scope: { kind: 'admin' } })
    }
    const known = this.callerWith(secret)
    if (known) return then(known)
    this.replica.read((current) => {
      const refusal = current
        ? new PetrelError('FORBIDDEN', 'the token is unknown, or has been revoked')
        : new PetrelError('UNAVAILABLE', 'this node does not know the token, and no majority answers')
      then(this.callerWith(secret) ?? refusal)
    })
  }

  isRevoked(caller: Caller): boolean {
    return isRevoked(this.replica.machine.tokens, caller)
  }

  /**
   * Derives the id by which the log and the state know a client. The client's own key is a secret, so only a hash is
   * stored. The hash includes the token and the cluster, so the key is useless with another token or in a restored
   * cluster.
   */
  clientId({ token = '' }: Caller, key: string): string {
    return hash('sha256', `${this.cluster}\n${token}\n${key}`, 'base64url').slice(0, CLIENT_ID_LENGTH)
  }

  private callerWith(secret: string): Caller | undefined {
    const token = this.replica.machine.tokens.withSecret(secret)
    return token && { token: token.id, scope: token.scope }
  }
}
