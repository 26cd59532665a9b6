import { PetrelError } from '../api/errors.js'
import type { Logger } from '../replica/interfaces.js'
import type { Replica } from '../replica/replica.js'
import type { ClientMemory } from './client-memory.js'
import { InboxCursors } from './messaging/inbox-cursors.js'
import { SessionWatches } from './session-watches.js'
import { WorkflowWatches } from './workflow-watches.js'

export const COULD_NOT_ANSWER = 'the node could not compute the answer; its log says why'

/** The hub of everything that this node's clients subscribe to: sessions, inboxes, runs and worklists. */
export class Subscriptions {
  readonly sessions: SessionWatches
  readonly inboxes: InboxCursors
  readonly workflows: WorkflowWatches

  /** `onLost` is called when any subscriber may have missed a change. */
  constructor(
    replica: Replica,
    memory: ClientMemory,
    private readonly logger: Logger,
    private readonly onLost: (error: PetrelError) => void,
  ) {
    this.sessions = new SessionWatches(replica)
    this.inboxes = new InboxCursors(replica, memory)
    this.workflows = new WorkflowWatches(replica)
  }

  /**
   * Publishes the session events of the entry that has just been applied. They go before the entry's replies, so that a
   * client has seen the effects of its call when that call returns.
   */
  publishBeforeReplies(): void {
    this.publish(this.sessions)
  }

  /** Publishes the entry's other changes. Call it once the replies have been sent. */
  publishAfterReplies(): void {
    this.publish(this.inboxes)
    this.publish(this.workflows)
  }

  /** Brings every subscriber up to date, in case a snapshot has replaced the machine. */
  resync(): void {
    this.publishBeforeReplies()
    this.publishAfterReplies()
  }

  /**
   * Publishing runs within the replica's turn, where an error would stop the node. Publishing only reads the state, so
   * the node can go on. But any subscriber may have missed a change, so all are disconnected and catch up from the state.
   */
  private publish(publisher: { publish(): void }): void {
    try {
      publisher.publish()
    } catch (error) {
      this.logger.warn({ err: error }, 'could not notify subscribers')
      const refusal = new PetrelError('UNAVAILABLE', COULD_NOT_ANSWER)
      this.onLost(refusal)
      this.sessions.failAll(refusal)
    }
  }
}
