import { assertDefined } from '../../base/assert.js'
import type { Session } from './session.js'

export const isRate = ({ row: { source } }: Session): boolean => 'recipe' in source && source.recipe === 'rate'

/** Returns a rate's params, and the places that hold its tokens and the one token that a pause takes. */
export function termsOf({ protocol }: Session): Record<'limit' | 'per' | 'available' | 'open', number> {
  const { params = {} } = protocol.definition
  const placeOf = (name: string): number => assertDefined(protocol.declaredPlaces.get(name), "the rate's place")
  const [limit, per] = [Number(params.limit), Number(params.per)]
  return { limit, per, available: placeOf('available'), open: placeOf('open') }
}
