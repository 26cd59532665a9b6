// Moves the waiters of a session from its earlier protocols to its present one.
import { type Failure, quote } from '../../../api/errors.js'
import type { Cleanup, Cleanups } from '../../core/cleanups.js'
import { isTaskRequester } from '../../core/leases.js'
import type { Requests } from '../requests.js'
import type { Request } from '../rows.js'
import type { WaitQueues } from '../scheduler/wait-queues.js'
import type { Session } from '../session.js'
import type { SessionTable } from '../session-table.js'
import { obstacleToOwners } from './plan.js'

interface Components {
  cleanups: Cleanups
  sessionTable: SessionTable
  waitQueues: WaitQueues
  requests: Requests
  dropIfAbandoned: (wait: Request) => boolean
}

/**
 * Goes through the waiters of an updated session in order of arrival. Each is either queued again under the new
 * protocol, or told that it cannot be granted. The work is a cleanup, so a long queue takes several entries.
 */
export class WaiterMover {
  private readonly cleanup: Cleanup<object>

  constructor(private readonly components: Components) {
    this.cleanup = components.cleanups.define('update-session', (name) => this.steps(name))
  }

  begin({ name }: Session): void {
    this.cleanup.start(name, {})
  }

  private *steps(name: string): Generator<undefined, undefined> {
    const { sessionTable, waitQueues, requests, dropIfAbandoned } = this.components
    const session = sessionTable.get(name)
    if (!session?.row.earlierProtocols) return
    for (let wait: Request | undefined; (wait = nextToMove(session)); yield) {
      if (dropIfAbandoned(wait)) continue
      const { arrival } = wait
      const refusal = refusalAfterUpdate(session, wait)
      if (refusal) requests.drop(wait, refusal)
      else waitQueues.requeue(session, wait, () => sessionTable.noteMoved(session, arrival))
    }
    sessionTable.dropEarlierProtocols(session)
  }
}

function nextToMove({ row, waitList }: Session): Request | undefined {
  const { movedThrough = 0, lastArrival = 0 } = row.earlierProtocols?.at(-1) ?? {}
  const next = waitList?.from(({ arrival }) => arrival <= movedThrough).next().value
  return next && next.arrival <= lastArrival ? next : undefined
}

/** Returns the error for a request that an earlier protocol has accepted, if the session's present one would not. */
export function refusalAfterUpdate(session: Session, request: Request): Failure | undefined {
  const reason = obstacleTo(session, request)
  if (reason === undefined) return undefined
  return { code: 'REVOKED', message: `the protocol of ${quote(session.name)} was changed, and ${reason}` }
}

/** Repeats those checks of a new request whose outcome depends on the protocol. */
function obstacleTo(session: Session, request: Request): string | undefined {
  const { protocol, participants } = session
  const { parts, fire, owner, fair, priority, lease } = request
  for (const { action: name, participant } of session.partsOf(request)) {
    const action = protocol.actions.get(name)
    if (!action) return `it no longer has the action ${quote(name)}`
    if (participant === null && protocol.roles.size > 0) return 'it now has roles, so enrol before you ask'
    const role = participant === null ? undefined : participants.get(participant)?.role
    const now = (what: string): string => `${quote(name)} now ${what}`
    if (action.roles && !action.roles.includes(role ?? ''))
      return now(`is for the role ${action.roles.map(quote).join(' or ')}`)
    // The client has been told whether it will hold a grant, and relies on that.
    if (action.instant && (!fire || (parts.length > 1 && !wasInstant(session, request, name))))
      return now('is instant, so it cannot be held')
    if (!action.instant && wasInstant(session, request, name)) return now('has to be held, and is not instant')
    const ownOrder = action.group ? 'starts together with others' : action.roundRobin && 'is served in turns'
    if (ownOrder && parts.length > 1) return now(`${ownOrder}, so it must be asked for alone`)
    if (ownOrder && (fair ?? priority)) return now(`${ownOrder}, so it takes neither "fair" nor "priority"`)
    if (action.group && isTaskRequester(lease)) return now('starts together with others, so a task cannot hold it')
    const forOwners = owner === null ? undefined : obstacleToOwners(action)
    if (forOwners) return now(`${forOwners}, so an owner cannot hold it`)
  }
  return undefined
}

const wasInstant = (session: Session, request: Request, action: string): boolean =>
  request.fire && session.actionOf(request, action).instant
