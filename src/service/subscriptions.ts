import { PetrelError } from '../api/errors.js'
import type { SessionEvent } from '../api/pictures.js'
import type { ChangeFeed, ChangeSubscriber, ListedJob } from '../machine/change-feed.js'
import type { Logger } from '../replica/interfaces.js'
import type { ClientMemory } from './client-memory.js'
import { InboxCursors } from './messaging/inbox-cursors.js'
import { SessionWatches } from './session-watches.js'
import type { NodeReplica } from './state-machine.js'
import { WorkflowWatches } from './workflow-watches.js'

export const COULD_NOT_ANSWER = 'the node could not compute the answer; its log says why'

/**
 * The hub of everything that this node's clients subscribe to: sessions, inboxes, runs and worklists. While an entry is
 * being applied, the hub sorts the changes from the machine's feed by kind. After the entry, it publishes them.
 */
export class Subscriptions implements ChangeSubscriber {
  readonly sessions: SessionWatches
  readonly inboxes: InboxCursors
  readonly workflows: WorkflowWatches
  private feed: ChangeFeed

  /** `onLost` is called when any subscriber may have missed a change. */
  constructor(
    private readonly replica: NodeReplica,
    memory: ClientMemory,
    private readonly logger: Logger,
    private readonly onLost: (error: PetrelError) => void,
  ) {
    this.sessions = new SessionWatches(replica)
    this.inboxes = new InboxCursors(replica, memory)
    this.workflows = new WorkflowWatches(replica)
    this.feed = replica.machine.store.feed
    this.feed.subscribe(this)
  }

  watchesSession(session: string): boolean {
    return this.sessions.watches(session)
  }

  sessionChanged(session: string, event?: SessionEvent): void {
    this.sessions.changed(session, event)
  }

  sessionRedefined(session: string): void {
    this.sessions.redefined(session)
  }

  inboxChanged(inbox: string): void {
    this.inboxes.noteChange(inbox)
  }

  runChanged(run: number): void {
    this.workflows.noteChange(run)
  }

  worklistChanged(role: string, job: ListedJob): void {
    this.workflows.noteChange(role, job)
  }

  machineReplaced(): void {
    for (const kind of [this.sessions, this.inboxes, this.workflows]) kind.machineReplaced()
  }

  /**
   * Publishes the session events of the entry that has just been applied. The events go before the replies of that
   * entry, so that a client has seen the effects of its call when the call returns.
   */
  publishBeforeReplies(): void {
    this.publish(this.sessions)
  }

  /** Publishes the entry's other changes. Call it once the replies have been sent. */
  publishAfterReplies(): void {
    this.publish(this.inboxes)
    this.publish(this.workflows)
  }

  /** If a snapshot has replaced the machine, moves to the new machine's feed and brings every subscriber up to date. */
  resync(): void {
    const { feed } = this.replica.machine.store
    if (feed !== this.feed) this.feed.handOverTo(feed)
    this.feed = feed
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
