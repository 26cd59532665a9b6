import { randomBytes } from 'node:crypto'
import { digestOfSecret, idOfDigest } from '../machine/tokens.js'
import { SECRET_PREFIX } from '../wire/admin.js'
import type { Answers } from '../wire/frames.js'

const SECRET_BYTES = 32

/** Generates a random token secret. The secret gives no access until a token is created with its digest. */
export function newSecret(): Answers['secret'] {
  const secret = SECRET_PREFIX + randomBytes(SECRET_BYTES).toString('hex')
  const digest = digestOfSecret(secret)
  return { secret, digest, id: idOfDigest(digest) }
}
