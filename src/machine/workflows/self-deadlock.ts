import type { Target } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import { sessionOf } from '../../api/session-operations.js'
import type { Requests } from '../sessions/requests.js'
import type { Run } from './run.js'

/** The sequence number of every job's request. A job has a new requester number for each request. */
export const JOB_REQUEST_SEQ = 0

const isRate = (target: Target): boolean => 'recipe' in target && target.recipe === 'rate'

/**
 * Throws if a request of a run, or of one of its tasks, could wait for a grant whose holder is itself waiting for the
 * request. Such a holder is the run, a run above it, or a task that started one of these as its child. Even a second
 * permit of a semaphore is refused, because runs that each hold one could use up all the permits.
 */
export function checkNotHeldAbove(requests: Requests, run: Run, targets: Target[], asker: 'run' | 'task'): void {
  const wanted = new Set(targets.filter((target) => !isRate(target)).map(sessionOf))
  const refuseAny = (held: string[], holder: string): void => {
    const session = held.find((name) => wanted.has(name))
    if (session === undefined) return
    throw new PetrelError(
      'INVALID',
      `${holder} holds ${quote(session)} until it ends, so waiting for it here would never end`,
    )
  }
  for (let at: Run | undefined = run; at; at = at.parent) {
    if (at.grant && (at !== run || asker === 'task'))
      refuseAny(at.grant.targets.map(sessionOf), `the run ${quote(at.row.id)}`)
    const link = at.link?.row
    if (!link || link.ticket === null) continue
    const parts = requests.grantsAmong(link.ticket, [JOB_REQUEST_SEQ]).flatMap((grant) => grant.parts)
    refuseAny(
      parts.map(({ session }) => session),
      `the task ${quote(link.task)} of the run ${quote(link.parentId)}`,
    )
  }
}
