import { PetrelError, quote } from '../api/errors.js'
import type { Params } from '../api/protocol.js'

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

/** The arguments of a `set`. A reset is null. */
export function parseChanges(noun: string, pairs: string[], resets: string[] = []): Map<string, string | null> {
  const changes = new Map<string, string | null>()
  const placeholder = noun.toUpperCase()
  const add = (name: string, value: string | null): void => {
    if (changes.has(name)) throw new PetrelError('INVALID', `the ${noun} ${quote(name)} is given twice`)
    changes.set(name, value)
  }
  for (const pair of pairs) {
    const [, name, value = ''] = /^([^=]+)=(.*)$/s.exec(pair) ?? []
    if (name === undefined) throw new PetrelError('INVALID', `set takes ${placeholder}=VALUE, not ${quote(pair)}`)
    add(name, value)
  }
  for (const name of resets) add(name, null)
  if (changes.size === 0)
    throw new PetrelError('INVALID', `set needs a ${placeholder}=VALUE or a --reset ${placeholder}`)
  return changes
}
