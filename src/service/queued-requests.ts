// Recognizes the requests that would only join a queue. The leader may hold such a request back for a few milliseconds,
// since it cannot be granted until another command has freed its tokens. A wrong guess costs only that delay.
import type { Operation, OperationOf, Target } from '../api/commands.js'
import { sessionOf } from '../api/session-operations.js'
import { expand } from '../api/shorthand.js'
import type { Machine } from '../machine/machine.js'

type Wait = OperationOf<'lock' | 'request'>

/** Whether the operation is a request that waits, and that does nothing to any other request or grant meanwhile. */
export function isPlainWait(operation: Operation): operation is Wait {
  if (operation.type !== 'request') return operation.type === 'lock'
  return operation.mode === 'wait' && (operation.owner ?? operation.adopt ?? operation.supersede) === undefined
}

export function wouldQueue({ sessionTable }: Machine, wait: Wait): boolean {
  // A barrier is opened by a request, a rate refills by itself, and a user's protocol may preempt.
  const isTaken = (target: Target): boolean =>
    'recipe' in target &&
    target.recipe !== 'barrier' &&
    target.recipe !== 'rate' &&
    sessionTable.get(sessionOf(target))?.lacksTokensFor(target.action) === true
  return (wait.type === 'lock' ? expand(wait) : wait).targets.some(isTaken)
}
