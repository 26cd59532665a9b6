import type { MemberChange } from '../../api/admin.js'
import { PetrelError } from '../../api/errors.js'
import type { Clock } from '../../base/clock.js'
import type { Raft } from '../../raft/raft.js'
import type { MemberId } from '../../raft/types.js'
import type { MembershipRequest, MembershipRefusal } from '../interfaces.js'
import { isFulfilled } from './changes.js'

const RETRY_MS = 200
/** A request is given up after this long, which is longer than any client waits. */
export const MEMBERSHIP_REQUEST_TIMEOUT_MS = 15_000

export type MembershipCallback = (error?: PetrelError) => void

/**
 * A request's id includes the term in which it is sent, and only the leader of that term acts on it. Otherwise a client
 * could be refused although its change is made:
 * 1. A leader refuses the request, and the client is told so.
 * 2. Another node becomes leader.
 * 3. A delayed copy of the request reaches the new leader, which carries it out.
 * Likewise, an old leader's refusal could arrive after the new leader had accepted the request.
 */
const inTerm = (id: string, term: number): string => `${id}@${term}`

export const isOfTerm = ({ id }: MembershipRequest, term: number): boolean => id.endsWith(inTerm('', term))

interface OpenRequest {
  change: MemberChange
  token: string | undefined
  callback: MembershipCallback
  beganAt: number
  askedAt: number
  askedAs?: string
}

/**
 * Tracks the membership changes that this node's clients have asked for. Each request is sent to the current leader
 * repeatedly, until it is refused, this node sees the change committed, or the request times out.
 */
export class MembershipRequests {
  private readonly open = new Map<string, OpenRequest>()
  private count = 0

  constructor(
    private readonly raft: Raft,
    private readonly clock: Clock,
    private readonly incarnation: string,
    private readonly send: (leader: MemberId, request: MembershipRequest) => void,
  ) {}

  add(change: MemberChange, token: string | undefined, callback: MembershipCallback): void {
    const id = `${this.incarnation}.${++this.count}`
    this.open.set(id, { change, token, callback, beganAt: this.clock.now(), askedAt: -Infinity })
  }

  onRefusal({ id, error }: MembershipRefusal): void {
    for (const [own, { askedAs }] of this.open) if (askedAs === id) this.finish(own, PetrelError.from(error))
  }

  advance(): void {
    const { leader, term, log } = this.raft
    for (const [id, request] of this.open) {
      const now = this.clock.now()
      // The answer to a transfer names the new leader, so it waits for a leader that the committed membership lists.
      const listedLeader = log.committedMembership.members.find((member) => member.id === leader)?.id ?? null
      if (isFulfilled(request.change, log.committedMembership, listedLeader)) this.finish(id)
      else if (now - request.beganAt > MEMBERSHIP_REQUEST_TIMEOUT_MS) {
        this.finish(id, new PetrelError('OUTCOME_UNKNOWN', 'no majority of the cluster has confirmed the change'))
      } else if (leader !== null && now - request.askedAt >= RETRY_MS) {
        request.askedAt = now
        request.askedAs = inTerm(id, term)
        this.send(leader, { type: 'petition', id: request.askedAs, change: request.change, token: request.token })
      }
    }
  }

  private finish(id: string, error?: PetrelError): void {
    const request = this.open.get(id)
    this.open.delete(id)
    request?.callback(error)
  }
}
