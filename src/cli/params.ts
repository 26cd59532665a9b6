import { PetrelError, quote } from '../wire/errors.js'
import type { Params } from '../wire/protocol.js'

/** The values stay text. The protocol knows the type of each param. */
export function parseParams(pairs: string[] = []): Params {
  return Object.fromEntries(
    pairs.map((pair) => {
      const split = pair.indexOf('=')
      if (split < 1) throw new PetrelError('INVALID', `--param takes NAME=VALUE, not ${quote(pair)}`)
      return [pair.slice(0, split), pair.slice(split + 1)]
    }),
  )
}
