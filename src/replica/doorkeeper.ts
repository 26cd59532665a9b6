import { hash } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import type { Tokens } from '../machine/tokens.js'
import type { Scope } from '../wire/admin.js'
import { PetrelError } from '../wire/errors.js'
import type { Replica } from './replica.js'

const CLIENT_ID_LENGTH = 22

/** Who a connection or a request speaks for. */
export interface Caller {
  /** The id of its token. */
  token?: string
  scope: Scope
}

/** Operators and watchdogs get in past the limit on connections. */
export const isStaff = ({ token, scope }: Caller): boolean =>
  token !== undefined && ['admin', 'node'].includes(scope.kind)

export const revoked = (): PetrelError => new PetrelError('FORBIDDEN', 'the token has been revoked')

/** A token that was revoked and then created again from the same secret, with another scope, counts as revoked. */
export const isRevoked = (tokens: Tokens, { token, scope }: Caller): boolean =>
  token !== undefined && !isDeepStrictEqual(tokens.get(token)?.scope, scope)

/** Turns the secrets that clients present into callers. */
export class Doorkeeper {
  constructor(
    private readonly replica: Replica,
    private readonly cluster: string,
    /** If not, a caller without a token may do everything. */
    private readonly tokensRequired: boolean,
  ) {}

  /** Calls back at once, unless the token may have been made in an entry that this node has yet to apply. */
  identify(secret: string | undefined, then: (caller: Caller | PetrelError) => void): void {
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
   * What the log and the state know a client by. The key that it made up is a secret, so it stays out of both, and it is
   * of no use with another token or in a cluster restored from this one.
   */
  clientId({ token = '' }: Caller, key: string): string {
    return hash('sha256', `${this.cluster}\n${token}\n${key}`, 'base64url').slice(0, CLIENT_ID_LENGTH)
  }

  private callerWith(secret: string): Caller | undefined {
    const token = this.replica.machine.tokens.withSecret(secret)
    return token && { token: token.id, scope: token.scope }
  }
}
