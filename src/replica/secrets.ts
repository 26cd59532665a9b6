import { randomBytes } from 'node:crypto'
import { digestOfSecret, idOfDigest } from '../machine/tokens.js'
import type { Answers } from '../wire/frames.js'

const SECRET_BYTES = 32

/** It opens nothing until a token is created with its digest. The prefix lets scanners find one that has leaked. */
export function newSecret(): Answers['secret'] {
  const secret = `petrel_${randomBytes(SECRET_BYTES).toString('hex')}`
  const digest = digestOfSecret(secret)
  return { secret, digest, id: idOfDigest(digest) }
}
