import type { Target } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import { sessionOf } from '../../api/session-operations.js'
import type { Run } from './run.js'

const isRate = (target: Target): boolean => 'recipe' in target && target.recipe === 'rate'

/**
 * Throws if a request could wait for the grant of a run that is itself waiting for the request. Even a second permit of
 * a semaphore is refused, because runs that each hold one could use up all the permits.
 */
export function checkNotHeldBy(holders: Run[], targets: Target[]): void {
  for (const { grant, row } of holders) {
    const held = new Set(grant?.targets.filter((target) => !isRate(target)).map(sessionOf))
    const session = targets.map(sessionOf).find((name) => held.has(name))
    if (session === undefined) continue
    throw new PetrelError(
      'INVALID',
      `the run ${quote(row.id)} holds ${quote(session)} until it ends, so waiting for it here would never end`,
    )
  }
}
