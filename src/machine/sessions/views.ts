import { present } from '../../base/assert.js'
import { getOrAdd } from '../../base/collections.js'
import { isEnabled, tokensIn } from '../../petri/net.js'
import { NO_SESSION } from '../../wire/views.js'
import type { RequestView, SessionPicture, SessionSummary, SessionView, WaitView } from '../../wire/views.js'
import { requestKeyOf } from '../recalls.js'
import type { Directory } from './directory.js'
import { type Explanation, explainWait } from './explain.js'
import { hasLease } from './ledger.js'
import { Order } from './order.js'
import { compareWaiters, type Queue } from './queue.js'
import type { Part, Request } from './rows.js'
import type { Session } from './session.js'
import type { Waiting } from './waiting.js'

function viewOf(request: Request, { action, participant, count }: Part): RequestView {
  const { label, owner, lease } = request
  return { action, participant, label, lease: hasLease(request) ? lease : null, count, owner }
}

function participantsOf({ participants }: Session): SessionPicture['participants'] {
  return participants
    .values()
    .sort((a, b) => a.arrival - b.arrival)
    .map(({ name, role }) => ({ name, role }))
}

/** Everything that can be read of sessions. */
export class Views {
  constructor(
    private readonly directory: Directory,
    private readonly waiting: Waiting,
    private readonly channelsOf: (session: Session) => SessionPicture['channels'],
  ) {}

  list(
    { contains = '', after = '', limit = Infinity }: { contains?: string; after?: string; limit?: number } = {},
    isVisible: (name: string) => boolean = () => true,
  ): SessionSummary[] {
    const fits = (name: string): boolean => name > after && name.includes(contains) && isVisible(name)
    return this.directory.first(limit, fits).map((session) => {
      const countOf = (requests: Request[]): number =>
        requests.reduce((sum, one) => sum + session.partsOf(one).length, 0)
      return {
        name: session.name,
        protocol: session.protocol.definition.protocol,
        participants: session.participants.size,
        holders: countOf(session.grants()),
        waiters: countOf(session.waits()),
        overrides: session.row.overrides,
        closing: session.row.closing,
      }
    })
  }

  describe(name: string): SessionView {
    const session = this.directory.find(name)
    const { marking, started, overrides, closing } = session.row
    const { definition, declaredPlaces } = session.protocol
    const explain = this.explainer()
    return {
      name,
      protocol: definition.protocol,
      definition,
      started,
      overrides,
      closing,
      marking: Object.fromEntries([...declaredPlaces].map(([place, index]) => [place, tokensIn(marking, index)])),
      participants: participantsOf(session),
      holders: session.grants().flatMap((grant) => {
        const state = { fence: grant.fence, parked: grant.state === 'parked', revoked: grant.hold?.revokedAs != null }
        return session.partsOf(grant).map((part) => ({ ...viewOf(grant, part), ...state }))
      }),
      waiters: this.inOrder(session.waits()).flatMap((request) =>
        session.partsOf(request).map((part) => ({ ...viewOf(request, part), blockedBy: explain(request).text })),
      ),
    }
  }

  waits(): WaitView[] {
    const explain = this.explainer()
    return this.inOrder([...new Set(this.directory.all().flatMap((session) => session.waits()))]).map((request) => {
      const { text, blockers } = explain(request)
      return {
        id: requestKeyOf(request),
        label: request.label,
        lease: request.lease,
        asks: request.parts,
        blockedBy: text,
        blockers: blockers.map(({ session, request: other }) => ({
          ...viewOf(other, present(session.partsOf(other)[0], 'its part')),
          id: requestKeyOf(other),
          session: session.name,
          fence: other.state === 'waiting' ? null : other.fence,
          parked: other.state === 'parked',
        })),
      }
    })
  }

  /** A session that does not exist, as a recipe's may not, is empty. */
  picture(name: string): SessionPicture {
    const session = this.directory.get(name)
    if (!session) return NO_SESSION
    const running = session.grants().flatMap((grant) => {
      const { label, fence, state } = grant
      return state === 'held'
        ? session.partsOf(grant).map(({ action, participant }) => ({ action, participant, label, fence }))
        : []
    })
    return {
      exists: true,
      actions: [...session.protocol.actions.keys()],
      enabled: this.enabled(name),
      participants: participantsOf(session),
      running,
      channels: this.channelsOf(session),
    }
  }

  enabled(name: string): SessionPicture['enabled'] {
    const session = this.directory.get(name)
    if (!session?.row.started || session.row.closing) return []
    const actions = [...session.protocol.actions.values()]
    return actions
      .filter((action) => isEnabled((action.group ?? action).start, session.row.marking))
      .map((one) => ({ action: one.name, roles: one.roles ?? null }))
  }

  /** Those whose group is not complete have no place in the order yet, and come last. */
  private inOrder(requests: Request[]): Request[] {
    return requests.sort((a, b) => {
      const [first, second] = [this.waiting.waiterOf(a), this.waiting.waiterOf(b)]
      return (
        (first && second ? compareWaiters(first, second) : Number(!first) - Number(!second)) || a.arrival - b.arrival
      )
    })
  }

  /** All of a queue that cannot start have the same reason. */
  private explainer(): (request: Request) => Explanation {
    const order = new Order()
    const ofQueue = new Map<Queue, Explanation>()
    return (request) => {
      const explain = (): Explanation => explainWait(this.directory, this.waiting, request, order)
      const queue = this.waiting.waiterOf(request)?.queue
      const isShort = queue && (ofQueue.has(queue) || queue.demands.some((demand) => !demand.isEnabled()))
      return isShort ? getOrAdd(ofQueue, queue, explain) : explain()
    }
  }
}
