import { randomBytes } from 'node:crypto'
import { SECRET_PREFIX } from '../api/admin.js'
import type { QueryResults } from '../api/frames.js'
import { digestOfSecret, idOfDigest } from '../machine/core/auth-tokens.js'

const SECRET_BYTES = 32

/** Generates a random token secret. The secret gives no access until a token is created with its digest. */
export function newSecret(): QueryResults['secret'] {
  const secret = SECRET_PREFIX + randomBytes(SECRET_BYTES).toString('hex')
  const digest = digestOfSecret(secret)
  return { secret, digest, id: idOfDigest(digest) }
}
