// The values that candidates give, and the leader of an election.
import type { OperationOf } from '../../api/commands.js'
import type { EncodedLeader } from '../../api/elections.js'
import { PetrelError, quote } from '../../api/errors.js'
import { identityOf } from './identity.js'
import type { Request } from './rows.js'
import type { Session } from './session.js'

/**
 * Copies a candidate's value to its request, or refuses it. Observers tell leaders apart by their fences, so an owner
 * that takes its grant back, with the same fence, must give the same value.
 */
export function setCandidateValue(
  request: Request,
  { targets, value }: OperationOf<'request'>,
  predecessor: Request | undefined,
): void {
  if (value !== undefined && !targets.some((target) => 'recipe' in target && target.recipe === 'election')) {
    throw new PetrelError('INVALID', 'value: only a request for an election takes one')
  }
  if (predecessor?.state === 'held' && predecessor.value !== value) {
    const owner = quote(request.owner ?? '')
    throw new PetrelError('INVALID', `the owner ${owner} leads with another value, which cannot change during its term`)
  }
  if (value !== undefined) request.value = value
}

/** Returns the holder of an election's only token. The session does not exist while the election has no candidates. */
export function leaderOf(session: Session | undefined): EncodedLeader | null {
  const grant = session?.grantAbove(0)
  return grant ? { fence: grant.fence, value: grant.value, ...identityOf(grant) } : null
}
