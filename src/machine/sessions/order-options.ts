import type { OperationOf } from '../../api/commands.js'
import { PetrelError, quote } from '../../api/errors.js'
import type { Request } from './rows.js'
import type { Authorized } from './targets.js'

/** Copies the options `fair` and `priority` to a new request, unless one of its actions has an order of its own. */
export function applyOrderOptions(
  request: Request,
  { fair, priority }: OperationOf<'request'>,
  targets: Authorized[],
): void {
  if (!fair && !priority) return
  for (const { action } of targets) {
    if (!action.group && !action.roundRobin) continue
    const reason = action.group ? 'starts together with others' : 'is served round-robin'
    const option = fair ? 'fair' : 'priority'
    throw new PetrelError(
      'INVALID',
      `the option "${option}" cannot be used with ${quote(action.name)}, which ${reason}`,
    )
  }
  if (fair && request.wait) {
    request.fair = { key: fair.key, weight: fair.weight }
    request.wait.turn = null
  }
  if (priority) request.priority = priority
}
